"""One measure at every hospital, from its latest reading to a day ahead. Times are epoch seconds."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from carecast.arrays import Flags, Floats
from carecast.times import DAY_S, HOUR_S

Positions = NDArray[np.intp]

STEP_S = 900
STEPS = 105
"""A day, and two hours more so that a snapshot can be asked for a while after it was made."""
PAST_H = 25


class Clock(NamedTuple):
    """The local hour marks from a day before `now_s` to past the end of the timeline."""

    now_s: float
    hours_s: Floats
    hour_of_week: Positions

    @classmethod
    def at(cls, now: datetime) -> Self:
        mark_s = now.replace(minute=0, second=0, microsecond=0).timestamp()
        hours_s = mark_s + np.arange(-PAST_H, 29.0) * HOUR_S
        local = [datetime.fromtimestamp(time_s, now.tzinfo) for time_s in hours_s.tolist()]
        return cls(now.timestamp(), hours_s, np.array([time.weekday() * 24 + time.hour for time in local]))


def timeline(now_s: float) -> Floats:
    """Quarter hours, from the one that holds `now_s`."""
    return (now_s // STEP_S + np.arange(STEPS)) * STEP_S


@dataclass
class Outlook:
    """Every array has a row for each hospital, and NaN for what is not known."""

    times_s: Floats
    path: Floats
    """Hospitals by times by three: the expected value, and its 10% and 90% quantiles."""
    deserted: Flags
    """Hospitals by times: whether it is usually empty then, and nothing shows that this time differs."""
    unreported: Flags
    """Hospitals by times: whether it has never had a reading at that hour, so that the path is a guess."""
    frozen: Flags
    unconfirmed: Flags
    """Whether the latest reading is a jump that has yet to be borne out. `latest` is then the one before it."""
    few_up_to: Floats
    """Counts from 1 to this were replaced by a stand-in."""
    from_log: Flags
    """Whether a wait is predicted from the visit log, and not posted by the hospital."""
    priorities: NDArray[np.object_]
    """Text that names the triage priorities that such a wait is for, or None for all."""
    week: Floats
    """Hospitals by the 168 local hours from the start of Monday: the usual value."""
    last_day: Floats
    """Hospitals by hours, the last being the present one: the latest reading in each."""
    bounds: Floats
    """Hospitals by two: the ends of a latest wait that was not exact. The second is NaN for "over"."""
    latest: Floats
    as_of_s: Floats
    """When the latest reading was taken, even if it is too old to use."""
    fresh_until_s: Floats
    silent_from_s: Floats
    """When the latest reading was taken or, for a department that has closed since, when it usually reopens."""
    shaped_until_s: Floats
    """After this the path is flat, for want of a forecast or a history."""
    usual: Floats
    """The value that the typical patient has found."""
    history_h: Floats
    """How much history `usual` rests on."""
    added: Floats
    """What one more patient adds to the value."""

    @classmethod
    def unknown(cls, hospitals: int, now_s: float) -> Self:
        return cls(
            timeline(now_s),
            np.full((hospitals, STEPS, 3), np.nan),
            np.zeros((hospitals, STEPS), bool),
            np.zeros((hospitals, STEPS), bool),
            np.zeros(hospitals, bool),
            np.zeros(hospitals, bool),
            np.zeros(hospitals),
            np.zeros(hospitals, bool),
            np.full(hospitals, None),
            np.full((hospitals, 168), np.nan),
            np.full((hospitals, PAST_H + 1), np.nan),
            np.full((hospitals, 2), np.nan),
            *np.full((8, hospitals), np.nan),
        )

    def copy_rows(self, other: "Outlook", rows: Flags) -> None:
        for name, mine in vars(self).items():
            if name != "times_s":
                mine[rows] = getattr(other, name)[rows]

    def expected(self, rows: Positions, time_s: Floats, now_s: float) -> Floats:
        """Rows by three, each at its own time. NaN where the reading has gone stale by `now_s`."""
        step = np.minimum((time_s - self.times_s[0]) / STEP_S, STEPS - 1.000001)
        whole = step.astype(np.intp)
        share = np.where(self.fresh_until_s[rows] >= now_s, step - whole, np.nan)
        flat, index = self.path.reshape(-1, 3), rows * STEPS + whole
        before = flat.take(index, axis=0)
        return before + (flat.take(index + 1, axis=0) - before) * share[:, None]

    def next_day(self, row: int, now_s: float) -> tuple[Floats, Floats]:
        """The quarter hours of the next 24 hours, and three values for each. NaN where the path has no shape."""
        times_s = self.times_s[(self.times_s > now_s - STEP_S) & (self.times_s <= now_s + DAY_S)]
        values = self.expected(np.full(len(times_s), row), times_s, now_s)
        values[times_s > np.maximum(self.shaped_until_s[row], now_s)] = np.nan
        if np.isfinite(self.bounds[row, 0]):
            values[:] = np.nan
        return times_s, values

"""One measure at every hospital, from its latest reading to a day ahead. Times are epoch seconds."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Positions = NDArray[np.intp]

STEP_S = 900
STEPS = 105
"""A day, and two hours more so that a snapshot can be asked for a while after it was made."""
_FADE_S = 3 * 3600
"""How quickly a reading's departure from what was expected dies away."""


class Curve(NamedTuple):
    time_s: Floats
    value: Floats

    def at(self, time_s: Floats | float) -> Floats:
        return np.interp(time_s, self.time_s, self.value)


def timeline(now_s: float) -> Floats:
    """Quarter hours, from the one that holds `now_s`."""
    return (now_s // STEP_S + np.arange(STEPS)) * STEP_S


def project(
    times_s: Floats, last_s: float, last: float, forecast: Curve | None, profile: Curve | None
) -> tuple[Floats, float]:
    """The expected values at `times_s`, and the time after which they only repeat the last one.

    The path starts at the latest reading and follows the forecast, then the hospital's usual week. A forecast
    that was made before that reading is shifted to meet it.
    """
    known = Curve(np.array([last_s]), np.array([last]))
    if forecast is not None:
        ahead = Curve(*(column[forecast.time_s > last_s] for column in forecast))
        surprise = last - forecast.at(last_s) if forecast.time_s[0] <= last_s else 0.0
        shifted = ahead.value + surprise * np.exp((last_s - ahead.time_s) / _FADE_S)
        known = Curve(np.append(last_s, ahead.time_s), np.append(last, shifted))
    path, end_s = known.at(times_s), float(known.time_s[-1])
    if profile is not None:
        later = times_s > end_s
        surprise = known.value[-1] - profile.at(end_s)
        path[later] = profile.at(times_s[later]) + surprise * np.exp((end_s - times_s[later]) / _FADE_S)
        end_s = np.inf
    return np.maximum(path, 0.0), end_s


@dataclass
class Outlook:
    """Every array has a row for each hospital, and NaN for what is not known."""

    times_s: Floats
    path: Floats
    """Hospitals by times by three: the expected value, and its 10% and 90% quantiles."""
    latest: Floats
    as_of_s: Floats
    """When the latest reading was taken, even if it is too old to use."""
    fresh_until_s: Floats
    shaped_until_s: Floats
    """After this the path is flat, for want of a forecast or a history."""
    frozen: NDArray[np.bool_]
    usual: Floats
    """The value that the typical patient has found."""
    history_h: Floats
    """How much history `usual` rests on."""

    @classmethod
    def unknown(cls, hospitals: int, now_s: float) -> Self:
        latest, as_of_s, fresh_until_s, shaped_until_s, usual, history_h = np.full((6, hospitals), np.nan)
        path, frozen = np.full((hospitals, STEPS, 3), np.nan), np.zeros(hospitals, bool)
        return cls(
            timeline(now_s), path, latest, as_of_s, fresh_until_s, shaped_until_s, frozen, usual, history_h
        )

    def copy_rows(self, other: "Outlook", rows: NDArray[np.bool_]) -> None:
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

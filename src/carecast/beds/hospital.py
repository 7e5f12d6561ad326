"""One hospital's bed model: those present, plus those yet to come, with a range that fits its own history."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import msgspec
import numpy as np

from carecast.arrays import Floats, Ints
from carecast.beds.boarding import Boarding
from carecast.beds.constants import FEWEST_ADMISSIONS, FEWEST_DAYS, MOST_HOURS
from carecast.beds.log import AdmissionLog
from carecast.beds.present import Hazards
from carecast.beds.recent import Recent, read_recent
from carecast.beds.week import UsualWeek
from carecast.errors import InputError
from carecast.model_files import Packed
from carecast.times import DAY_MS, HOUR_MS, time_of_week_ms
from carecast.visits.silence import unbroken_runs

_CALIBRATED_H = np.array([1.0, 2, 4, 8, 12, MOST_HOURS])
_EVERY_H = 1.75
"""Moments this far apart come round to every time of day."""
_MOST_MOMENTS = 1000


class ExpectedAdmissions(NamedTuple):
    """At one moment, with a column for each horizon."""

    recent: Recent
    chances: Floats
    """A row for each patient who is present."""
    from_arrivals: Floats
    stretch: Floats


class _Header(msgspec.Struct, frozen=True, kw_only=True):
    until: int
    days: float
    admissions: int
    boarding: Boarding | None
    surge_lasts: list[float]
    """At each of `_CALIBRATED_H`, how much of the last hours' surge in arrivals carries on into admissions."""
    stretch: list[list[float]]
    """For each hour of the day and each of those horizons, the spread as a multiple of independent patients'."""


@dataclass(frozen=True)
class HospitalBeds:
    learned: _Header
    week: UsualWeek
    hazards: Hazards

    @classmethod
    def fit(cls, log: AdmissionLog, features: Sequence[str], seed: int) -> Self:
        runs = covered_runs(log)
        days = float(np.diff(runs).sum() / DAY_MS)
        admissions = int(np.diff(log.decisions.searchsorted(runs, "right")).sum())
        log.check_outcomes()
        if round(days) < FEWEST_DAYS or admissions < FEWEST_ADMISSIONS:
            raise InputError(
                f"The log is too short to learn from: it has {admissions:,} admissions in {days:.0f} whole days, and "
                f"at least {FEWEST_ADMISSIONS} in {FEWEST_DAYS} days are needed. Export more days."
            )
        learned = _Header(
            until=int(runs[-1, 1]),
            days=days,
            admissions=admissions,
            boarding=Boarding.learn(log),
            surge_lasts=[0.0] * len(_CALIBRATED_H),
            stretch=[[1.0] * len(_CALIBRATED_H)] * 24,
        )
        return cls(learned, UsualWeek.fit(log, runs), Hazards.fit(log, runs, features, seed))._calibrated(
            log, runs
        )

    def expected(self, log: AdmissionLog, times: Ints, hours: Floats) -> list[ExpectedAdmissions]:
        """The admissions within `hours` of each time, from what the log held by then.

        A late export is read where it ends, and what would have been decided since is taken off.
        """
        week_ms = time_of_week_ms(times, log.timezone)
        recents = [
            read_recent(log, self.week, *each) for each in zip(times.tolist(), week_ms.tolist(), strict=True)
        ]
        late_ms = times - np.array([recent.as_of for recent in recents], dtype=np.int64)
        ahead_h = late_ms[:, None] / HOUR_MS + np.append(0, hours)
        steps = int(np.ceil(ahead_h.max()))
        coming = self.week.admitted(week_ms - late_ms, ahead_h * HOUR_MS)
        surge_lasts = np.interp(hours, _CALIBRATED_H, self.learned.surge_lasts)
        found = []
        present = self.hazards.chances(log, times - late_ms, steps)
        for recent, within, ahead, usual, hour in zip(
            recents, present, ahead_h, coming, week_ms // HOUR_MS % 24, strict=True
        ):
            whole = np.minimum(ahead.astype(int), steps - 1)
            within = within[:, whole] + (ahead - whole) * (within[:, whole + 1] - within[:, whole])
            busier = recent.level * np.exp(surge_lasts * recent.surge)
            stretch = np.interp(hours, _CALIBRATED_H, self.learned.stretch[hour])
            found.append(
                ExpectedAdmissions(
                    recent, within[:, 1:] - within[:, :1], (usual[1:] - usual[0]) * busier, stretch
                )
            )
        return found

    def _calibrated(self, log: AdmissionLog, runs: Ints) -> Self:
        """Go through the history, to see how long a surge lasts and how far from independent patients are."""
        every_ms = round(_EVERY_H * HOUR_MS)
        times = np.concatenate([np.arange(start + DAY_MS, end - DAY_MS, every_ms) for start, end in runs])
        times = times[-_MOST_MOMENTS:]
        expected = self.expected(log, times, _CALIBRATED_H) if len(times) else []
        given = [each.recent.withheld is None for each in expected]
        if not any(given):
            return self
        expected, times = [each for each in expected if each.recent.withheld is None], times[given]
        coming = np.array([each.from_arrivals for each in expected])
        variance = coming + [(each.chances * (1 - each.chances)).sum(axis=0) for each in expected] + 0.05
        error = admissions_within(log, times, _CALIBRATED_H) - coming
        error -= [each.chances.sum(axis=0) for each in expected]

        surge = coming * np.array([[each.recent.surge] for each in expected])
        prior, firmness = 0.3, 10
        lasts = ((surge * error / variance).sum(axis=0) + prior * firmness) / (
            (surge**2 / variance).sum(axis=0) + firmness
        )
        lasts = lasts.clip(0, 1)
        ratio = _by_hour(
            (error - lasts * surge) ** 2, variance, time_of_week_ms(times, log.timezone) / HOUR_MS
        )
        # These days were learned from, so new ones will be further off, and the more so the fewer they were.
        stretch = np.sqrt(ratio * (1 + 4 / self.learned.days))
        changes = {"surge_lasts": lasts.round(4).tolist(), "stretch": stretch.round(4).tolist()}
        return replace(self, learned=msgspec.structs.replace(self.learned, **changes))

    def pack(self) -> Packed:
        parts = {"week": self.week.pack(), "hazards": self.hazards.pack()}
        return Packed("hospital-beds", msgspec.to_builtins(self.learned), parts=parts)

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        learned = msgspec.convert(packed.meta, _Header)
        shapes = np.shape(learned.stretch), (24, len(learned.surge_lasts))
        if set(shapes) != {(24, len(_CALIBRATED_H))} or np.min(learned.stretch) <= 0:
            raise ValueError("its description contradicts itself")
        return cls(learned, UsualWeek.unpack(packed.parts["week"]), Hazards.unpack(packed.parts["hazards"]))


def _by_hour(squares: Floats, variance: Floats, hour: Floats) -> Floats:
    """Their ratio around each hour of the day, drawn towards that of all hours, which is drawn towards 1."""
    overlap = np.minimum(_EVERY_H / _CALIBRATED_H, 1)
    windows = len(hour) * overlap
    overall = (squares.sum(axis=0) / variance.sum(axis=0) * windows + 30) / (windows + 30)
    apart = (hour - np.arange(24)[:, None] + 12) % 24 - 12
    near = np.exp(-0.5 * (apart / 1.5) ** 2)
    windows = near.sum(axis=1, keepdims=True) * np.maximum(overlap, 0.5)
    return (near @ squares / (near @ variance) * windows + 50 * overall) / (windows + 50)


def covered_runs(log: AdmissionLog) -> Ints:
    """The start and end of each stretch of a day or more in which the log has every arrival.

    The last one ends at its last arrival: an export that is cut by arrival lists only some of the later decisions.
    """
    runs = [
        (run[0], run[-1]) for run in unbroken_runs(log.arrived) if len(run) and run[-1] - run[0] >= DAY_MS
    ]
    return np.array(runs, dtype=np.int64).reshape(-1, 2)


def admissions_within(log: AdmissionLog, times: Ints, hours: Floats) -> Ints:
    """The decisions after each time and within each of `hours`."""
    ends = times[:, None] + (hours * HOUR_MS).round().astype(np.int64)
    return log.decisions.searchsorted(ends, "right") - log.decisions.searchsorted(times, "right")[:, None]

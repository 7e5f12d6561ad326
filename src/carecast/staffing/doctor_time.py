"""The doctor's time for each patient, from a visit log and the roster that was worked, and a check of the simulation.

A log holds the stay, which is far longer. But while someone has been waiting, every doctor is busy, so the time
shows in how fast patients are then called.
"""

from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from carecast.arrays import Floats, Ints
from carecast.errors import InputError, Option
from carecast.staffing.demand import Patients
from carecast.staffing.queue import DRAIN_HOURS, start_times
from carecast.staffing.roster import Roster, RosterPeriod
from carecast.staffing.rules import MOST_PRIORITIES, Care
from carecast.tabular.names import naming
from carecast.tabular.week import DAY_MIN
from carecast.times import MINUTE_US, to_us

_READY_MIN = 15
"""A shorter wait may be registration and triage, and does not show that the doctors are busy."""
_FEWEST_CALLS, _FEWEST_DAYS, _MOST_DAYS = 100, 7, 182
_LEARNED_SHARE = 2 / 3
_MOST_OFF_DUTY = 0.05
_REPLAYED_PATIENTS = 200_000
_CLOSE_SHARE, _CLOSE_MIN, _CLOSE_RATIO = 0.1, 10, 0.33


@dataclass(frozen=True)
class Replay:
    """The logged waits beside the simulated ones, on days that the doctor's time was not estimated from."""

    minutes_per_patient: float
    estimated: bool
    days: int
    within_min: float
    unseen_share: float
    """Those with no start in the log. They took no doctor's time, and are not replayed."""
    by_hour: pl.DataFrame
    """Of the day: `hour, visits, logged_wait_min, simulated_wait_min, logged_share_within, simulated_share_within`."""
    is_close: bool
    """Hour by hour, since errors of both signs would cancel in the whole."""

    def overall(self, column: str) -> float:
        return float(np.average(self.by_hour[column], weights=self.by_hour["visits"]))


class WorkedLog:
    """One hospital's visits and its roster, over the whole days that both cover."""

    def __init__(self, visits: pl.DataFrame, roster: pl.DataFrame, timezone: str | None, care: Care) -> None:
        self._care, self._period = care, _shared_days(visits["arrived_at"], roster, timezone)
        hours, zero_us = self._period.hours, to_us(self._period.instant(self._period.start))
        minutes = ((pl.col("arrived_at", "started_at").dt.epoch("us") - zero_us) / MINUTE_US).name.keep()
        inside = visits.select("priority", minutes).filter(
            pl.col("arrived_at").is_between(0, hours * 60, "left")
        )
        wait = pl.col("started_at") - pl.col("arrived_at")
        seen = inside.filter(wait >= 0)
        if seen.height < _FEWEST_CALLS:
            raise InputError(
                f"On the days of its roster the log has {seen.height} visits with a time first seen, and it takes "
                f"{_FEWEST_CALLS}. Name that column with ", naming("started_at"), ".",
            )  # fmt: skip
        self._unseen_share = inside["started_at"].null_count() / inside.height
        # Labels do not say which priority is the more urgent, but its waits do.
        rank = wait.mean().over("priority").rank("dense") * (seen["priority"].n_unique() <= MOST_PRIORITIES)
        seen = seen.with_columns(rank=rank).sort("rank", "arrived_at")
        self._arrived, self._started = seen["arrived_at"].to_numpy(), seen["started_at"].to_numpy()
        self._by_priority: list[Floats] = np.split(self._arrived, np.flatnonzero(np.diff(seen["rank"])) + 1)

        worked = Roster.from_table(roster, self._period)
        self._duties = worked.duties(hours, care.wind_down_min)
        self._doctor_minutes = np.append(0, worked.by_minute(hours, care.wind_down_min).cumsum())
        off_duty = np.mean(worked.by_minute(hours)[self._started.astype(int) % (hours * 60)] == 0)
        if off_duty > _MOST_OFF_DUTY:
            raise InputError(
                f"{off_duty:.0%} of the log's patients were seen when its roster has no doctor on duty. Check that ",
                Option("past_roster"), " has every shift, in the log's time zone.",
            )  # fmt: skip

    def replay(self, minutes_per_patient: float | None, rng: np.random.Generator) -> Replay:
        """Estimates the doctor's time from the earlier days, unless it is given."""
        runs = int(np.clip(_REPLAYED_PATIENTS // len(self._arrived), 10, 50))
        relative = self._care.relative_times(runs * len(self._arrived), rng)
        learned_days = 0 if minutes_per_patient else round(self._period.days * _LEARNED_SHARE)
        minutes = minutes_per_patient or self._estimate(relative, learned_days * DAY_MIN)
        within_min = self._care.priorities[-1].within_min
        logged, simulated = self._started - self._arrived, self._simulated(relative * minutes) - self._arrived
        later = self._arrived >= learned_days * DAY_MIN
        visits = pl.DataFrame(
            {
                "hour": self._period.times(self._arrived).dt.hour().cast(pl.Int64),
                "logged_wait_min": logged,
                "simulated_wait_min": simulated.mean(axis=0),
                "logged_share_within": logged <= within_min,
                "simulated_share_within": (simulated <= within_min).mean(axis=0),
            }
        ).filter(later)
        by_hour = visits.group_by("hour").agg(
            pl.len().cast(pl.Int64).alias("visits"), pl.all().mean().round(3)
        )
        hour, logged, simulated = visits["hour"].to_numpy(), logged[later], simulated[:, later]
        is_close = _is_close(hour, logged <= within_min, simulated <= within_min, _CLOSE_SHARE)
        is_close &= _is_close(hour, logged, simulated, max(_CLOSE_MIN, _CLOSE_RATIO * logged.mean()))
        days, estimated = self._period.days - learned_days, minutes_per_patient is None
        return Replay(
            minutes, estimated, days, within_min, self._unseen_share, by_hour.sort("hour"), is_close
        )

    def _estimate(self, relative: Floats, until_min: float) -> float:
        """The time at which the simulation calls patients as fast as the log does, while someone is waiting.

        The pace itself is a little off, as doctors who come on duty call at once. Matching the two cancels that.
        """
        doctor_min, calls = self._while_waiting(self._started, until_min)
        if calls < _FEWEST_CALLS or doctor_min < calls:
            raise InputError(
                "Patients in this log too seldom wait for a doctor for it to show the doctor's time. Give ",
                Option("minutes_per_patient"),
                ".",
            )
        minutes = pace = doctor_min / calls
        for _ in range(4):
            doctor_min, calls = np.sum(
                [self._while_waiting(run, until_min) for run in self._simulated(relative * minutes)], axis=0
            )
            if calls >= _FEWEST_CALLS:
                minutes *= pace / (doctor_min / calls)
        return round(float(minutes), 1)

    def _while_waiting(self, started: Floats, until_min: float) -> Floats:
        """The doctor-minutes worked, and the patients called, while someone who was ready had to wait."""
        ready = self._arrived + _READY_MIN
        waited = np.flatnonzero((started > ready) & (ready < until_min))
        if not len(waited):
            return np.zeros(2)
        waited = waited[np.argsort(ready[waited], kind="stable")]
        ends = np.maximum.accumulate(started[waited]).clip(max=until_min)
        begins = np.maximum(ready[waited], np.append(0, ends[:-1]))
        worked = np.interp([begins, ends], np.arange(len(self._doctor_minutes)), self._doctor_minutes)
        called = np.searchsorted(np.sort(started), [begins, ends], side="right")
        return np.array([np.diff(each, axis=0).sum() for each in (worked, called)], float)

    def _simulated(self, needed: Floats) -> Floats:
        """Runs by patients: when each is called. Every run starts with an empty department, as the log does."""
        hours = self._period.hours
        bounds: Ints = np.cumsum([0, *map(len, self._by_priority)])
        runs = needed.reshape(-1, len(self._arrived))
        started = [
            start_times(Patients(self._arrived.copy(), run, bounds, hours), self._duties) for run in runs
        ]
        return np.minimum(started, (hours + DRAIN_HOURS) * 60)


def _is_close(hour: Ints, logged: NDArray[Any], simulated: NDArray[Any], allowed: float) -> bool:
    """Whether the log is within `allowed` of the simulation's hourly means, or as near as its own runs mostly are."""
    expected = np.bincount(hour, simulated.mean(axis=0))
    errors = [np.abs(np.bincount(hour, run) - expected).sum() / len(hour) for run in (logged, *simulated)]
    return bool(errors[0] <= max(allowed, np.quantile(errors[1:], 0.9)))


def _shared_days(arrived: pl.Series, roster: pl.DataFrame, timezone: str | None) -> RosterPeriod:
    spans = [arrived.drop_nulls()] + ([roster["start"]] if "start" in roster.columns else [])
    dates = [times.dt.date() for times in spans]
    first, last = max(each.sort()[0] for each in dates), min(each.sort()[-1] for each in dates)
    days = min((last - first).days + 1, _MOST_DAYS)
    if days < _FEWEST_DAYS:
        raise InputError(
            f"The log and its roster share {max(days, 0)} days, and it takes {_FEWEST_DAYS}. Give the roster that was "
            "worked during the log as ", Option("past_roster"), ", or give ", Option("minutes_per_patient"), " alone.",
        )  # fmt: skip
    return RosterPeriod(datetime.combine(last - timedelta(days=days - 1), time()), days, timezone)

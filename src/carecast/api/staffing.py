"""Plan or judge a roster, from arrivals that come as files or frames."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Generic

import polars as pl

from carecast.api.frames import Frame, Table, like, warn_of, warn_of_each
from carecast.api.series_requests import calendar_of
from carecast.api.staff_job import StaffJob, StaffResult
from carecast.forecasting.spans import SpecialDays, Uplifts
from carecast.staffing import wording
from carecast.staffing.planning import HospitalPlan
from carecast.staffing.rules import (
    ShiftRules,
)
from carecast.tabular.options import ReadOptions


@dataclass(frozen=True)
class StaffPlan(Generic[Frame]):
    """Rosters, and the waits that they give in simulation."""

    shifts: Frame
    """`hospital_id, start, end, doctors`."""
    hours: Frame
    """`hospital_id, time, arrivals, doctors`, and the simulated `wait_min` and `share_within`, with more."""
    summary: Frame
    """A row for each hospital's roster, and one more where it was changed."""
    replay: Frame | None
    """With a past roster: the log's waits beside the simulated ones, by hour of the day."""
    meets_target: bool
    """In every hour, at every hospital in the table."""
    verdict: str

    def __str__(self) -> str:
        return self.verdict


def plan_staff(
    arrivals: Table[Frame],
    minutes_per_patient: float | None = None,
    within_min: float = 60,
    share: float = 0.8,
    shift_hours: Sequence[float] = (8,),
    start_hours: Sequence[float] = (7, 15, 23),
    days: int | None = None,
    *,
    start: str | date | None = None,
    budget_hours: float | None = None,
    roster: Table[Any] | None = None,
    changes: Sequence[str] = (),
    past_roster: Table[Any] | None = None,
    priorities: Mapping[str, Mapping[str, float]] | None = None,
    min_on_duty: int | None = None,
    max_on_duty: int | None = None,
    wind_down_min: float = 0,
    variation: float = 0.8,
    holidays: str | None = None,
    special_days: SpecialDays | None = None,
    uplift: Uplifts | None = None,
    random_state: int = 0,
    **reading: Any,
) -> StaffPlan[Frame]:
    """The fewest doctor-hours found with which `share` of each hour's patients are seen `within_min`, in simulation.

    `arrivals` are hourly counts, a list of arrival times or a visit log. The plan covers `days`, by default 7, from
    `start` or else the hour after the table ends. Shifts last any of `shift_hours`, from any of `start_hours`.
    Where no roster can meet the target, an `InputError` says why.

    With `budget_hours`, those hours are placed to best effect. With `roster`, yours is judged and none is planned.
    `changes`, such as "+1 16:00-24:00", are made to either. `past_roster` is the one worked during a visit log: it
    gives `minutes_per_patient`, if that is left out, and a check of the simulation against the log's waits.
    `priorities` maps names, the most urgent first, to their `mix` of the arrivals and any of their own `within_min`,
    `share` and `minutes_per_patient`. No new patient is taken in a shift's last `wind_down_min`.
    `holidays`, `special_days` and `uplift` are those of `forecast`.

    >>> from datetime import datetime
    >>> import numpy as np
    >>> hours = pl.datetime_range(datetime(2025, 3, 3), datetime(2025, 3, 30, 23), "1h", eager=True)
    >>> arrivals = pl.DataFrame({"time": hours, "value": np.random.default_rng(0).poisson(2.4, len(hours))})
    >>> plan_staff(arrivals, minutes_per_patient=30, days=1).shifts["doctors"].to_list()
    [2, 2, 2]
    """
    options = ReadOptions.parse(reading)
    job = StaffJob(
        minutes_per_patient, within_min, share, priorities, variation, wind_down_min,
        ShiftRules(shift_hours, start_hours, min_on_duty, max_on_duty, budget_hours),
        start, days, roster, changes, past_roster, calendar_of(holidays, special_days, options, uplift), random_state,
    )  # fmt: skip
    staffed = job.run(arrivals, options)
    for report in staffed.reports:
        warn_of(report)
    warn_of_each(staffed.warnings)
    plan = plan_tables(staffed)
    frames = {name: like(own, arrivals) for name, own in vars(plan).items() if isinstance(own, pl.DataFrame)}
    return replace(plan, **frames)  # type: ignore[return-value]


def plan_tables(staffed: StaffResult) -> StaffPlan[pl.DataFrame]:
    def stacked(frames: Iterable[tuple[HospitalPlan, pl.DataFrame]]) -> pl.DataFrame:
        return pl.concat(
            own.select(pl.lit(plan.hospital_id).alias("hospital_id"), pl.all()) for plan, own in frames
        )

    plans, simulated = staffed.plans, pl.lit("simulated").alias("waits")
    replays = [(plan, plan.replay.by_hour) for plan in plans if plan.replay]
    return StaffPlan(
        shifts=stacked((plan, plan.outcome.roster.frame(plan.outcome.demand.period)) for plan in plans),
        hours=stacked((plan, plan.outcome.hours()) for plan in plans).with_columns(simulated),
        summary=stacked((plan, plan.summary()) for plan in plans).with_columns(simulated),
        replay=stacked(replays) if replays else None,
        meets_target=len(plans) == staffed.hospitals and not any(plan.outcome.short.any() for plan in plans),
        verdict="\n".join(staffed.named(plan.hospital_id, " ".join(wording.verdict(plan))) for plan in plans),
    )

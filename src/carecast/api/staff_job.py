"""From arrivals and rosters as the user gives them, to a plan for each hospital."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np
import polars as pl

from carecast.api.frames import Table
from carecast.errors import InputError, Message, Option, Private, joined
from carecast.forecasting.catalog import model_named
from carecast.forecasting.days import Calendar
from carecast.forecasting.engine import forecast_series
from carecast.forecasting.request import ForecastRequest
from carecast.forecasting.results import Forecasts
from carecast.readers.arrivals import hourly_counts
from carecast.readers.roster import read_roster
from carecast.readers.series import ONE_SERIES, read_series
from carecast.readers.visits import ONE_HOSPITAL, read_visits
from carecast.staffing import wording
from carecast.staffing.demand import RANGE, Demand
from carecast.staffing.doctor_time import WorkedLog
from carecast.staffing.planning import HospitalPlan, Planner
from carecast.staffing.roster import Roster, RosterPeriod, parse_change
from carecast.staffing.rules import (
    MOST_DAYS,
    Care,
    PriorityTarget,
    ShiftRules,
    check_priorities,
    checked,
    priorities_of,
)
from carecast.tabular.names import naming
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import Report
from carecast.times import HOUR_US, time_in_table, zone_of
from carecast.visits.exports import one_row_each

_FEWEST_HOURS = 6 * 24


@dataclass
class StaffResult:
    plans: list[HospitalPlan]
    reports: list[Report]
    warnings: list[str]
    hospitals: int
    """Those in the table, whether or not they have a plan."""

    def named(self, hospital_id: str, sentence: str) -> str:
        return (
            Message(Private(f'"{hospital_id}"', "A hospital"), ": ", sentence)
            if self.hospitals > 1
            else sentence
        )


@dataclass(frozen=True)
class StaffJob:
    """What `plan_staff` and the command were asked, apart from the arrivals."""

    minutes_per_patient: float | None
    within_min: float
    share: float
    priorities: Mapping[str, Mapping[str, float]] | None
    variation: float
    wind_down_min: float
    rules: ShiftRules
    start: str | date | None
    days: int | None
    roster: Table[Any] | None
    changes: Sequence[str]
    past_roster: Table[Any] | None
    calendar: Calendar
    random_state: int

    def run(self, arrivals: Table[Any], options: ReadOptions) -> StaffResult:
        """A hospital that cannot be planned for gets a warning, unless that is so of them all."""
        self._check()
        counts, visits, report = self._read(arrivals, options)
        zone, ids = zone_of(counts["time"]), counts["hospital_id"].unique().sort().to_list()
        if self.rules.budget_hours is not None and len(ids) > 1:
            raise InputError(
                f"A budget is for one hospital, and the table has {len(ids):,}. Choose one with ",
                Option("where"),
                ".",
            )
        staffed = StaffResult([], [report], [], len(ids))
        roster, worked = (
            _read_roster(each, options, zone, ids, staffed) for each in (self.roster, self.past_roster)
        )
        period = self._period(counts["time"], roster)
        forecasts = self._forecast(counts, period)
        staffed.warnings += forecasts.notes
        for hospital_id in ids:
            try:
                own = (
                    None if each is None else each.filter(hospital_id=hospital_id)
                    for each in (visits, roster, worked)
                )
                plan = self._plan(hospital_id, _demand(forecasts, hospital_id, period), *own)
            except InputError as error:
                if len(ids) == 1:
                    raise
                staffed.warnings.append(staffed.named(hospital_id, error.message))
                continue
            staffed.plans.append(plan)
            staffed.warnings += [staffed.named(hospital_id, sentence) for sentence in wording.doubts(plan)]
        if not staffed.plans:
            raise InputError(joined(staffed.warnings[-3:]))
        return staffed

    def _check(self) -> None:
        check_priorities(self.priorities)
        # Building the targets checks their numbers, before any file is read.
        minutes = 1 if self.minutes_per_patient is None else self.minutes_per_patient
        replace(self, priorities=None)._care(minutes, {})
        checked("days", 7 if self.days is None else self.days, 1, MOST_DAYS, whole=True)
        checked("random_state", self.random_state, 0, 2**32, whole=True)
        own_times = self.priorities and all("minutes_per_patient" in own for own in self.priorities.values())
        if self.minutes_per_patient is None and self.past_roster is None and not own_times:
            raise InputError(
                "Give the doctor's time for each patient, as with ", Option("minutes_per_patient", 30),
                ". Or give a visit log, and the roster that was worked during it as ", Option("past_roster"), ".",
            )  # fmt: skip
        if self.roster is not None and self.rules.budget_hours is not None:
            raise InputError(
                "Give ", Option("roster"), " to judge yours, or ", Option("budget_hours"), " to plan one."
            )

    def _care(self, minutes: float, logged_mix: Mapping[str, float]) -> Care:
        everyone = PriorityTarget("", 1, minutes, self.within_min, self.share)
        return Care(priorities_of(self.priorities, logged_mix, everyone), self.variation, self.wind_down_min)

    def _read(
        self, arrivals: Table[Any], options: ReadOptions
    ) -> tuple[pl.DataFrame, pl.DataFrame | None, Report]:
        """Hourly counts, and the visits if the table is a log and they are needed."""
        needs_mix = any("mix" not in own for own in (self.priorities or {}).values())
        readers = [_as_visits, _as_series] if needs_mix else [_as_series, _as_visits]
        if self.past_roster is not None:
            return _as_visits(arrivals, options)
        try:
            return readers[0](arrivals, options)
        except InputError as first:
            try:
                return readers[1](arrivals, options)
            except InputError as second:
                raise (second if needs_mix else first) from None

    def _period(self, times: pl.Series, roster: pl.DataFrame | None) -> RosterPeriod:
        """A roster with dates sets whichever of the start and the days was left out."""
        zone = zone_of(times)
        start = _hour_after(times)[0].replace(tzinfo=None)
        if self.start is not None:
            start = time_in_table(self.start, zone).replace(minute=0, second=0, microsecond=0, tzinfo=None)
        if roster is None or "start" not in roster.columns:
            return RosterPeriod(start, int(self.days or 7), zone)
        first, last = roster["start"].dt.replace_time_zone(None).sort()[[0, -1]]
        if self.start is None and not start <= first < start + timedelta(days=1):
            start = datetime.combine(first.date(), time())
        days = int(self.days or max((last - start).days + 1, 1))
        if days > MOST_DAYS:
            raise InputError(
                f"The roster runs for {days:,} days, and the limit is {MOST_DAYS}. Choose some with ",
                Option("start"), " and ", Option("days"), ".",
            )  # fmt: skip
        return RosterPeriod(start, days, zone)

    def _forecast(self, counts: pl.DataFrame, period: RosterPeriod) -> Forecasts:
        """From the table's end if the period begins later, so that the ranges are as wide as the lead makes them."""
        first = min(
            _hour_after(counts["time"]), period.hour_starts().head(1), key=lambda each: each.dt.epoch()[0]
        )[0]
        hours = period.hours - round(period.minute(first) / 60)
        if hours > MOST_DAYS * 24 + 1:
            raise InputError(
                f"The plan would end {hours // 24:,} days after the arrivals do, and the limit is {MOST_DAYS}. "
                "Give later arrivals, or change ", Option("start"), " or ", Option("days"), ".",
            )  # fmt: skip
        request = ForecastRequest(
            hours, RANGE, self.calendar, step_us=HOUR_US, metric="arrivals", smooth=True
        )
        forecasts = forecast_series(counts, model_named("auto"), request, first)
        for job, _ in forecasts.done:
            if len(job.history.values) < _FEWEST_HOURS:
                forecasts.skipped[job.history.hospital_id] = "it has less than a week of readings"
        return forecasts

    def _plan(
        self,
        hospital_id: str,
        demand: Demand,
        visits: pl.DataFrame | None,
        roster: pl.DataFrame | None,
        worked: pl.DataFrame | None,
    ) -> HospitalPlan:
        period, mix, replay = demand.period, _logged_mix(visits), None
        care = self._care(self.minutes_per_patient or 1, mix)
        if visits is not None and worked is not None:
            if worked.is_empty():
                raise InputError(Option("past_roster"), " has no shift at this hospital.")
            log = WorkedLog(visits, worked, period.timezone, care)
            replay = log.replay(self.minutes_per_patient, np.random.default_rng(self.random_state))
            care = self._care(replay.minutes_per_patient, mix)
        texts = [self.changes] if isinstance(self.changes, str) else self.changes
        planner = Planner(demand, care, self.random_state)
        if roster is None:
            changes = [parse_change(text, self.rules.shift_hours[0] * 60) for text in texts]
            kind = "planned" if self.rules.budget_hours is None else "budget"
            outcome = planner.plan(self.rules)
        else:
            given = Roster.from_table(roster, period)
            if not given.doctor_hours:
                raise InputError(
                    f"The roster has no shift here in the {period.days} days from {period.start:%Y-%m-%d %H:%M}. ",
                    "Check ", Option("start"), ".",
                )  # fmt: skip
            changes = [parse_change(text, given.usual_length_min) for text in texts]
            kind, outcome = "given", planner.judge(given)
        if changes:
            return HospitalPlan(hospital_id, kind, planner.changed(outcome, changes), outcome, replay)
        return HospitalPlan(hospital_id, kind, outcome, None, replay)


def _hour_after(times: pl.Series) -> pl.Series:
    return times.top_k(1).dt.truncate("1h").dt.offset_by("1h")


def _as_series(arrivals: Table[Any], options: ReadOptions) -> tuple[pl.DataFrame, None, Report]:
    read = read_series(arrivals, options, "arrivals")
    return read.frame.select("hospital_id", "time", "value"), None, read.report


def _as_visits(arrivals: Table[Any], options: ReadOptions) -> tuple[pl.DataFrame, pl.DataFrame, Report]:
    log = read_visits(arrivals, options)
    visits = one_row_each(log.frame)
    came = visits.drop_nulls("arrived_at")
    if came.is_empty():
        raise InputError(
            "The log has no arrival times. Name their column with ",
            naming("arrived_at"),
            ".",
        )
    log.report.reject("a visit with no arrival", visits.height - came.height)
    # Counts have a time too, and would pass for a log of one patient a step. Theirs are on the clock's marks.
    has_visits = any(came[name].count() for name in ("visit_id", "started_at", "ended_at", "left_at"))
    if not has_visits and (came["arrived_at"].dt.minute() % 5 == 0).all():
        raise InputError(
            "This takes a visit log, with a row for each patient, and the table seems to hold counts."
        )
    counts = hourly_counts(came.select("hospital_id", time="arrived_at"), Report())
    return counts, came, log.report


def _read_roster(
    source: Table[Any] | None, options: ReadOptions, zone: str | None, ids: list[str], staffed: StaffResult
) -> pl.DataFrame | None:
    """With the hospital ids and the zone of the arrivals."""
    if source is None:
        return None
    read = read_roster(source, options)
    staffed.reports.append(read.report)
    roster, theirs = read.frame, set(read.frame["hospital_id"])
    if theirs == {None} and len(ids) > 1:
        raise InputError(
            f"The arrivals are of {len(ids):,} hospitals, and the roster does not say which it is for. "
            "Give it a column hospital_id, or choose one with ", Option("where"), ".",
        )  # fmt: skip
    if len(ids) == len(theirs) == 1 and {*ids, *theirs} & {None, ONE_SERIES, ONE_HOSPITAL}:
        roster = roster.with_columns(hospital_id=pl.lit(ids[0]))
    if "start" not in roster.columns or zone_of(roster["start"]) is None:
        return roster
    if zone is None:
        raise InputError(
            "The roster's times have a UTC offset, and the arrivals' have none. Pass ",
            Option("timezone"), ", or ", Option("ignore_offset", True), ".",
        )  # fmt: skip
    return roster.with_columns(pl.col("start", "end").dt.convert_time_zone(zone))


def _demand(forecasts: Forecasts, hospital_id: str, period: RosterPeriod) -> Demand:
    if hospital_id in forecasts.skipped:
        raise InputError(
            "A roster needs a forecast of each hour's arrivals, and ", forecasts.skipped[hospital_id], "."
        )
    own = replace(
        forecasts, done=[each for each in forecasts.done if each[0].history.hospital_id == hospital_id]
    )
    hours = own.frame().tail(period.hours)
    if hours["mean"].has_nulls():
        raise InputError(
            "Some hours of the week never have a reading. If nobody arrives then, give those hours as 0."
        )
    return Demand.from_forecast(period, hours, own.day_totals().filter(pl.col("date") >= period.start.date()))


def _logged_mix(visits: pl.DataFrame | None) -> dict[str, float]:
    """Of those who have a priority."""
    if visits is None:
        return {}
    return dict(visits["priority"].drop_nulls().value_counts(normalize=True).iter_rows())

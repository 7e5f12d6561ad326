"""Edit a week's shifts, and see the simulated waits. The week is in the address, and nothing is stored."""

from dataclasses import replace
from datetime import datetime, time, timedelta
from threading import Lock
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import polars as pl
from fastapi import APIRouter, HTTPException, Request, Response

from carecast.errors import InputError, Option, worded
from carecast.staffing.demand import Demand
from carecast.staffing.roster import RosterPeriod, name_hours
from carecast.tabular.week import DAY_NAMES
from carecast.web.access import Holder
from carecast.web.charts import Line, line_chart
from carecast.web.live import Current, Live
from carecast.web.ops.figures import csv_file, kept
from carecast.web.ops.week_form import FIELDS, WeekForm
from carecast.web.pages import render
from carecast.workspace import Workspace

if TYPE_CHECKING:
    from carecast.staffing.simulation import RosterResult

_HISTORY_DAYS, _STALE_DAYS = 56, 14
_PATIENCE_S = 10
_simulating = Lock()
"""One calculation at a time, so that a core is left for patients."""


def add_routes(guarded: APIRouter) -> None:
    guarded.get("/staffing")(hospitals)
    guarded.get("/staffing/{hospital_id:path}")(week)
    guarded.get("/downloads/staffing/roster.csv")(download)


def hospitals(request: Request, live: Current, holder: Holder) -> Response:
    counted = kept(request, _with_arrivals)
    listed = [
        each for each in live.published.snapshot.hospitals if each.id in counted and holder.covers(each.id)
    ]
    links = sorted((each.name, f"/ops/staffing/{quote(each.id, safe='')}") for each in listed)
    return render(request, "ops/staffing_hospitals.html", links=links)


def week(request: Request, live: Current, hospital_id: str) -> Response:
    name, today = _name(live, hospital_id), live.now().date()
    counts = kept(request, _arrivals, hospital_id)
    page: dict[str, Any] = {"name": name, "hospital_id": hospital_id, "days": DAY_NAMES, "fields": FIELDS}
    try:
        # Any week will do, so long as the clocks do not change in it.
        demand = Demand.usual(
            RosterPeriod(datetime.combine(today - timedelta(today.weekday()), time()), 7), counts
        )
    except InputError as error:
        return render(request, "ops/staffing.html", form=None, problem=str(error), **page)
    first, last = counts["time"].sort()[[0, -1]]
    page |= {"first": first, "last": last, "stale": (today - last.date()).days > _STALE_DAYS}
    form = WeekForm.of(request.query_params)
    if not _simulating.acquire(timeout=_PATIENCE_S):
        raise HTTPException(429, "Other rosters are being simulated. Try again in a moment.")
    try:
        form, results = _simulate(form, demand)
    except InputError as error:
        problem = worded(error.message, _as_field)
        return render(request, "ops/staffing.html", 400, form=form, problem=problem, results=None, **page)
    finally:
        _simulating.release()
    return render(request, "ops/staffing.html", form=form, problem=None, results=results, **page)


def download(request: Request, live: Current, hospital_id: str) -> Response:
    """In the form that `carecast staff --roster` reads."""
    _name(live, hospital_id)
    try:
        rows = WeekForm.of(request.query_params).table()
    except InputError as error:
        raise HTTPException(400, str(error)) from None
    return csv_file(request, "roster", hospital_id, rows, [hospital_id])


def _simulate(form: WeekForm, demand: Demand) -> tuple[WeekForm, dict[str, Any]]:
    from carecast.staffing.planning import QUICK, Planner  # A server starts without Numba.

    period, care = demand.period, form.care()
    demand = replace(demand, mean=demand.mean * (1 + form.number("more") / 100))
    planner = Planner(demand, care, effort=QUICK)
    if form.action == "suggest":
        form = form.showing(planner.plan(form.rules()).roster)
    if form.action == "keep" or not form.kept:
        form = form.keeping()
    outcome = planner.judge(form.roster(period))
    before = planner.judge(form.as_kept().roster(period)) if form.is_changed else None
    return form, _results(outcome, before)


def _results(outcome: "RosterResult", before: "RosterResult | None") -> dict[str, Any]:
    from carecast.staffing import wording

    hours = outcome.hours()
    times, own = hours["time"].to_list(), hours.to_dict(as_series=False)
    work = (hours["arrivals"] * outcome.care.minutes_per_patient / 60).to_list()
    waits = [Line(times, own["wait_min"], "actual", own["wait_min_q10"], own["wait_min_q90"])]
    if before and outcome.keeps_up:
        waits.append(Line(times, before.hours()["wait_min"].to_list(), "usual"))
    steps = [each + timedelta(minutes=minutes) for each in times for minutes in (0, 59)]
    cover = [Line(times, work, "other"), Line(steps, [count for count in own["doctors"] for _ in range(2)])]
    return {
        "outcome": outcome,
        "before": before,
        "short": int(outcome.short.sum()),
        "short_at": name_hours(hours["time"].filter(outcome.short), dates=False),
        "overload": wording.overload(outcome),
        "effect": wording.effect(outcome, before) if before else [],
        "hours": hours.to_dicts(),
        "waits_chart": line_chart(waits, "The simulated wait in each hour of the week", minutes=True),
        "cover_chart": line_chart(
            cover, "The work that arrives and the doctors on duty in each hour of the week"
        ),
    }


def _name(live: Live, hospital_id: str) -> str:
    if (position := live.published.positions.get(hospital_id)) is None:
        raise HTTPException(404, "No hospital has this id, or it is retired.")
    return live.published.snapshot.hospitals[position].name


def _arrivals(workspace: Workspace, now: datetime, hospital_id: str | None = None) -> pl.DataFrame:
    with workspace.figures(now, _HISTORY_DAYS, hospital_id) as figures:
        return figures.hourly("arrivals")


def _with_arrivals(workspace: Workspace, now: datetime) -> set[str]:
    return set(_arrivals(workspace, now)["hospital_id"].unique())


def _as_field(option: Option) -> str:
    words = {"start_hours": "other starts", "shift_hours": "other ends", "wind_down_min": "The wind-down"}
    return words.get(option.name, "the target")

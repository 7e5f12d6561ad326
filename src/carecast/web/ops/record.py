"""How far the figures can be trusted: the record of past predictions, and the state of the feeds."""

from calendar import monthrange
from dataclasses import replace
from datetime import date, timedelta
from typing import Annotated, NamedTuple

import polars as pl
from fastapi import Depends, HTTPException, Request, Response

from carecast.web.access import Holder
from carecast.web.charts import line_chart
from carecast.web.live import Current
from carecast.web.ops.figures import (
    csv_file,
    kept,
    line_of,
    nearest_range,
    own_rows,
    ranges,
    scores_by_day,
    watched,
)
from carecast.web.ops.overview import SILENT
from carecast.web.pages import render
from carecast.workspace import Workspace
from carecast.workspace.console import BEDS, WAITS, WATCHED, mean_scores

_ERROR_STYLES = {"usual_error": "usual", "latest_error": "other", "error": "actual"}


class Period(NamedTuple):
    first: date
    last: date
    days: int | None = None
    month: str = ""
    """These two say how it was asked for."""


def _period(
    live: Current, days: int = 28, month: str = "", first: date | None = None, last: date | None = None
) -> Period:
    """A calendar month, or else two dates, or else the last `days`."""
    today, size = live.now().date(), len(live.published.snapshot.hospitals)
    if month:
        try:
            first = date.fromisoformat(f"{month}-01")
        except ValueError:
            raise HTTPException(422, "Write the month like 2025-03.") from None
        last = first.replace(day=monthrange(first.year, first.month)[1])
    elif not (first or last):
        days = nearest_range(days, size)
        return Period(today - timedelta(days=days - 1), today, days)
    last = min(last or today, today)
    first, most = first or last, max(31, max(ranges(size)) + 1)
    if not (first.year > 1970 and 0 <= (last - first).days < most):
        raise HTTPException(
            422, f"Choose from 1 to {most} days that are not in the future. carecast export scores has all."
        )
    return Period(first, last, month=month)


_Asked = Annotated[Period, Depends(_period)]


def _daily(request: Request, live: Current, period: _Asked) -> pl.DataFrame:
    with live.workspace.figures(live.now(), 1) as figures:
        return own_rows(request, figures.scores_between(period.first, period.last))


def scores(request: Request, live: Current, period: _Asked) -> Response:
    daily, today = _daily(request, live, period), live.now().date()
    with live.workspace.figures(live.now(), 1) as figures:
        began = figures.first_scored() or today
    leads, by_day = mean_scores(daily, "subject", "lead_min"), mean_scores(daily, "subject", "time")
    totals = {row["subject"]: row for row in mean_scores(daily, "subject").iter_rows(named=True)}
    subjects = []
    for subject in filter(totals.__contains__, (WAITS, BEDS, *WATCHED)):
        own = by_day.filter(subject=subject)
        # Over less than a week, the chart would mark hours between the days.
        week_ago = own.select(pl.col("time").max() - timedelta(days=5, hours=12))
        own = pl.concat([own, week_ago], how="diagonal")
        lines = [line_of(own, name, True, style) for name, style in _ERROR_STYLES.items()]
        subjects.append(
            {"total": totals[subject], "leads": leads.filter(subject=subject).to_dicts(), "lines": lines}
        )
    # A range is offered only if it shows more than the one before it.
    offered = list(ranges(len(live.published.snapshot.hospitals)).items())
    enough = sum(days <= (today - began).days for days, _ in offered)
    return render(
        request,
        "ops/scores.html",
        subjects=subjects,
        period=period,
        scored=daily["time"].dt.date().unique().sort().to_list(),
        began=began,
        ranges=dict(offered[:enough]) | {days: "All" for days, _ in offered[enough : enough + 1]},
        days=period.days and min(period.days, offered[min(enough, len(offered) - 1)][0]),
        months=pl.date_range(began.replace(day=1), today, "1mo", eager=True).reverse().to_list(),
        line_chart=line_chart,
    )


def download_scores(request: Request, live: Current, period: _Asked, hospital: str | None = None) -> Response:
    """Of all the key's hospitals, unless one is named."""
    daily, ids = _daily(request, live, period), request.state.key.hospitals
    if hospital is not None:
        if hospital not in live.published.positions:
            raise HTTPException(404, "No hospital has this id, or it is retired.")
        daily, ids = daily.filter(hospital_id=hospital), [hospital]
    return csv_file(request, "scores", f"{period.first}-to-{period.last}", scores_by_day(daily), ids)


def feeds(request: Request, holder: Holder) -> Response:
    seen, found = watched(request), kept(request, Workspace.status, holder.hospitals)
    live = request.app.state.live
    # How polls and messages go changes no version, so what is kept may be behind.
    records = live.workspace.feeds
    found = replace(found, now=live.now(), polled=records.polled(), listener=records.listened())
    with live.workspace.figures(found.now, 1) as figures:
        arrived = figures.arrived().rows_by_key("hospital_id", named=True, unique=True)
        webhook = figures.deliveries()
    set_for = {id_ for thresholds in seen.settings.thresholds.values() for id_ in thresholds}
    return render(
        request,
        "ops/feeds.html",
        seen=seen,
        found=found,
        arrived=arrived,
        silent=seen.hospitals.filter(SILENT).sort("as_of", "name", descending=[True, False], nulls_last=True),
        current=set(seen.hospitals["hospital_id"]),
        webhook=webhook,
        strangers=[] if holder.hospitals else sorted(set_for - set(found.hospitals)),
    )

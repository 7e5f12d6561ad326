"""How far the figures can be trusted: the record of past predictions, and the state of the feeds."""

from datetime import timedelta

import polars as pl
from fastapi import Request, Response

from carecast.web.access import Holder
from carecast.web.charts import line_chart
from carecast.web.ops.figures import kept, line_of, nearest_range, own_rows, ranges, watched
from carecast.web.ops.overview import SILENT
from carecast.web.pages import render
from carecast.workspace import Workspace
from carecast.workspace.console import WAITS, WATCHED, mean_scores

_ERROR_STYLES = {"usual_error": "usual", "latest_error": "other", "error": "actual"}


def scores(request: Request, days: int = 28) -> Response:
    live = request.app.state.live
    size = len(live.published.snapshot.hospitals)
    days = nearest_range(days, size)
    with live.workspace.figures(live.now(), days) as figures:
        daily = own_rows(request, figures.scores(days))
    leads, by_day = mean_scores(daily, "subject", "lead_min"), mean_scores(daily, "subject", "time")
    totals = {row["subject"]: row for row in mean_scores(daily, "subject").iter_rows(named=True)}
    subjects = []
    for subject in filter(totals.__contains__, (WAITS, *WATCHED)):
        own = by_day.filter(subject=subject)
        # Over less than a week, the chart would mark hours between the days.
        week_ago = own.select(pl.col("time").max() - timedelta(days=5, hours=12))
        own = pl.concat([own, week_ago], how="diagonal")
        lines = [line_of(own, name, True, style) for name, style in _ERROR_STYLES.items()]
        subjects.append(
            {"total": totals[subject], "leads": leads.filter(subject=subject).to_dicts(), "lines": lines}
        )
    return render(
        request, "ops/scores.html", subjects=subjects, days=days, ranges=ranges(size), line_chart=line_chart
    )


def feeds(request: Request, holder: Holder) -> Response:
    seen, found = watched(request), kept(request, Workspace.status, holder.hospitals)
    with request.app.state.live.workspace.figures(seen.now, 1) as figures:
        webhook = figures.deliveries()
    set_for = {id_ for thresholds in seen.settings.thresholds.values() for id_ in thresholds}
    return render(
        request,
        "ops/feeds.html",
        seen=seen,
        found=found,
        silent=seen.hospitals.filter(SILENT).sort("as_of", "name", descending=[True, False], nulls_last=True),
        current=set(seen.hospitals["hospital_id"]),
        webhook=webhook,
        strangers=[] if holder.hospitals else sorted(set_for - set(found.hospitals)),
    )

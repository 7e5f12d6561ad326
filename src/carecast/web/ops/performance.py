"""How last week went: the performance report, and its downloads."""

import re
from datetime import date, datetime
from typing import Annotated, Literal, NamedTuple
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request, Response

from carecast.errors import plural
from carecast.measures.review import Review
from carecast.measures.standard import INTERVALS, SPLITS, Interval, Split, first_day
from carecast.reports import performance as report
from carecast.reports.tables import csv_bytes
from carecast.web.access import Holder
from carecast.web.ops.figures import kept
from carecast.web.pages import render
from carecast.workspace import Workspace
from carecast.workspace.performance import Performance

_MOST_OFFERED = 110


class _Asked(NamedTuple):
    hospital: str | None
    ids: tuple[str, ...] | None
    found: Performance
    review: Review

    def query(self, **changed: object) -> str:
        own = {
            "hospital": self.hospital,
            **{name: getattr(self.review, name) for name in ("by", "split", "period")},
        }
        return urlencode({name: value for name, value in (own | changed).items() if value})


def _measures(
    workspace: Workspace, now: datetime, by: str, split: str, ids: tuple[str, ...] | None
) -> Performance:
    return workspace.measures(by, split or None, ids, now)


def _asked(
    request: Request,
    holder: Holder,
    hospital: str | None = None,
    by: Interval = "week",
    split: Split | Literal[""] = "",
    period: date | None = None,
) -> _Asked:
    ids = (hospital,) if hospital else holder.hospitals and tuple(holder.hospitals)
    holder.require_hospitals(ids or ())
    found = kept(request, _measures, by, split, ids)
    if period and (periods := found.periods()):  # The form may have changed a week into a day with no visits.
        period = next((each for each in periods if first_day(each, by, 1) > period), periods[-1])
    return _Asked(hospital, ids, found, found.review(period))


Asked = Annotated[_Asked, Depends(_asked)]


def page(request: Request, asked: Asked) -> Response:
    review = asked.review
    offered = sorted({*review.periods[-_MOST_OFFERED:], *filter(None, [review.period])}, reverse=True)
    links = {site.hospital_id: f"?{asked.query(hospital=site.hospital_id)}" for site in review.sites}
    return render(
        request,
        "ops/performance.html",
        asked=asked,
        periods={period: report.period_name(period, review.by) for period in offered},
        steps=INTERVALS,
        splits=SPLITS,
        verdict=report.verdict(review),
        body=report.body(review, links),
    )


def download(
    request: Request, asked: Asked, file: Literal["report.html", "measures.csv", "waits.csv"]
) -> Response:
    workspace, review = request.app.state.live.workspace, asked.review
    region = workspace.region
    if file == "report.html":
        content, what = (
            report.report_text(review, region.timezone, region.simulated).encode(),
            "performance report",
        )
    else:
        table, rows = (
            ("actual_waits", asked.found.waits(review.period))
            if file == "waits.csv"
            else ("performance", asked.found.table())
        )
        content, what = csv_bytes(rows), f"{table}: {plural(rows.height, 'row')}"
    workspace.audit.note("download", what, asked.ids)
    label = "simulated-" * region.simulated + re.sub(r"[^A-Za-z0-9]+", "_", asked.hospital or "all")[:60]
    headers = {"Content-Disposition": f'attachment; filename="{label}-{review.period or "no-visits"}-{file}"'}
    return Response(content, headers=headers, media_type=f"text/{file.partition('.')[2]}")


def stylesheet(_holder: Holder) -> Response:
    return Response(report.stylesheet(), media_type="text/css")


def add_routes(console: APIRouter) -> None:
    console.get("/performance")(page)
    console.get("/performance/report.css")(stylesheet)
    console.get("/downloads/performance/{file}")(download)

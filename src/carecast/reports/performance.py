"""The performance report in words and pictures. A file and the console show the same body."""

from datetime import date, timedelta
from functools import partial
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import polars as pl
from markupsafe import Markup

from carecast.errors import plural
from carecast.files import FilePath
from carecast.measures.control import FEWEST_PERIODS
from carecast.measures.review import HospitalReview, Review, Trend
from carecast.measures.standard import MEASURES, Measure, first_day
from carecast.reports.control_charts import control_chart, hour_bars, measure_text
from carecast.reports.pages import rendered, write_page

if TYPE_CHECKING:
    from carecast.tabular.report import Report

MOST_SITES = 60
"""The rest are only in the table of sites."""
_EARLIER = 4
_NEWS_FOR = 12
"""After so many periods, a new level is simply the usual one."""
_BLOCK_H = 4
_SHADED_FROM = 5
"""A share of fewer visits than this says too little to be given a colour."""


def period_name(period: date, by: str) -> str:
    """In words.

    >>> period_name(date(2025, 3, 31), "week"), period_name(date(2025, 3, 1), "month")
    ('31 March to 6 April 2025', 'March 2025')
    """
    if by != "week":
        return f"{period:%B %Y}" if by == "month" else f"{period:%A} {period.day} {period:%B %Y}"
    last = period + timedelta(6)
    month = f" {period:%B}" * (period.month != last.month)
    year = f" {period.year}" * (period.year != last.year)
    return f"{period.day}{month}{year} to {last.day} {last:%B %Y}"


def stylesheet() -> str:
    return (files("carecast.reports") / "templates" / "performance.css").read_text("utf-8")


def write_performance_report(
    path: FilePath,
    review: Review,
    timezone: str | None,
    reading: "Report | None" = None,
    simulated: bool = False,
) -> None:
    write_page(path, "performance.html", **_page(review, timezone, reading, simulated))


def report_text(review: Review, timezone: str, simulated: bool) -> str:
    """What `write_performance_report` would write."""
    return rendered("performance.html", **_page(review, timezone, None, simulated))


def _page(review: Review, timezone: str | None, reading: "Report | None", simulated: bool) -> dict[str, Any]:
    whose = review.sites[0].name if len(review.sites) == 1 else "hospital"
    title = "Performance" if whose == "hospital" else f"{whose}: performance"
    return {
        "title": f"{title}, {period_name(review.period, review.by)}" if review.period else title,
        "verdict": "These figures are simulated. " * simulated + verdict(review),
        "body": body(review),
        "stylesheet": Markup(stylesheet()),
        "timezone": timezone,
        "notes": reading.left_out() + reading.notes if reading else [],
    }


def body(review: Review, links: dict[str, str] | None = None) -> Markup:
    """With `links` to each site's own page, several sites are only listed."""
    present = [site for site in review.sites if _row(site, review)]
    shown = [] if links and len(review.sites) > 1 else present[:MOST_SITES]
    return Markup(
        rendered(
            "performance_body.html",
            review=review,
            measures=[
                each
                for each in MEASURES
                if any(_row(site, review)[each.name] is not None for site in present)
            ],
            listed=[(site, _row(site, review), changes(site, review)) for site in review.sites],
            sites=[_site(site, review) for site in shown],
            links=links or {site.hospital_id: f"#site-{n}" for n, site in enumerate(shown, 1)},
            measure_text=measure_text,
            fewest=FEWEST_PERIODS,
        )
    )


def verdict(review: Review) -> str:
    """The few sentences that open the report."""
    if not review.sites:
        return "There are no visits to report on."
    if len(review.sites) == 1:
        return _verdict(review.sites[0], review)
    rows = [row for site in review.sites if (row := _row(site, review))]
    of_all = f" of {len(review.sites):,}" if len(rows) < len(review.sites) else ""
    text = f"{sum(row['visits'] for row in rows):,} attendances at {len(rows):,}{of_all} sites."
    if all(row["within_4h"] is not None for row in rows):
        share = sum(row["within_4h"] * row["gone"] for row in rows) / sum(row["gone"] for row in rows)
        text += f" {measure_text(share, 'share')} of visits ended within four hours."
    if part := sum(row["partial"] for row in rows):
        text += f" The log has only part of the {review.by} at {part:,} of them."
    if changed := [site.name for site in review.sites if changes(site, review)]:
        text += f" There is a real change at {', '.join(changed[:5])}{' and others' * (len(changed) > 5)}."
    return text


def changes(site: HospitalReview, review: Review) -> dict[str, tuple[str, str]]:
    """For each measure that is outside its limits or has lately moved to a new level: its tone, and a sentence."""
    found = {}
    for trend in site.trends:
        measure, last = trend.measure, trend.rows.row(-1, named=True)
        if last["period"] != review.period or last["partial"] or not trend.control:
            continue
        if last["signal"]:
            side = "above" if last["signal"] > 0 else "below"
            value, low, high = (measure_text(last[name], measure.unit) for name in ("value", "low", "high"))
            text = f"{measure.title}: {value}, {side} the usual range of {low} to {high}."
            found[measure.name] = _tone(measure, last["signal"]), text
        elif trend.shift_from and trend.shift_from > first_day(last["period"], review.by, -_NEWS_FOR):
            was, now = trend.control.levels
            text = (
                f"{measure.title}: {'higher' if now > was else 'lower'} since {_short(trend.shift_from, review.by)}, "
                f"at about {measure_text(now, measure.unit)} where it was {measure_text(was, measure.unit)}."
            )
            found[measure.name] = _tone(measure, now - was), text
    return found


def _tone(measure: Measure, direction: float) -> str:
    return "changed" if not measure.better else "better" if direction * measure.better > 0 else "worse"


def _row(site: HospitalReview, review: Review) -> dict[str, Any]:
    """Empty if the site had no visit in the period."""
    last = site.periods.row(-1, named=True)
    return last if last["period"] == review.period else {}


def _verdict(site: HospitalReview, review: Review) -> str:
    row, by = _row(site, review), review.by
    text = f"{plural(row['visits'], 'attendance')}."
    if row["within_4h"] is not None:
        text += f" {measure_text(row['within_4h'], 'share')} of visits ended within four hours."
    if row["wait_median_min"] is not None:
        text += f" Half were seen within {measure_text(row['wait_median_min'], 'minutes')}."
    if row["partial"]:
        return f"{text} The log has only part of this {by}, so it is not judged against the others."
    if not any(trend.control for trend in site.trends):
        return f"{text} Telling a real change from chance takes {FEWEST_PERIODS} whole {by}s, and there are fewer."
    if not (count := len(changes(site, review))):
        return f"{text} No measure shows a real change."
    return f"{text} {'One measure shows' if count == 1 else f'{count} measures show'} a real change."


def _short(period: date, by: str) -> str:
    return f"{period:%b %Y}" if by == "month" else f"{period.day} {period:%b}"


def _site(site: HospitalReview, review: Review) -> dict[str, Any]:
    assert review.period
    row, by = _row(site, review), review.by
    by_period = {each["period"]: each for each in site.periods.iter_rows(named=True)}
    earlier = [first_day(review.period, by, -back) for back in range(1, _EARLIER + 1)]
    columns = [review.period, *(period for period in earlier if period >= min(by_period))]
    found = changes(site, review)
    signalled = {trend.measure.name for trend in site.trends if trend.rows["signal"][-1]}
    return {
        "name": site.name,
        "verdict": _verdict(site, review),
        "changes": found,
        "measures": [each for each in MEASURES if row[each.name] is not None],
        "trends": [
            trend
            for trend in site.trends
            if any(by_period.get(p, {}).get(trend.measure.name) is not None for p in columns)
        ],
        "outside": {name: told for name, told in found.items() if name in signalled},
        "usual": {trend.measure.name: _usual(trend, review.period) for trend in site.trends},
        "columns": [(_short(period, by), by_period.get(period)) for period in columns],
        "charts": [
            (trend, control_chart(trend, partial(_short, by=trend.by)))
            for trend in site.charted
            if trend.rows.height > 2
        ],
        "days": [(f"{day['period']:%a} {_short(day['period'], 'day')}", day) for day in site.days.to_dicts()],
        "groups": [(group[str(review.split)] or "Not recorded", group) for group in site.groups.to_dicts()],
        "breaches": _breaches(site.hours) if row["within_4h"] is not None else None,
        "notes": site.notes,
    }


def _usual(trend: Trend, period: date) -> str | None:
    last = trend.rows.row(-1, named=True)
    if last["period"] != period or last["low"] is None:
        return None
    return " to ".join(measure_text(last[side], trend.measure.unit) for side in ("low", "high"))


def _breaches(hours: pl.DataFrame) -> dict[str, Any]:
    sums = pl.col("gone", "breaches").sum()
    by_hour = {hour: counts for hour, *counts in hours.group_by("hour").agg(sums).iter_rows()}
    gone, breaches = ([by_hour.get(hour, (0, 0))[part] for hour in range(24)] for part in (0, 1))
    if not sum(breaches):
        return {"text": "Nobody who has gone stayed over four hours.", "bars": None, "grid": []}

    def block(counts: list[int], start: int) -> int:
        return sum((counts + counts)[start : start + _BLOCK_H])

    worst = max(range(24), key=lambda start: block(breaches, start))
    text = (
        f"{sum(breaches):,} stayed over four hours. The largest number arrived from {worst:02}:00 to "
        f"{(worst + _BLOCK_H) % 24:02}:00: those hours brought {block(breaches, worst) / sum(breaches):.0%} of the "
        f"breaches, and {block(gone, worst) / sum(gone):.0%} of the patients."
    )
    cells = hours.group_by(weekday=pl.col("day").dt.strftime("%u%a"), block=pl.col("hour") // _BLOCK_H).agg(
        sums
    )
    share = pl.when(pl.col("gone") >= _SHADED_FROM).then(pl.col("breaches") / pl.col("gone"))
    cells = cells.with_columns(shade=(4 * share / share.max()).fill_nan(0).ceil().fill_null(0).cast(pl.Int64))
    found = {(cell["weekday"], cell["block"]): cell for cell in cells.iter_rows(named=True)}
    grid = [
        (weekday[1:], [found.get((weekday, part)) for part in range(24 // _BLOCK_H)])
        for weekday in sorted(set(cells["weekday"]))
    ]
    return {"text": text, "bars": hour_bars(gone, breaches, text), "grid": grid, "block_h": _BLOCK_H}

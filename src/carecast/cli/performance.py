"""carecast performance"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from carecast.cli.console import say, show_table
from carecast.cli.opening import open_workspace
from carecast.cli.options import Now, Output, WorkspaceDir
from carecast.cli.outputs import check_tables
from carecast.cli.reading import show_report, with_read_options
from carecast.errors import InputError, Option, plural
from carecast.files import check_output

if TYPE_CHECKING:
    import polars as pl

    from carecast.measures.review import Review
    from carecast.tabular.options import ReadOptions

app = typer.Typer()

_SHOWN = 6
_HEADS = {
    "visits": "Visits",
    "within_4h": "In 4 h",
    "over_12h": "Over 12 h",
    "wait_median_min": "Wait",
    "wait_p90_min": "Wait p90",
    "left_unseen": "Unseen",
    "admitted": "Admitted",
    "boarding_median_min": "Boarding",
    "boarding_over_12h": "Boarded 12 h",
}


@app.command()
@with_read_options(without=("datum",), visits=True)
def performance(
    options: "ReadOptions",
    visits: Annotated[
        list[str] | None,
        typer.Argument(metavar="[VISITS]...", help="Visit logs. With none, the workspace's."),
    ] = None,
    by: Annotated[Literal["day", "week", "month"], typer.Option(help="Weeks start on Monday.")] = "week",
    split: Annotated[
        Literal["priority", "service"] | None, typer.Option(help="Give a row for each one.")
    ] = None,
    period: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="Any day of the period. [default: the last to have ended]"),
    ] = None,
    output: Output = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write the report: one page that prints well.")
    ] = None,
    waits: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each visit's actual wait.")
    ] = None,
    hospital: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only this one of the workspace's. Repeatable.")
    ] = None,
    workspace: WorkspaceDir = Path(),
    now: Now = None,
) -> None:
    """How last week went: attendances, four and twelve hours, waits, left unseen, admissions and boarding.

    \b
    Examples:
      carecast performance visits.csv --timezone Europe/London --report week.html
      carecast performance -w city --by month --split priority -o months.xlsx
    """
    from carecast.measures.table import explain_left_out, performance_table
    from carecast.reports.pages import PAGE_FORMATS
    from carecast.reports.performance import write_performance_report
    from carecast.reports.tables import write_table

    check_output(report, *visits or (), endings=PAGE_FORMATS)
    check_tables([output, waits], visits)
    if visits:
        from carecast.api.performance import read_tallies
        from carecast.measures.durations import actual_waits
        from carecast.measures.review import review

        if hospital or now:
            raise InputError(
                Option("now" if now else "hospital"),
                " is for a workspace. Pick rows with ",
                Option("where"),
                ".",
            )
        log = read_tallies(visits, options, [by, "day"], split)
        table, reviewed = performance_table(log.tallies, by, split), review(log.tallies, by, split, period)
        each_wait = actual_waits(log.visits) if waits else None
        timezone, reading, simulated = log.timezone, log.report, False
    else:
        if options != type(options)():
            raise InputError("Reading options are for files. Name a visit log, or leave them out.")
        place = open_workspace(workspace)
        found = place.measures(by, split, hospital or None, now)
        table, reviewed = found.table(), found.review(period)
        each_wait = found.waits() if waits else None
        timezone, reading, simulated = place.region.timezone, None, place.region.simulated
    if table.is_empty():
        raise InputError(
            "No visit has arrived." if visits else "There are no visits yet. Add some with carecast ingest."
        )

    show_review(reviewed, table, simulated)
    for note in explain_left_out(table):
        say(note)
    if reading:
        show_report(reading)
    for path, rows in ((output, table), (waits, each_wait)):
        if path and rows is not None:
            write_table(rows, path)
            say(f"Wrote {plural(rows.height, 'row')} to {path}.")
    if report:
        write_performance_report(report, reviewed, timezone, reading, simulated)
        say(f"Wrote the report to {report}.")


def show_review(review: "Review", table: "pl.DataFrame", simulated: bool = False) -> None:
    """One hospital's last few periods, or else the one period of each hospital and group."""
    from carecast.measures.standard import MEASURES
    from carecast.reports.control_charts import measure_text
    from carecast.reports.performance import changes, period_name, verdict

    assert review.period
    say(f"{period_name(review.period, review.by)}{' (simulated)' * simulated}: {verdict(review)}")
    several = len(review.sites) > 1
    for site in review.sites:
        for _, sentence in changes(site, review).values():
            say(f"  {site.name}. {sentence}" if several else f"  {sentence}")
    at = review.periods.index(review.period)
    shown = [review.period] if several or review.split else review.periods[max(at + 1 - _SHOWN, 0) : at + 2]
    rows = table.filter(table["period"].is_in(shown))
    labels = ["hospital_id"] * several + ["period"] + ([review.split] if review.split else [])
    measures = [each for each in MEASURES if rows[each.name].count()]
    say()
    show_table(
        [name.removesuffix("_id").capitalize() for name in labels] + [_HEADS[each.name] for each in measures],
        (
            [f"{row[name]} partial" if name == "period" and row["partial"] else row[name] for name in labels]
            + [
                None if row[each.name] is None else measure_text(row[each.name], each.unit)
                for each in measures
            ]
            for row in rows.iter_rows(named=True)
        ),
    )
    say()

"""carecast ingest"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from carecast.cli.console import plural, progress_bar, say
from carecast.cli.options import Engine, Master, Sources, WorkspaceDir
from carecast.cli.reading import show_report, with_read_options

if TYPE_CHECKING:
    from carecast.pipeline.intake.pings import PingsIngested
    from carecast.pipeline.intake.visits import VisitsIngested
    from carecast.tabular.options import Report

app = typer.Typer()
kinds = typer.Typer(
    help="Add pings, series or visits to a workspace. Replaying a file changes nothing.", no_args_is_help=True
)
app.add_typer(kinds, name="ingest")


@kinds.callback()
def _before_any_kind() -> None:
    from carecast.parallel import give_way

    give_way()


@kinds.command()
@with_read_options
def pings(
    sources: Sources,
    options: Any,
    workspace: WorkspaceDir = Path(),
    engine: Engine = "local",
    master: Master = None,
) -> None:
    """Add location pings, and bring the hourly counts up to date. No position or raw id is stored.

    \b
    Example:
      carecast ingest pings 'logs/2025-03-17*.csv.gz' -w city
    """
    from carecast.pipeline import ingest
    from carecast.spark.engines import use_engine
    from carecast.store.workspace import Workspace
    from carecast.times import moment

    place = Workspace(workspace)
    with use_engine(engine, master), progress_bar("Reading pings") as on_progress:
        ingested = ingest.pings(place, sources, options, moment(None, place.zone), on_progress)
    show_pings(ingested)


def show_pings(ingested: "PingsIngested") -> None:
    say(
        f"Read {plural(ingested.report.rows, 'ping')}: counted {plural(ingested.new_hours, 'new hour')} "
        f"and revised {ingested.revised_hours:,}."
    )
    show_report(ingested.report)


@kinds.command()
@with_read_options(without=("datum",))
def series(
    sources: Sources,
    options: Any,
    workspace: WorkspaceDir = Path(),
    metric: Annotated[
        Literal["present", "waiting", "arrivals", "wait_min"] | None,
        typer.Option(help="What the values are."),
    ] = None,
    hospital: Annotated[
        str | None, typer.Option(metavar="ID", help="Whose series it is, if it has no hospital column.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Put back values that a later file has corrected.")
    ] = False,
) -> None:
    """Add published counts or waits. A --column mapping is remembered for later files with the same header.

    \b
    Example:
      carecast ingest series hourly.parquet -w quebec --metric present
    """
    from carecast.pipeline import ingest
    from carecast.store.workspace import Workspace
    from carecast.times import moment

    place = Workspace(workspace)
    now = moment(None, place.zone)
    for done in ingest.series(place, sources, options, now, metric, hospital, overwrite=overwrite):
        say(
            f"{done.metric}: {plural(done.added, 'new reading')} at {plural(done.hospitals, 'hospital')}; "
            f"{done.unchanged:,} already stored."
        )
        if done.corrected:
            say(f"{plural(done.corrected, 'reading')} conflicted with stored ones, and replaced them.")
        show_report(done.report)


@kinds.command()
@with_read_options(without=("datum",))
def visits(
    sources: Sources,
    options: Any,
    workspace: WorkspaceDir = Path(),
    hospital: Annotated[
        str | None, typer.Option(metavar="ID", help="Whose log it is, if it has no hospital column.")
    ] = None,
) -> None:
    """Add visit exports. They may overlap: a later row updates the same visit.

    \b
    Example:
      carecast ingest visits exports/ -w radiology --column started_at=Begin
    """
    from carecast.pipeline import ingest
    from carecast.store.workspace import Workspace

    for report, done in ingest.visits(Workspace(workspace), sources, options, hospital):
        show_visits(report, done)


def show_visits(report: "Report", done: "VisitsIngested") -> None:
    from carecast.tabular.options import Report

    say(f"{plural(done.added, 'new visit')}; {done.updated:,} updated and {done.unchanged:,} already stored.")
    show_report(report)
    show_report(Report(rejected=done.skipped, notes=done.notes))

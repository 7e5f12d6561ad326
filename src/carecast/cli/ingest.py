"""carecast ingest"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from carecast.cli.console import as_flag, progress_bar, say, show_table
from carecast.cli.opening import open_workspace
from carecast.cli.options import INGESTED_METRICS, Engine, Master, Sources, WorkspaceDir
from carecast.cli.reading import show_report, with_read_options
from carecast.errors import Option, plural

if TYPE_CHECKING:
    from carecast.workspace import Ingested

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
@with_read_options(remembers=True)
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
    from carecast.spark.engines import use_engine

    place = open_workspace(workspace)
    with use_engine(engine, master), progress_bar("Reading pings") as on_progress:
        (ingested,) = place.ingest("pings", sources, warn=False, on_progress=on_progress, **options.keywords)
    show_pings(ingested)


def show_pings(ingested: "Ingested") -> None:
    say(
        f"Read {plural(ingested.report.rows, 'ping')}: counted {plural(ingested.added, 'new hour')} "
        f"and revised {ingested.updated:,}."
    )
    show_report(ingested.report)


@kinds.command()
@with_read_options(without=("datum",), remembers=True)
def series(
    sources: Sources,
    options: Any,
    workspace: WorkspaceDir = Path(),
    metric: Annotated[
        Literal[INGESTED_METRICS] | None,  # type: ignore[valid-type]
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

    place = open_workspace(workspace)
    own: dict[str, Any] = {"metric": metric, "hospital": hospital, "overwrite": overwrite}
    for done in place.ingest("series", sources, warn=False, **own, **options.keywords):
        say(
            f"{done.subject}: {plural(done.added, 'new reading')} at {plural(done.hospitals, 'hospital')}; "
            f"{done.unchanged:,} already stored."
        )
        if done.updated:
            say(f"{plural(done.updated, 'reading')} conflicted with stored ones, and replaced them.")
        show_report(done.report)


@kinds.command()
@with_read_options(without=("datum",), remembers=True, visits=True, features=True)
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

    for done in open_workspace(workspace).ingest(
        "visits", sources, warn=False, hospital=hospital, **options.keywords
    ):
        show_visits(done)


def show_visits(done: "Ingested") -> None:
    say(f"{plural(done.added, 'new visit')}; {done.updated:,} updated and {done.unchanged:,} already stored.")
    show_report(done.report)


@app.command()
def ingests(
    workspace: WorkspaceDir = Path(),
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list of them all.")] = False,
    limit: Annotated[int, typer.Option(min=1, help="How many of the latest to show in the table.")] = 50,
) -> None:
    """Show what was ingested, when, and with which options, oldest first."""
    import msgspec

    found = [
        row | {"options": msgspec.json.decode(row["options"])}
        for row in open_workspace(workspace).ingests().to_dicts()
    ]
    if as_json:
        typer.echo(msgspec.json.format(msgspec.json.encode(found)))
    elif found:
        header = ["Id", "When", "What", "From", "Options", "New", "Updated", "Left out", "State"]
        show_table(header, map(_ingest_row, found[-limit:]))
    else:
        say("No ingest is recorded.")


def _ingest_row(row: dict[str, Any]) -> list[Any]:
    each = [
        (name, one)
        for name, given in row["options"].items()
        for one in (given if isinstance(given, list) else [given])
    ]
    options = " ".join(as_flag(Option(name, value)) for name, value in each)
    told = [str(row["id"]), f"{row['ingested_at']:%Y-%m-%d %H:%M}", row["subject"], row["sources"], options]
    return [*told, row["added"], row["updated"], row["left_out"], "undone" if row["undone_at"] else "stands"]


@app.command()
def undo(
    which: Annotated[str, typer.Argument(metavar="ID|last", help="As carecast ingests shows it.")],
    workspace: WorkspaceDir = Path(),
) -> None:
    """Take out an ingest of series or visits. Earlier values, derived series and remembered options come back.

    \b
    Example:
      carecast undo last -w quebec
    """
    number, undone = open_workspace(workspace).undo(which)
    say(
        f"Undid ingest {number}: removed {plural(undone.removed, 'row')}, and put back {undone.restored:,} as before."
    )
    if undone.kept:
        say(
            f"{plural(undone.kept, 'row')} did not change, since another ingest has brought or replaced them."
        )
    say(
        "Forecasts and waits that were issued meanwhile stay on record. Run carecast update to issue new ones."
    )

"""carecast init, update, status and export"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from carecast.cli.console import cell, say, show_table
from carecast.cli.count import load_hospitals
from carecast.cli.opening import open_workspace
from carecast.cli.options import Engine, HospitalsFile, Master, Now, Timezone, WorkspaceDir
from carecast.cli.reading import with_read_options
from carecast.errors import CarecastError, joined, plural, some_of

if TYPE_CHECKING:
    from carecast.workspace import Updated
    from carecast.workspace.status import FeedStatus

app = typer.Typer()

DatabaseUrl = Annotated[
    str | None,
    typer.Option(metavar="URL", help="Keep the data in this empty PostgreSQL database, and not in SQLite."),
]

_NAMED = 5


@app.command()
@with_read_options(without=("date_order", "ignore_offset", "datum"))
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The workspace's folder.")],
    hospitals: HospitalsFile,
    timezone: Timezone,
    options: Any,
    holidays: Annotated[
        str | None, typer.Option(metavar="CODE", help="Public holidays, such as CA-QC.")
    ] = None,
    emergency_number: Annotated[
        str | None, typer.Option(metavar="N", help="The local emergency number. It is never guessed.")
    ] = None,
    roads: Annotated[Path | None, typer.Option(metavar="FILE.pbf", help="An OpenStreetMap extract.")] = None,
    transit: Annotated[
        Path | None, typer.Option(metavar="GTFS.zip", help="A public transport timetable.")
    ] = None,
    datum: Annotated[
        Literal["wgs84", "gcj02", "bd09"],
        typer.Option("--datum", "--hospitals-datum", help="The datum of the hospitals' coordinates."),
    ] = "wgs84",
    database: DatabaseUrl = None,
) -> None:
    """Make a workspace for a set of hospitals. For their own reports, board and beds, a table of names is enough.

    \b
    Example:
      carecast init quebec --hospitals hospitals.csv --timezone America/Toronto --holidays CA-QC --emergency-number 911
    """
    import msgspec

    from carecast.workspace import Workspace
    from carecast.workspace.raw_files import InboxSettings

    registry = load_hospitals(hospitals, own_options=True, unplaced=True, **msgspec.to_builtins(options))
    made = Workspace.create(
        folder,
        registry,
        timezone,
        holidays=holidays,
        emergency_number=emergency_number,
        roads=roads,
        transit=transit,
        database=database,
        settings=[InboxSettings()],
    )
    for note in made.notes:
        say(note)
    say(f"Made a workspace of {plural(len(registry), 'hospital')}. Its settings are in {made.settings_file}.")
    say(f"Next: carecast ingest pings|series|visits PATH -w {folder}")


@app.command()
def update(
    workspace: WorkspaceDir = Path(), now: Now = None, engine: Engine = "local", master: Master = None
) -> None:
    """Issue forecasts, and retrain the wait model when that is due. Run it every hour.

    It exits with 1 if a part failed.

    \b
    Example:
      carecast update -w quebec --now 2025-04-30T23:50
    """
    from carecast.parallel import give_way

    give_way()  # Before the imports, which start threads.
    from carecast.spark.engines import use_engine

    place = open_workspace(workspace)
    with use_engine(engine, master):
        show_update(place.update(now))


def show_update(updated: "Updated") -> None:
    for sentence in (*updated.summary, *updated.notes):
        say(sentence)
    if failures := updated.failures:
        more = [f"And {len(failures) - _NAMED:,} more."] * (len(failures) > _NAMED)
        raise CarecastError(joined([*failures[:_NAMED], *more, "The rest of the update was stored."], "\n"))


@app.command()
def status(
    workspace: WorkspaceDir = Path(),
    now: Now = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every hospital.")] = False,
) -> None:
    """Show what a workspace holds, and which hospitals have no recent data."""
    import msgspec

    place = open_workspace(workspace)
    found = place.status(now)
    if as_json:
        typer.echo(msgspec.json.format(msgspec.json.encode(found)))
        return
    say(f"{plural(len(found.hospitals), 'hospital')} in {place.region.timezone}, as of {cell(found.now)}.")
    if found.visits:
        say(f"The visit log holds {plural(found.visits, 'visit')}.")
    if found.features:
        say(f"These features are stored with visits: {', '.join(found.features)}.")
    if not found.feeds:
        say("No readings yet. Add some with carecast ingest.")
    else:
        say()
        header = ["Series", "Readings", "First", "Last", "Fresh", "Stale", "Frozen", "Forecast issued"]
        show_table(header, map(_feed_row, found.feeds))
        say()
    for feed in found.feeds:
        for ids, state in (
            (feed.stale, "no recent data"),
            (feed.frozen, "frozen on one value"),
            (feed.unconfirmed, "a jump that is not yet confirmed"),
            (feed.withdrawn, "withdrawn"),
            (feed.closed, "usually closed at this hour"),
        ):
            if ids:
                say(f"{feed.metric}, {state}: {some_of([found.hospitals[known] for known in ids], _NAMED)}.")
    for name, polled in found.polled.items():
        say(f"The feed {name} is {polled.state(found.now)}. {polled.problem or ''}".strip())
    if listener := found.listener:
        stored, refused = plural(listener.stored, "message"), sum(listener.refused.values())
        say(
            f"The HL7 listener is {listener.state(found.now)}. It has stored {stored}, and refused {refused:,}."
        )
    for note in (*found.notes, *found.warnings):
        say(note)


def _feed_row(feed: "FeedStatus") -> list[Any]:
    times = feed.first, feed.last, feed.forecast_issued
    first, last, issued = (time and f"{time:%Y-%m-%d %H:%M}" for time in times)
    return [feed.metric, feed.readings, first, last, *map(len, (feed.fresh, feed.stale, feed.frozen)), issued]


@app.command()
def export(
    table: Annotated[
        str,
        typer.Argument(
            help="hospitals, readings, series, visits, counts, forecasts, waits, beds, scores, performance "
            "or actual_waits."
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Where to: .csv, .parquet, .json or .xlsx.")
    ],
    workspace: WorkspaceDir = Path(),
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only what was counted or issued since.")
    ] = None,
) -> None:
    """Write one of the workspace's tables. Predictions are as they were issued, and visits' ids are hashed.

    \b
    Example:
      carecast export forecasts -w quebec --since 2025-04-30 -o forecasts.csv
    """
    from carecast.reports.tables import check_writable, write_table

    check_writable(output)
    rows = open_workspace(workspace).export(table, since, required=True)
    write_table(rows, output)
    say(f"Wrote {plural(rows.height, 'row')} to {output}.")

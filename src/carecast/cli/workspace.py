"""carecast init, update, status and export"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from carecast.cli.console import cell, plural, say, show_table
from carecast.cli.count import load_hospitals
from carecast.cli.options import Engine, HospitalsFile, Master, Now, Timezone, WorkspaceDir
from carecast.cli.reading import with_read_options
from carecast.errors import CarecastError, some_of

if TYPE_CHECKING:
    from carecast.pipeline.status import FeedStatus
    from carecast.pipeline.update import Updated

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
    """Make a workspace for a set of hospitals.

    \b
    Example:
      carecast init quebec --hospitals hospitals.csv --timezone America/Toronto --holidays CA-QC --emergency-number 911
    """
    import msgspec

    from carecast.pipeline.upkeep.create import create_workspace
    from carecast.settings import Region
    from carecast.store.workspace import SETTINGS_FILE

    registry = load_hospitals(hospitals, own_options=True, **msgspec.to_builtins(options))
    region = Region(timezone=timezone, holidays=holidays, emergency_number=emergency_number)
    for note in create_workspace(
        folder, registry, region, roads=roads, transit=transit, database_url=database
    ):
        say(note)
    say(
        f"Made a workspace of {plural(len(registry), 'hospital')}. Its settings are in {folder / SETTINGS_FILE}."
    )
    say(f"Next: carecast ingest pings|series|visits PATH -w {folder}")


@app.command()
def update(
    workspace: WorkspaceDir = Path(), now: Now = None, engine: Engine = "local", master: Master = None
) -> None:
    """Issue forecasts, and retrain the wait model when that is due. Run it every hour.

    \b
    Example:
      carecast update -w quebec --now 2025-04-30T23:50
    """
    from carecast.parallel import give_way

    give_way()  # Before the imports, which start threads.
    from carecast.pipeline import update as job
    from carecast.spark.engines import use_engine
    from carecast.store.workspace import Workspace
    from carecast.times import moment

    place = Workspace(workspace)
    with use_engine(engine, master):
        show_update(job.update(place, moment(now, place.zone)))


def show_update(updated: "Updated") -> None:
    if not (updated.forecasts.issued or updated.failures):
        say("There are no readings to forecast from. Ingest some, or pass --now to replay older ones.")
    for metric, hospitals in updated.forecasts.issued.items():
        say(f"Forecast {metric} for {plural(hospitals, 'hospital')}.")
        skipped = updated.forecasts.skipped.get(metric, {})
        for hospital_id, reason in list(skipped.items())[:_NAMED]:
            say(f"  None for {hospital_id}: {reason}.")
        if len(skipped) > _NAMED:
            say(f"  None for {len(skipped) - _NAMED:,} more.")
    for note in (*updated.waits.notes, *updated.notes):
        say(note)
    if updated.waits.hospitals:
        say(f"Predicted waits for {plural(updated.waits.hospitals, 'hospital')}.")
    if updated.phone_scales:
        say(f"Learned people per phone for {plural(len(updated.phone_scales), 'hospital')}.")
    if failures := updated.failures:
        more = [f"And {len(failures) - _NAMED:,} more."] * (len(failures) > _NAMED)
        raise CarecastError("\n".join([*failures[:_NAMED], *more, "The rest of the update was stored."]))


@app.command()
def status(
    workspace: WorkspaceDir = Path(),
    now: Now = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every hospital.")] = False,
) -> None:
    """Show what a workspace holds, and which hospitals have no recent data."""
    import msgspec

    from carecast.pipeline import status as job
    from carecast.store.workspace import Workspace
    from carecast.times import moment

    place = Workspace(workspace)
    found = job.status(place, moment(now, place.zone))
    if as_json:
        typer.echo(msgspec.json.format(msgspec.json.encode(found)))
        return
    say(f"{plural(len(found.hospitals), 'hospital')} in {place.region.timezone}, as of {cell(found.now)}.")
    if found.visits:
        say(f"The visit log holds {plural(found.visits, 'visit')}.")
    if not found.feeds:
        say("No readings yet. Add some with carecast ingest.")
    else:
        say()
        header = ["Series", "Readings", "First", "Last", "Fresh", "Stale", "Frozen", "Forecast issued"]
        show_table(header, map(_feed_row, found.feeds))
        say()
    for feed in found.feeds:
        for ids, state in ((feed.stale, "no recent data"), (feed.frozen, "frozen on one value")):
            if ids:
                say(f"{feed.metric}, {state}: {some_of([found.hospitals[known] for known in ids], _NAMED)}.")
    for note in found.notes:
        say(note)


def _feed_row(feed: "FeedStatus") -> list[Any]:
    times = feed.first, feed.last, feed.forecast_issued
    first, last, issued = (time and f"{time:%Y-%m-%d %H:%M}" for time in times)
    return [feed.metric, feed.readings, first, last, *map(len, (feed.fresh, feed.stale, feed.frozen)), issued]


@app.command()
def export(
    table: Annotated[
        Literal["counts", "series", "forecasts", "waits"], typer.Argument(help="What to export.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help=".csv, .parquet, .json or .xlsx")
    ],
    workspace: WorkspaceDir = Path(),
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only what was counted or issued since.")
    ] = None,
) -> None:
    """Write the counts from pings, the hourly series, or every forecast or wait as it was issued.

    \b
    Example:
      carecast export forecasts -w quebec --since 2025-04-30 -o forecasts.csv
    """
    from carecast.pipeline import export as job
    from carecast.reports.tables import check_writable, write_table
    from carecast.store.workspace import Workspace
    from carecast.times import moment

    check_writable(output)
    place = Workspace(workspace)
    rows = job.export(place, table, moment(since, place.zone) if since else None)
    write_table(rows, output)
    say(f"Wrote {plural(rows.height, 'row')} to {output}.")

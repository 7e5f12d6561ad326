"""carecast demo"""

import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from carecast.cli.console import plural, say
from carecast.cli.ingest import show_pings, show_visits
from carecast.cli.recommend import show_ranking
from carecast.cli.serve import HOST, PORT, serve_until_stopped
from carecast.cli.workspace import show_update
from carecast.errors import InputError

if TYPE_CHECKING:
    from carecast.store.workspace import Workspace

app = typer.Typer()

_BUSY_HOUR = 11
_EARLIER_UPDATES_H = (72, 54, 30, 6)
"""They give the console some forecasts whose outcome is known."""


@app.command()
def demo(
    folder: Annotated[
        Path,
        typer.Option(
            "--dir", metavar="DIR", help="Where to put the workspace. An earlier demo there is replaced."
        ),
    ] = Path("carecast-demo"),
    no_serve: Annotated[bool, typer.Option("--no-serve", help="Stop after the ranking.")] = False,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="N", help=f"By default {PORT}, or else a free one."),
    ] = None,
) -> None:
    """Simulate a city up to this minute, run everything on it, and serve it."""
    if no_serve:
        _build(folder)
        return
    from carecast.web.sockets import listen

    # Before the build, so that a port that is taken is known at once.
    with listen(HOST, PORT, 0) if port is None else listen(HOST, port) as listener:
        workspace, now = _build(folder)
        say(f"\nServing the simulated city, with its clock held at {now:%H:%M}:")
        serve_until_stopped(workspace, listener, now)


def busy_timezone(now: datetime) -> str:
    """Where it is late morning, so that the hospitals are full and the buses run whenever the demo is made."""
    return f"Etc/GMT{now.astimezone(UTC).hour - _BUSY_HOUR:+d}"  # These zones count hours to the west.


def _build(folder: Path) -> tuple["Workspace", datetime]:
    from carecast.pipeline import ingest
    from carecast.pipeline.answers.snapshots import load_snapshot
    from carecast.pipeline.update import update
    from carecast.pipeline.upkeep.create import create_workspace
    from carecast.recommend.answers import Request
    from carecast.recommend.ranking import rank
    from carecast.settings import Region, zone
    from carecast.simulate.city import Scenario
    from carecast.simulate.files import NOTICE_FILE, write_city
    from carecast.simulate.town import CENTRE
    from carecast.store.workspace import PARTS, Workspace
    from carecast.tabular.options import ReadOptions
    from carecast.times import moment

    inputs = folder / "simulated"
    if (inputs / NOTICE_FILE).exists():
        for part in PARTS:
            shutil.rmtree(folder / part) if (folder / part).is_dir() else (folder / part).unlink(
                missing_ok=True
            )
    elif any((folder / part).exists() for part in PARTS):
        raise InputError("This is a workspace, and not the demo's. Choose another --dir.", source=folder)

    now = moment(None, zone("UTC")).replace(second=0, microsecond=0)
    timezone = busy_timezone(now)
    now = now.astimezone(zone(timezone))
    scenario = Scenario(days=14, phone_share=0.4)
    say(f"Everything below is simulated, in a city where it is now {now:%H:%M} (UTC{now:%z}).\n")
    made = write_city(inputs, now, scenario)
    say(
        f"Simulated {plural(scenario.days, 'day')} at {plural(len(made.hospitals), 'hospital')}, in {inputs}."
    )
    region = Region(timezone=timezone, simulated=True)
    create_workspace(folder, made.hospitals, region, roads=made.roads, transit=made.transit, now=now)

    workspace = Workspace(folder)
    show_pings(ingest.pings(workspace, inputs / "pings.parquet", ReadOptions(), now))
    show_visits(*ingest.visits(workspace, inputs / "visits.csv", ReadOptions())[0])
    for hours in _EARLIER_UPDATES_H:
        update(workspace, now.astimezone(UTC) - timedelta(hours=hours))
    show_update(update(workspace, now))

    lat, lon = CENTRE[0] + 0.008, CENTRE[1] + 0.012
    say(f"\nWhere to go by car from {lat:.3f},{lon:.3f}, at {now:%H:%M} in the simulated city:\n")
    show_ranking(rank(load_snapshot(workspace, now), Request(lat=lat, lon=lon, mode="car", limit=5)))
    say(f"\nTry:\n  carecast recommend -w {folder} --from {lat:.3f},{lon:.3f} --mode transit --need children")
    say(f"  carecast route -w {folder} --from {lat:.3f},{lon:.3f} --to {made.hospitals.ids[0]}")
    say(f"  carecast status -w {folder}")
    return workspace, now

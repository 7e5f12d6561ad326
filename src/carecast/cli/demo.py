"""carecast demo"""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from carecast.cli.beds import show_beds
from carecast.cli.board import show_boards
from carecast.cli.console import say
from carecast.cli.ingest import show_pings, show_visits
from carecast.cli.performance import show_review
from carecast.cli.recommend import show_ranking
from carecast.cli.serve import HOST, PORT, serve_until_stopped
from carecast.cli.simulate import send_visits
from carecast.cli.workspace import show_update
from carecast.errors import InputError, plural

if TYPE_CHECKING:
    import polars as pl

    from carecast.workspace import Workspace

app = typer.Typer()

_BUSY_HOUR = 11
_SENT_LIVE = timedelta(hours=1)
_EARLIER_UPDATES_H = (54, 6)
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


def _add_visits(workspace: "Workspace", visits: "pl.DataFrame", now: datetime) -> None:
    """As a hospital would: its history as an export, and the latest patients as messages."""
    from carecast.service.listener import listening
    from carecast.web.sockets import listen

    lately = visits["arrived_at"] >= now - _SENT_LIVE
    show_visits(*workspace.ingest("visits", visits.filter(~lately), warn=False))
    with listen(HOST, 0) as port, listening(workspace, port):
        send_visits(visits.filter(lately), port.getsockname())
    workspace.fold_messages()


def _build(folder: Path) -> tuple["Workspace", datetime]:
    from carecast.recommend.answers import Request
    from carecast.reports.performance import write_performance_report
    from carecast.service.senders import MllpSettings
    from carecast.settings import zone
    from carecast.simulate.city import Scenario
    from carecast.simulate.files import NOTICE_FILE, write_city
    from carecast.simulate.messages import COLUMNS
    from carecast.simulate.town import CENTRE
    from carecast.times import moment
    from carecast.workspace import Workspace

    inputs = folder / "simulated"
    if (inputs / NOTICE_FILE).exists():
        Workspace.remove(folder)
    elif Workspace.exists(folder):
        raise InputError("This is a workspace, and not the demo's. Choose another --dir.", source=folder)

    now = moment(None, zone("UTC")).replace(second=0, microsecond=0)
    timezone = busy_timezone(now)
    now = now.astimezone(zone(timezone))
    scenario = Scenario(days=14, phone_share=0.4, ping_gap_min=24, bed_delay_h=3, consultation_min=30)
    say(f"Everything below is simulated, in a city where it is now {now:%H:%M} (UTC{now:%z}).\n")
    made = write_city(inputs, now, scenario)
    say(
        f"Simulated {plural(scenario.days, 'day')} at {plural(len(made.hospitals), 'hospital')}, in {inputs}."
    )
    workspace = Workspace.create(
        folder,
        made.hospitals,
        timezone,
        simulated=True,
        settings=[MllpSettings(columns=COLUMNS)],
        roads=made.roads,
        transit=made.transit,
        now=now,
    )
    show_pings(*workspace.ingest("pings", inputs / "pings.parquet", now=now, warn=False))
    _add_visits(workspace, made.city.visits, now)
    for hours in _EARLIER_UPDATES_H:
        workspace.update(now.astimezone(UTC) - timedelta(hours=hours))
    show_update(workspace.update(now))

    say("\nWho is here now, from the visit log:\n")
    show_boards(workspace.boards(now=now, predict=False), now, simulated=True)

    say("\nHow many beds the next four hours will need:\n")
    show_beds(workspace.beds(now=now, hours=[4]), None)

    week = workspace.measures(now=now)
    say("\nHow last week went:\n")
    show_review(review := week.review(), week.table(), simulated=True)
    write_performance_report(inputs / "performance.html", review, timezone, simulated=True)
    say(f"The full report is in {inputs / 'performance.html'}, and under Performance in the console.")

    lat, lon = CENTRE[0] + 0.008, CENTRE[1] + 0.012
    say(f"\nWhere to go by car from {lat:.3f},{lon:.3f}, at {now:%H:%M} in the simulated city:\n")
    show_ranking(workspace.answer(Request(lat=lat, lon=lon, mode="car", limit=5), now))
    say(f"\nTry:\n  carecast recommend -w {folder} --from {lat:.3f},{lon:.3f} --mode transit --need children")
    say(f"  carecast route -w {folder} --from {lat:.3f},{lon:.3f} --to {made.hospitals.ids[0]}")
    say(f"  carecast board -w {folder} --hospital {made.hospitals.ids[0]} --now {now:%Y-%m-%dT%H:%M}")
    say(f"  carecast status -w {folder}")
    return workspace, now

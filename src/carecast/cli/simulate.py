"""carecast simulate"""

from pathlib import Path
from typing import Annotated

import typer

from carecast.cli.console import say
from carecast.cli.count import load_hospitals
from carecast.errors import plural

app = typer.Typer()


@app.command()
def simulate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write the city.")],
    hospitals: Annotated[
        str | None, typer.Option(metavar="FILE", help="Real campuses to use. By default, eight are made up.")
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="[default: UTC with --hospitals, else Europe/Paris]")
    ] = None,
    days: Annotated[int, typer.Option(help="How many days.")] = 14,
    end: Annotated[str, typer.Option(metavar="TIME", help="When the records end.")] = "2025-03-17",
    ping_gap_min: Annotated[
        float, typer.Option(help="Minutes between the median phone's bursts of pings.")
    ] = 12,
    phone_share: Annotated[float, typer.Option(help="The share of people whose phone is in the feed.")] = 0.7,
    seed: Annotated[int, typer.Option(help="The same seed gives the same city.")] = 0,
) -> None:
    """Write a simulated city's pings, visit log and series, and the truth behind them.

    \b
    Examples:
      carecast simulate city
      carecast simulate city --hospitals campuses.geojson --timezone Asia/Manila --ping-gap-min 30
    """
    from carecast.settings import zone
    from carecast.simulate.city import Scenario
    from carecast.simulate.files import NOTICE_FILE, write_city
    from carecast.simulate.town import TIMEZONE
    from carecast.times import moment

    scenario = Scenario.parse(
        {"days": days, "ping_gap_min": ping_gap_min, "phone_share": phone_share, "seed": seed}
    )
    registry = load_hospitals(hospitals, timezone=timezone) if hospitals else None
    timezone = timezone or ("UTC" if hospitals else TIMEZONE)
    made = write_city(folder, moment(end, zone(timezone)), scenario, registry)
    say(
        f"Simulated {plural(days, 'day')} at {plural(len(made.hospitals), 'hospital')}: "
        f"{plural(made.city.pings.height, 'ping')} and {plural(made.city.visits.height, 'visit')}."
    )
    say(f"{folder / NOTICE_FILE} lists the files. Try:")
    say(
        f"  carecast count {folder / 'pings.parquet'} --hospitals {folder / 'hospitals.geojson'} --timezone {timezone}"
    )

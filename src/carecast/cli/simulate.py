"""carecast simulate"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from carecast.cli.console import say
from carecast.cli.count import load_hospitals
from carecast.errors import CarecastError, Private, plural

if TYPE_CHECKING:
    import polars as pl

app = typer.Typer()


def send_visits(visits: "pl.DataFrame", listener: tuple[str, int]) -> None:
    from carecast.simulate.messages import as_messages
    from carecast.simulate.sending import send

    refused = send(as_messages(visits), listener)
    say(f"Sent {plural(refused.total(), 'HL7 message')} over MLLP: {refused.pop(None, 0):,} were accepted.")
    if refused:
        reasons = "; ".join(f"{count:,} for {reason}" for reason, count in refused.most_common(3))
        raise CarecastError("The listener refused the others: ", Private(reasons), ".")


@app.command()
def simulate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write the city.")],
    hospitals: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Real campuses, sized by their doctors where given. By default, eight are made up.",
        ),
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="[default: UTC with --hospitals, else Europe/Paris]")
    ] = None,
    days: Annotated[int, typer.Option(help="How many days.")] = 14,
    end: Annotated[str, typer.Option(metavar="TIME", help='When the records end, or "now".')] = "2025-03-17",
    ping_gap_min: Annotated[
        float, typer.Option(help="Minutes between the median phone's bursts of pings.")
    ] = 12,
    phone_share: Annotated[float, typer.Option(help="The share of people whose phone is in the feed.")] = 0.7,
    seed: Annotated[int, typer.Option(help="The same seed gives the same city.")] = 0,
    hl7: Annotated[bool, typer.Option("--hl7", help="Also write the visits as HL7 v2 messages.")] = False,
    send: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help="Send those messages to an MLLP listener, each once its time has come."
        ),
    ] = None,
) -> None:
    """Write a simulated city's pings, visit log and series, and the truth behind them.

    \b
    Examples:
      carecast simulate city
      carecast simulate city --days 1 --end now --send localhost:2575
      carecast simulate city --hospitals campuses.geojson --timezone Asia/Manila --ping-gap-min 30
    """
    from carecast.settings import zone
    from carecast.simulate.city import Scenario
    from carecast.simulate.files import NOTICE_FILE, write_city
    from carecast.simulate.sending import address_of
    from carecast.simulate.town import TIMEZONE
    from carecast.times import moment

    scenario = Scenario.parse(
        {"days": days, "ping_gap_min": ping_gap_min, "phone_share": phone_share, "seed": seed}
    )
    listener = address_of(send) if send else None
    registry = load_hospitals(hospitals, timezone=timezone) if hospitals else None
    timezone = timezone or ("UTC" if hospitals else TIMEZONE)
    until = (
        moment(None, zone(timezone)).replace(second=0, microsecond=0)
        if end == "now"
        else moment(end, zone(timezone))
    )
    made = write_city(folder, until, scenario, registry, hl7=hl7)
    say(
        f"Simulated {plural(days, 'day')} at {plural(len(made.hospitals), 'hospital')}: "
        f"{plural(made.city.pings.height, 'ping')} and {plural(made.city.visits.height, 'visit')}."
    )
    if listener:
        send_visits(made.city.visits, listener)
        return
    say(f"{folder / NOTICE_FILE} lists the files. Try:")
    say(
        f"  carecast count {folder / 'pings.parquet'} --hospitals {folder / 'hospitals.geojson'} --timezone {timezone}"
    )

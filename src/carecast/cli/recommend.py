"""carecast recommend"""

import json
import shutil
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from carecast.cli.console import say
from carecast.cli.opening import open_workspace
from carecast.cli.options import Now, WorkspaceDir
from carecast.errors import CarecastError, InputError
from carecast.positions import typed_position

if TYPE_CHECKING:
    from carecast.recommend.answers import Answer, Entry

app = typer.Typer()

_SHOWN_APART = ("seen_in", "seen_in_range", "posted_wait", "no_route", "data_none", "quietest_now")
"""Reasons that an entry's first or last line gives."""


@app.command()
def recommend(
    origin: Annotated[
        str,
        typer.Option(
            "--from",
            metavar="LAT,LON",
            help="Where the patient is. It is never stored, or repeated in a message.",
        ),
    ],
    workspace: WorkspaceDir = Path(),
    mode: Annotated[Literal["car", "walk", "bike", "transit"], typer.Option(help="How they travel.")] = "car",
    need: Annotated[
        str | None,
        typer.Option(
            metavar="SERVICE|emergency",
            help="A service, such as children. General emergency departments always compete. By default "
            "general care, which leaves out specialist and children's hospitals.",
        ),
    ] = None,
    emergency: Annotated[
        bool, typer.Option("--emergency", help="As --need emergency, but it can go with another --need.")
    ] = False,
    with_emergency: Annotated[
        bool, typer.Option("--with-emergency", help="Only hospitals with an emergency department.")
    ] = False,
    min_level: Annotated[float | None, typer.Option(help="Only hospitals of this level or higher.")] = None,
    prefer: Annotated[
        Literal["balanced", "near", "quiet", "level"], typer.Option(help="What matters most.")
    ] = "balanced",
    limit: Annotated[int, typer.Option(min=1, help="How many hospitals to list.")] = 10,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a JSON list. Guidance and notes go to standard error.")
    ] = False,
    now: Now = None,
) -> None:
    """Rank hospitals by how soon a patient would be seen, each with its reason.

    \b
    Examples:
      carecast recommend -w quebec --from 45.5089,-73.5617
      carecast recommend -w quebec --from 45.5089,-73.5617 --need children --mode transit --json
      carecast recommend -w quebec --from 45.5089,-73.5617 --need emergency
    """
    from carecast.recommend import wording
    from carecast.recommend.answers import Request
    from carecast.recommend.safety import is_emergency, opening

    place, urgent = open_workspace(workspace), is_emergency(need, emergency)
    try:
        lat, lon = parse_position(origin)
        request = Request(
            lat=lat,
            lon=lon,
            mode=mode,
            need=need,
            emergency=emergency,
            with_emergency=with_emergency,
            min_level=min_level,
            prefer=prefer,
            limit=limit,
        )
        answer = place.answer(request, now)
        if not answer.in_region:
            raise InputError(wording.sentences(answer.notes))
    except CarecastError as error:
        guidance = opening(place.region, urgent)
        raise CarecastError(error.message, " ", wording.sentences(guidance)) from None
    if as_json:
        for remark in (*answer.guidance, *answer.notes):
            say(wording.sentence(remark), err=True)
        typer.echo(json.dumps([wording.as_json(entry) for entry in answer.hospitals], indent=2))
    else:
        show_ranking(answer)


def parse_position(text: str) -> tuple[float, float]:
    found = typed_position(text)
    if found is None:
        raise InputError("Write --from as LAT,LON in decimal degrees, such as 45.5089,-73.5617.")
    return found


def show_ranking(answer: "Answer") -> None:
    """Print the emergency guidance, then each hospital with its reasons, then the notes."""
    from carecast.recommend.wording import sentence, sentences

    width = min(shutil.get_terminal_size((110, 24)).columns, 110)
    for remark in answer.guidance:
        say(sentence(remark))
    for entry in answer.hospitals:
        reasons = [remark for remark in entry.reasons if remark.kind not in _SHOWN_APART]
        say(f"\n{entry.rank:>2}. {entry.name}")
        lines = (_headline(entry, answer.emergency), sentences(reasons), _details(entry))
        for line in filter(None, lines):
            say(textwrap.fill(line, width, initial_indent="    ", subsequent_indent="    "))
    if answer.notes:
        say()
    for note in answer.notes:
        say(sentence(note))


def _headline(entry: "Entry", emergency: bool) -> str:
    from carecast.recommend.entries import has_long_guess
    from carecast.recommend.wording import bounds_text, duration, sentence, wait_after_trip_min

    if entry.travel_min is None:
        trip = f"No known route ({entry.distance_km:.1f} km)"
    elif has_long_guess(entry):
        trip = f"{entry.distance_km:.0f} km away in a straight line"
    elif entry.travel_basis == "straight_line":
        trip = f"about {duration(entry.travel_min)} away ({entry.distance_km:.1f} km in a straight line)"
    else:
        trip = f"{duration(entry.travel_min)} away ({entry.distance_km:.1f} km)"
    if entry.wait_low_min is not None:
        return f"{trip.capitalize()}, then a posted wait of {bounds_text(entry.wait_low_min, entry.wait_high_min)}"
    if entry.seen_min is not None and entry.travel_min is not None:
        wait_min = wait_after_trip_min(entry.seen_min, entry.travel_min)
        wait = f"a wait of {duration(wait_min)}" if wait_min > 0 else "little or no wait"
        return f"{sentence(entry.reasons[0]).rstrip('.')}: {trip}, then {wait}"
    if any(remark.kind == "maybe_shut" for remark in entry.reasons):
        trip += ", may be closed"
    elif entry.crowding_word is not None:
        trip += f", {entry.crowding_word.replace('_', ' ')}"
    elif entry.as_of is None and not emergency:
        trip += ", no recent data"
    return trip.capitalize()


def _details(entry: "Entry") -> str:
    details = (
        entry.level is not None and f"level {entry.level:g}",
        entry.as_of and f"as of {entry.as_of:%a %H:%M}",
        any(remark.kind == "quietest_now" for remark in entry.reasons) and "best time to go: now",
        entry.phone,
        entry.address,
    )
    return " | ".join(detail for detail in details if detail)

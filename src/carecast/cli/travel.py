"""carecast route, and carecast travel"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from carecast.cli.console import say, show_table, warn
from carecast.cli.opening import open_workspace
from carecast.cli.options import Now, WorkspaceDir
from carecast.cli.recommend import parse_position
from carecast.errors import InputError, Private

if TYPE_CHECKING:
    from carecast.hospitals import Hospitals
    from carecast.travel import Route

app = typer.Typer()
travel = typer.Typer(
    help="Load a workspace's road map and timetable, and search the map.", no_args_is_help=True
)
app.add_typer(travel, name="travel")

_BY = {"car": "by car", "walk": "on foot", "bike": "by bike", "transit": "by public transport"}


@travel.command()
def roads(
    extract: Annotated[Path, typer.Argument(metavar="FILE.pbf", help="An OpenStreetMap extract.")],
    workspace: WorkspaceDir = Path(),
) -> None:
    """Add or replace the road map, and compute the routes to every hospital.

    \b
    Example:
      carecast travel roads gran-canaria.osm.pbf -w las-palmas
    """

    say("\n".join(open_workspace(workspace).add_roads(extract)))


@travel.command()
def timetable(
    feed: Annotated[Path, typer.Argument(metavar="GTFS.zip", help="A GTFS feed: a zip file or a folder.")],
    workspace: WorkspaceDir = Path(),
    now: Now = None,
) -> None:
    """Add or replace the public transport timetable.

    \b
    Example:
      carecast travel timetable gtfs.zip -w las-palmas
    """

    say("\n".join(open_workspace(workspace).add_transit(feed, now)))


@travel.command()
def find(
    name: Annotated[str, typer.Argument(help="A town, a street, a landmark or an address.")],
    workspace: WorkspaceDir = Path(),
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many to list.")] = 10,
) -> None:
    """Look up a town, a street or an address, to get a position for --from.

    \b
    Example:
      carecast travel find "leon y castillo" -w las-palmas
    """

    planner = open_workspace(workspace).travel
    if places := planner.find(name, limit):
        rows = (
            (place.name, place.kind.replace("_", " "), f"{place.lat:.5f},{place.lon:.5f}") for place in places
        )
        show_table(("Name", "Kind", "Position"), rows)
        if any(place.kind == "town" for place in places):
            say("Towns are from GeoNames (CC BY 4.0).")
    else:
        hint = "" if planner.street_map else " To find streets, load a road map with: carecast travel roads"
        say(f"No place has that name.{hint}")


@app.command()
def route(
    origin: Annotated[str, typer.Option("--from", metavar="LAT,LON", help="Where the trip starts.")],
    hospital: Annotated[str, typer.Option("--to", metavar="HOSPITAL", help="Its id, or part of its name.")],
    workspace: WorkspaceDir = Path(),
    mode: Annotated[Literal["car", "walk", "bike", "transit"], typer.Option(help="How to travel.")] = "car",
    as_json: Annotated[
        bool, typer.Option("--json", help="Print its line, steps, legs and notes as JSON.")
    ] = False,
    as_geojson: Annotated[
        bool, typer.Option("--geojson", help="Print GeoJSON: a feature for the route, or for each leg.")
    ] = False,
    now: Now = None,
) -> None:
    """Give directions to one hospital.

    \b
    Examples:
      carecast route -w las-palmas --from 28.1247,-15.4344 --to insular
      carecast route -w las-palmas --from 28.1247,-15.4344 --to insular --mode transit --now 2024-05-07T09:00
      carecast route -w las-palmas --from 28.1247,-15.4344 --to insular --mode walk --geojson > walk.geojson
    """
    from carecast.times import moment
    from carecast.travel import exports

    if as_json and as_geojson:
        raise InputError("Choose one of --json and --geojson.")
    place = open_workspace(workspace)
    planner = place.travel
    if place.region.simulated:
        warn("This workspace is simulated, and so is its route. Do not follow it.")
    position = _position(planner.hospitals, hospital)
    found = planner.route(*parse_position(origin), position, mode, moment(now, place.zone))
    if found.basis == "no_route":
        raise InputError(" ".join(note.text for note in found.notes))
    if as_json or as_geojson:
        typer.echo(json.dumps(exports.as_json(found) if as_json else exports.as_geojson(found)))
    else:
        _show(found, planner.hospitals[position].name)


def _position(hospitals: "Hospitals", wanted: str) -> int:
    from carecast.matching import Matcher, MatchQuality

    if wanted in hospitals.ids:
        return hospitals.ids.index(wanted)
    fits = Matcher(hospital.name for hospital in hospitals).fits(wanted)
    matches = [row for row, fit in fits.items() if fit == MatchQuality.WHOLE_NAME] or list(fits)
    if len(matches) == 1:
        return matches[0]
    listed = "; ".join(
        f"{hospitals.ids[row]} ({hospitals[row].name})" for row in (matches or range(len(hospitals)))[:8]
    )
    problem = "Several hospitals match" if matches else "No hospital matches"
    raise InputError(problem, Private(f' "{wanted}"'), ". Give an id", Private(f", such as: {listed}"), ".")


def _show(found: "Route", name: str) -> None:
    from carecast.recommend.wording import duration

    took = duration(found.travel_min or 0)
    estimate = found.basis == "straight_line"
    by = _BY["walk" if found.mode == "transit" and found.basis != "transit" else found.mode]
    length = f"{found.distance_km:.1f} km{' in a straight line' * estimate}"
    say(f"{name}: {'about ' * estimate}{took} {by}, {length}, arriving {found.arrive:%a %H:%M}.")
    for leg in found.legs:
        say(f"  {leg.text}")
        for step in leg.steps[:-1]:
            say(f"      {step.text}")
    for number, step in enumerate(() if found.legs else found.steps, start=1):
        say(f"{number:>4}. {step.text}")
    for note in found.notes:
        say(note.text)

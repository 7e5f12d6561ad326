"""Notes, steps and legs, which are data, and the `Language` through which each becomes a sentence."""

from datetime import datetime
from typing import Any, Literal

import msgspec

NoteKind = Literal[
    "no_roads",
    "off_network",
    "outside_region",
    "swapped",
    "cut_off",
    "hospital_off_network",
    "not_connected",
    "no_timetable",
    "timetable_expired",
    "timetable_not_started",
    "no_service",
    "walks_estimated",
    "ferry",
    "unmapped_start",
    "unmapped_end",
]
Turn = Literal[
    "depart",
    "continue",
    "keep_left",
    "keep_right",
    "slight_left",
    "left",
    "sharp_left",
    "slight_right",
    "right",
    "sharp_right",
    "u_turn",
    "roundabout",
    "ferry",
    "arrive",
]


class Note(msgspec.Struct, frozen=True):
    """Something that the traveller should be told. It never holds their position."""

    kind: NoteKind
    values: dict[str, str | int] = {}

    @property
    def text(self) -> str:
        return note_text(self)


class Step(msgspec.Struct, frozen=True):
    """A turn, and the stretch that follows it."""

    turn: Turn
    street: str | None
    distance_m: float
    lat: float
    lon: float
    heading: str | None = None
    """On departing: "north", "northeast" and so on."""
    exit: int | None = None
    """At a roundabout."""

    @property
    def text(self) -> str:
        return step_text(self)


class Leg(msgspec.Struct, frozen=True, kw_only=True):
    """One walk or one ride of a public transport trip."""

    kind: Literal["walk", "ride"]
    depart: datetime
    arrive: datetime
    origin: str | None
    """A stop's name, or None for where the traveller starts."""
    destination: str
    distance_m: float
    line: list[tuple[float, float]]
    """(longitude, latitude) pairs, as in GeoJSON."""
    steps: tuple[Step, ...] = ()
    estimated: bool = False
    """True for a walk that follows no mapped street."""
    vehicle: str | None = None
    """One of "bus", "tram", "metro", "train", "ferry", "cable car" or "service"."""
    service: str | None = None
    """The line's public name or number."""
    headsign: str | None = None
    stops: int = 0
    """How many stops are ridden."""
    every_min: int | None = None
    """Set where the line keeps an interval and no timetable, so that its times are approximate."""

    @property
    def text(self) -> str:
        return f"{leg_hours(self)}: {leg_action(self)}"


class Language:
    """English. Another language translates each message before filling it in."""

    def say(self, message: str, /, **values: Any) -> str:
        return message.format_map(values)

    def say_counted(self, one: str, several: str, count: int, /) -> str:
        return (one if count == 1 else several).format(count=count)


ENGLISH = Language()

_NOTES = {
    "no_roads": "Travel times are straight-line estimates, because no road map is loaded.",
    "off_network": "This position is more than {limit_m} m from any mapped street, so travel times are "
    "straight-line estimates.",
    "outside_region": "This position is outside the region served: the nearest hospital listed is "
    "{distance_km} km away. Check the position, or use a local service.",
    "swapped": "Latitude and longitude seem to be swapped. Give the latitude first.",
    "cut_off": "The road map shows no way from here to any hospital, so travel times are straight-line "
    "estimates. There may be no road.",
    "hospital_off_network": "Where the road map does not reach a hospital, its time is a cautious "
    "straight-line estimate. There may be no road.",
    "not_connected": "Where the road map shows no way from here to a hospital, it has no travel time.",
    "no_timetable": "No public transport timetable is loaded, so these are walking times.",
    "timetable_expired": "The public transport timetable expired on {day} and is not used, so these are "
    "walking times.",
    "timetable_not_started": "The public transport timetable starts on {day} and is not used yet, so these "
    "are walking times.",
    "no_service": "No public transport is quicker than walking from here at this time.",
    "walks_estimated": "Walks that follow no mapped street are straight-line estimates.",
    "ferry": "This route takes a ferry, whose sailings are not known. Check them before you leave.",
    "unmapped_start": "The first {distance_m} m follow no mapped street.",
    "unmapped_end": "The last {distance_m} m follow no mapped street.",
}
_TURNS = {
    "continue": "Continue",
    "keep_left": "Keep left",
    "keep_right": "Keep right",
    "slight_left": "Bear left",
    "left": "Turn left",
    "sharp_left": "Turn sharp left",
    "slight_right": "Bear right",
    "right": "Turn right",
    "sharp_right": "Turn sharp right",
    "u_turn": "Make a U-turn",
    "roundabout": "At the roundabout, take exit {exit}",
    "ferry": "Take the ferry",
}
_HEADINGS = {
    "north": "Head north",
    "northeast": "Head northeast",
    "east": "Head east",
    "southeast": "Head southeast",
    "south": "Head south",
    "southwest": "Head southwest",
    "west": "Head west",
    "northwest": "Head northwest",
}
_VEHICLES = {
    "bus": "Take bus {service}",
    "tram": "Take tram {service}",
    "metro": "Take metro {service}",
    "train": "Take train {service}",
    "ferry": "Take ferry {service}",
    "cable car": "Take cable car {service}",
    "service": "Take service {service}",
}


def note_text(note: Note, language: Language = ENGLISH) -> str:
    return language.say(_NOTES[note.kind], **note.values)


def step_text(step: Step, language: Language = ENGLISH) -> str:
    say, street = language.say, step.street
    if step.turn == "arrive":
        return say("Arrive at {place}.", place=street) if street else say("Arrive.")
    action = say(_HEADINGS[step.heading] if step.heading else _TURNS[step.turn], exit=step.exit)
    if street and step.turn == "depart":
        action = say("{action} on {street}", action=action, street=street)
    elif street and step.turn == "ferry":
        action = say("Take the ferry {name}", name=street)
    elif street:
        action = say("{action} onto {street}", action=action, street=street)
    return say("{action} ({distance}).", action=action, distance=distance_text(step.distance_m, language))


def leg_hours(leg: Leg, language: Language = ENGLISH) -> str:
    return language.say("{start:%H:%M} to {end:%H:%M}", start=leg.depart, end=leg.arrive)


def leg_action(leg: Leg, language: Language = ENGLISH) -> str:
    say = language.say
    if leg.kind == "walk":
        distance = distance_text(leg.distance_m, language)
        if leg.estimated:
            distance = say("{distance}, estimated", distance=distance)
        return say("Walk to {place} ({distance}).", place=leg.destination, distance=distance)
    ride = say(_VEHICLES[leg.vehicle or "service"], service=leg.service or "").strip()
    if leg.headsign:
        ride = say("{ride} towards {place}", ride=ride, place=leg.headsign)
    stops = language.say_counted("{count} stop", "{count} stops", leg.stops)
    if leg.every_min:
        stops = say("{stops}; runs about every {minutes} min", stops=stops, minutes=leg.every_min)
    return say(
        "{ride} from {start} to {end} ({stops}).",
        ride=ride,
        start=leg.origin,
        end=leg.destination,
        stops=stops,
    )


def distance_text(metres: float, language: Language = ENGLISH) -> str:
    if metres < 995:
        return language.say("{metres:.0f} m", metres=max(10, round(metres, -1)))
    return language.say("{km:.1f} km", km=metres / 1000)

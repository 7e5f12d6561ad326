"""The English for notes and directions. Another language needs only these three functions."""

from carecast.recommend.travel.answers import Leg, Note, Step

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
}


def note_text(note: Note) -> str:
    return _NOTES[note.kind].format_map(note.values)


def step_text(step: Step) -> str:
    onto = f" onto {step.street}" if step.street else ""
    match step.turn:
        case "arrive":
            return f"Arrive at {step.street}." if step.street else "Arrive."
        case "depart":
            action = f"Head {step.heading}" + (f" on {step.street}" if step.street else "")
        case "roundabout":
            action = f"At the roundabout, take exit {step.exit}{onto}"
        case "ferry":
            action = "Take the ferry" + (f" {step.street}" if step.street else "")
        case turn:
            action = _TURNS[turn] + onto
    return f"{action} ({distance_text(step.distance_m)})."


def leg_text(leg: Leg) -> str:
    hours = f"{leg.depart:%H:%M} to {leg.arrive:%H:%M}"
    if leg.kind == "walk":
        estimated = ", estimated" if leg.estimated else ""
        return f"{hours}: Walk to {leg.destination} ({distance_text(leg.distance_m)}{estimated})."
    ride = " ".join(filter(None, [leg.vehicle, leg.service, leg.headsign and f"towards {leg.headsign}"]))
    stops = f"{leg.stops} stop{'' if leg.stops == 1 else 's'}"
    every = f"; runs about every {leg.every_min} min" if leg.every_min else ""
    return f"{hours}: Take {ride} from {leg.origin} to {leg.destination} ({stops}{every})."


def distance_text(metres: float) -> str:
    return f"{max(10, round(metres, -1)):.0f} m" if metres < 995 else f"{metres / 1000:.1f} km"

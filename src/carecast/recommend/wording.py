"""The English for reasons, guidance and notes. Given another `Language`, each function speaks that."""

from collections.abc import Iterable
from datetime import tzinfo
from functools import lru_cache
from typing import Any

import msgspec

from carecast.recommend.answers import Entry, Remark
from carecast.travel import Note
from carecast.travel.wording import ENGLISH, Language, note_text

WORDS = {"quiet": "Quiet", "moderate": "Moderate", "busy": "Busy", "very_busy": "Very busy"}
SHARES = {
    "crowding_capacity": "{percent}% of its capacity",
    "crowding_doctors": "{percent}% of the region's average crowd for each doctor",
    "crowding_area": "{percent}% of the region's average crowd for its area",
    "crowding_own_history": "{percent}% of its own usual crowd",
    "crowding_short_history": "{percent}% of its own usual crowd, from only {hours} hours of history",
}

PATIENTS = {
    "children": "children",
    "psychiatry": "mental-health patients",
    "cardiology": "heart patients",
    "maternity": "maternity and gynaecology patients",
    "oncology": "cancer patients",
    "ophthalmology": "eye patients",
    "orthopaedics": "bone and joint patients",
    "dentistry": "dental patients",
    "dermatology": "skin patients",
    "rehabilitation": "rehabilitation patients",
    "geriatrics": "older people",
    "pulmonology": "lung patients",
}
"""Whom a specialist takes."""
AWAY = {
    "timed": "{distance_km:.1f} km and about {travel_min} away",
    "long_guess": "{distance_km:.0f} km away in a straight line",
    "no_route": "{distance_km:.1f} km away with no known route",
}
SENTENCES = {
    "call_now": "Call {number} now, before you set out. Do not drive yourself.",
    "call_now_local": "Call your local emergency number now, before you set out. Do not drive yourself.",
    "call_if_emergency": "In an emergency, call {number}.",
    "call_if_emergency_local": "In an emergency, call your local emergency number.",
    "danger_signs": "Call at once for chest pain, trouble breathing, signs of a stroke (a drooping face, a weak "
    "arm, slurred speech), heavy bleeding, or a child who is limp or hard to wake.",
    "danger_of_harm": "Call at once, too, if someone may harm themselves or others, or has taken an overdose.",
    "nearest_emergency": "Nearest emergency department: {name}, {away}.",
    "nearest_specialist_emergency": "Nearest emergency department: {name}, {away}. It is for {takes}.",
    "nearest_general_emergency": "By its name, that may be a health centre or a specialist hospital. "
    "The nearest general one is {name}, {away}.",
    "nearest_sure_emergency": "The nearest that is sure to be open is {name}, {away}.",
    "nearer_specialist": "{name} is nearer, {away}. Its emergency department is for {takes}.",
    "nearer_may_be_closed": "{name} is nearer, {away}, but is usually empty at that hour and may be closed.",
    "nearer_no_route": "{name} may be nearer: it is {away}.",
    "nearer_unconfirmed": "{name} is nearer, {away}, but is not known to have an emergency department.",
    "emergency_unconfirmed": "No open hospital here is known to have a general emergency department, so ask "
    "where to go when you call. The nearest that may have one is {name}, {away}.",
    "no_emergency_department": "No open general emergency department is listed here, so ask where to go when "
    "you call.",
    "simulated": "These figures are simulated. Do not use them to choose a hospital.",
    "none_suitable": "No hospital here matches this request. Try another service or level.",
    "all_closed": "Every hospital that matches would be closed when you arrive.",
    "closed": "{name} is left out: it is closed.",
    "closed_until": "{name} is left out: it is closed until {time:%a %H:%M}.",
    "too_late": "{name} is left out: you would not be seen before it closes at {time:%H:%M}.",
    "no_specialist": "No open hospital here lists that service, so these are general hospitals.",
    "nearest_specialist": "The nearest hospital that lists that service is {name}, {away}.",
    "has_service": "It lists the service that you asked for.",
    "takes_anyone": "A general emergency department, which sees anyone.",
    "takes_only": "It is for {takes}.",
    "by_travel_alone": "Emergency department, ranked by travel time alone.",
    "department_unconfirmed": "Not known to have an emergency department. Call first.",
    "first_nearest": "The nearest that suits.",
    "first_soonest": "Where you can expect to be seen soonest.",
    "first_soonest_known": "The soonest of those whose wait is known.",
    "first_balance": "The best balance of travel and crowding.",
    "first_balance_level": "The best balance of travel, crowding and level.",
    "first_others_sent": "The best choice, given where others were just sent.",
    "first_near": "The best choice close by.",
    "first_quiet": "The best choice for a quiet visit.",
    "first_level": "The best balance of travel and level.",
    "first_specialist": "A specialist within a short detour.",
    "first_sure": "The best of those that should be able to see you.",
    "not_nearest": "It is {farther_min} farther than the nearest.",
    "below_farther": "{farther_min} farther than no. {rank}.",
    "below_far": "Farther than no. {rank}.",
    "below_specialist": "Below no. {rank}, which is a specialist.",
    "below_sure": "Ranked lower because you may not be seen there.",
    "below_detour": "Ranked lower because a general emergency department is much nearer.",
    "below_longer_wait": "{longer_min} more waiting than at no. {rank}.",
    "below_both": "{farther_min} farther than no. {rank}, with {longer_min} more waiting.",
    "below_no_wait": "Below no. {rank} because its wait is not known.",
    "below_no_data": "Below no. {rank} because its crowding is not known.",
    "below_busier": "Busier than no. {rank}.",
    "below_busier_than_usual": "Busier than no. {rank}, against its usual crowd.",
    "below_level": "Not as high a level as no. {rank}.",
    "below_close": "Much the same as no. {rank}.",
    "others_sent": "Ranked lower because others were just sent here.",
    "no_route": "No route to it is known.",
    "long_guess": "{distance_km:.0f} km is the distance in a straight line. The trip may be much longer, "
    "or need a ferry.",
    "posted_wait": "The wait that it posts is {wait}.",
    "wait_of_priorities": "The wait is for triage priority {priorities}. More urgent patients are seen sooner.",
    "below_posted": "Below no. {rank} by the waits that are posted.",
    "seen_in": "Seen in about {seen_min}.",
    "seen_in_range": "Seen in about {seen_min} (likely {low_min} to {high_min}).",
    **dict.fromkeys(SHARES, "{word} on arrival: {share}."),
    "no_yardstick": "Crowding is not known: it has no capacity, and too little history to compare with.",
    "no_wait_then": "Its wait at that hour is not known.",
    "wait_from_old_log": "Its log ends on {time:%a at %H:%M}, so today's queue may differ.",
    "data_none": "There is no recent data on its crowding or wait.",
    "data_stale": "There is no recent data: the last reading was on {time:%Y-%m-%d at %H:%M}.",
    "data_frozen": "There is no recent data: its feed keeps repeating one reading.",
    "hours_unknown": "Its opening hours are not known. Check before you go.",
    "maybe_shut": "It is usually empty at that hour and may be closed. Check before you go.",
    "closes_soon": "It closes at {time:%H:%M}.",
    "quietest_at": "If it can wait, the best time to arrive is {time:%a %H:%M}.",
    "quietest_wait": "If it can wait, arriving {time:%a at %H:%M} should save about {saved_min}.",
    "quietest_crowd": "If it can wait, it should be about {percent}% less crowded {time:%a at %H:%M}.",
    "quietest_now": "No time in the next 24 hours looks much better.",
}


@lru_cache(maxsize=8192)
def whole_min(minutes: float) -> int:
    """As shown. Never 0: nowhere is reached in no time."""
    return max(1, round(round(minutes, 1)))  # A ranking keeps one decimal, and its route must read the same.


@lru_cache(maxsize=8192)
def duration(minutes: float, language: Language = ENGLISH) -> str:
    whole = whole_min(minutes)
    if whole < 100:
        return language.say("{minutes} min", minutes=whole)
    if whole % 60:
        return language.say("{hours} h {minutes} min", hours=whole // 60, minutes=whole % 60)
    return language.say("{hours} h", hours=whole // 60)


def range_ends(low_min: float, high_min: float, language: Language = ENGLISH) -> dict[str, str]:
    """Where both ends are in minutes, the unit is said once."""
    low = str(max(1, round(low_min))) if round(high_min) < 100 else duration(low_min, language)
    return {"low_min": low, "high_min": duration(high_min, language)}


def bounds_text(low_min: float, high_min: float | None, language: Language = ENGLISH) -> str:
    """A wait as it was posted.

    >>> bounds_text(120, None), bounds_text(0, 60), bounds_text(75, 120)
    ('over 2 h', '60 min or less', '75 min to 2 h')
    """
    if high_min is None:
        return language.say("over {time}", time=duration(low_min, language))
    if not low_min:
        return language.say("{time} or less", time=duration(high_min, language))
    return language.say("{low_min} to {high_min}", **range_ends(low_min, high_min, language))


def wait_after_trip_min(seen_min: float, travel_min: float) -> int:
    """Rounded so that the trip and the wait, as they are shown, add up to the time until seen."""
    return whole_min(seen_min) - whole_min(travel_min)


def sentence(remark: Remark | Note, language: Language = ENGLISH) -> str:
    if isinstance(remark, Note):
        return note_text(remark, language)
    if "distance_km" in remark.values:  # It tells where a patient is, and seldom comes again.
        return _worded(remark.kind, language, None, **remark.values)
    return _remembered(
        remark.kind, language, getattr(remark.values.get("time"), "tzinfo", None), **remark.values
    )


def _worded(kind: str, language: Language, _zone: tzinfo | None, /, **given: Any) -> str:
    """`_zone` tells apart, in the cache, one instant on two clocks."""
    values = given.copy()
    for name, value in given.items():
        if name.endswith("_min") and value is not None:
            values[name] = duration(value, language)
    if "high_min" in values:
        values |= range_ends(given["low_min"], given["high_min"], language)
    if "long_guess" in values:
        away = "no_route" if given["travel_min"] is None else "long_guess" if given["long_guess"] else "timed"
        values["away"] = language.say(AWAY[away], **values)
    if "bounds" in values:
        values["wait"] = bounds_text(given["bounds"][0], given["bounds"][1], language)
    if "takes" in values:
        values["takes"] = ", ".join(language.say(PATIENTS[s]) if s in PATIENTS else s for s in given["takes"])
    if kind in SHARES:
        values["share"] = language.say(SHARES[kind], **values)
        values["word"] = language.say(WORDS[values["word"]])
    return language.say(SENTENCES[kind], **values)


_remembered = lru_cache(maxsize=16_384)(_worded)


def sentences(remarks: Iterable[Remark | Note]) -> str:
    return " ".join(map(sentence, remarks))


def as_json(entry: Entry) -> dict[str, Any]:
    """An entry as plain values, with its reasons also in English as `reason`."""
    return {**msgspec.to_builtins(entry), "reason": sentences(entry.reasons)}

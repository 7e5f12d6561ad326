"""Phrases of the public pages, in one language and as of one moment."""

from dataclasses import dataclass
from datetime import datetime

from carecast.recommend import wording
from carecast.recommend.answers import Conditions, Entry, Remark
from carecast.recommend.precedence import is_long_guess
from carecast.travel import Leg, Note, Step
from carecast.travel import wording as directions
from carecast.web.language import PageLanguage
from carecast.workspace import Count

SERVICES = {
    "general": "General care",
    "emergency": "Emergency",
    "children": "Care for a child",
    "psychiatry": "Mental health",
    "cardiology": "Heart care",
    "maternity": "Maternity and gynaecology",
    "oncology": "Cancer care",
    "ophthalmology": "Eye care",
    "orthopaedics": "Bones and joints",
    "dentistry": "Dental care",
    "dermatology": "Skin care",
    "rehabilitation": "Rehabilitation",
    "geriatrics": "Care for older people",
    "pulmonology": "Lung care",
}
MODES = {"car": "Car", "transit": "Transit", "walk": "Walk", "bike": "Bike"}
TRIPS = {
    "car": "{time} by car",
    "transit": "{time} by public transport",
    "walk": "{time} on foot",
    "bike": "{time} by bike",
}
PREFERENCES = {
    "balanced": "Being seen soon",
    "near": "A short trip",
    "quiet": "A quiet hospital",
    "level": "A higher-level hospital",
}
COUNTED = {
    "present": "Patients there",
    "waiting": "Patients waiting",
    "outpatients": "Visitors' phones counted",
}
STATES = {
    **wording.WORDS,
    "closed": "Closed",
    "maybe_shut": "May be closed",
    "unknown": "Crowding not known",
    "no_data": "No recent data",
}

_WARNINGS = {"department_unconfirmed", "no_route", "wait_from_old_log", "data_stale", "data_frozen"}
_WARNINGS |= {"hours_unknown", "maybe_shut", "closes_soon", "long_guess"}
_GO_LATER = {"quietest_at", "quietest_wait", "quietest_crowd"}
_SHOWN_APART = {
    "seen_in",
    "seen_in_range",
    "posted_wait",
    "data_none",
    "quietest_now",
    *wording.SHARES,
    *_WARNINGS,
    *_GO_LATER,
}
_SHORT_WAIT_MIN = 15
_MAYBE_SHUT = Remark("maybe_shut")


@dataclass
class Words:
    language: PageLanguage
    now: datetime

    def sentence(self, remark: Remark | Note) -> str:
        return wording.sentence(remark, self.language)

    def remark(self, kind: str, **values: object) -> str:
        return self.sentence(Remark(kind, values))

    def duration(self, minutes: float) -> str:
        return wording.duration(minutes, self.language)

    def bounds(self, wait: Entry | Conditions) -> str:
        """Empty unless the wait was posted as a range or a bound."""
        if wait.wait_low_min is None:
            return ""
        return wording.bounds_text(wait.wait_low_min, wait.wait_high_min, self.language)

    def distance(self, km: float, basis: str = "roads") -> str:
        text = directions.distance_text(km * 1000, self.language)
        return (
            text
            if basis in ("roads", "transit")
            else self.language.say("{distance} in a straight line", distance=text)
        )

    def long_guess(self, km: float, basis: str) -> str:
        """The distance to show in place of a travel time, if the trip is long and has no route."""
        return self.language.say("{km:.0f} km", km=km) if is_long_guess(basis, km) else ""

    def step(self, step: Step) -> str:
        return directions.step_text(step, self.language)

    def leg(self, leg: Leg) -> tuple[str, str]:
        return directions.leg_hours(leg, self.language), directions.leg_action(leg, self.language)

    def service(self, name: str) -> str:
        """One that carecast does not know keeps the name that the hospitals' file gave it."""
        return self.language.say(SERVICES[name]) if name in SERVICES else name.capitalize()

    def modes(self) -> dict[str, str]:
        return {mode: self.language.say(name) for mode, name in MODES.items()}

    def preferences(self) -> dict[str, str]:
        return {preference: self.language.say(name) for preference, name in PREFERENCES.items()}

    def state(self, state: str) -> str:
        return self.language.say(STATES[state])

    def counted(self, metric: str) -> str:
        return self.language.say(COUNTED[metric])

    def count(self, count: Count) -> str:
        return self.language.say("few") if count == "few" else str(count)

    def main_figure(self, entry: Entry, emergency: bool) -> tuple[str, str, str]:
        """Its label, its value unless that is not known, and a remark."""
        say = self.language.say
        if bounds := self.bounds(entry):
            return say("Posted wait"), bounds, ""
        if entry.seen_min is not None:
            likely = self.likely(entry.seen_min_q10, entry.seen_min_q90)
            return say("Seen in about"), self.duration(entry.seen_min), likely
        no_wait = "" if emergency else say("Wait not known")
        if long_guess := self.long_guess(entry.distance_km, entry.travel_basis):
            return say("In a straight line"), long_guess, no_wait
        if entry.travel_min is None:
            return say("Travel time"), "", ""
        label = say("Estimated travel") if entry.travel_basis == "straight_line" else say("Travel time")
        return label, self.duration(entry.travel_min), no_wait

    def journey(self, entry: Entry, mode: str) -> tuple[str, str, str, str]:
        """The way, the time unless the main figure gives it, the distance, and the wait that follows."""
        basis, travel_min, exact = entry.travel_basis, entry.travel_min, entry.wait_low_min is None
        way, distance = self.way(mode, basis), self.distance(entry.distance_km, basis)
        if travel_min is None or (exact and entry.seen_min is None):
            return way, self.language.say(MODES[way]), distance, ""
        wait = (
            self.wait_after_trip(entry.seen_min, travel_min) if exact and entry.seen_min is not None else ""
        )
        return way, self.trip(travel_min, mode, basis), distance, wait

    def share(self, kind: str, **values: object) -> str:
        return self.language.say(wording.SHARES[kind], **values)

    def share_on_arrival(self, entry: Entry) -> str:
        return next(
            self.share(each.kind, **each.values) for each in entry.reasons if each.kind in wording.SHARES
        )

    @staticmethod
    def state_on_arrival(entry: Entry) -> str:
        if _MAYBE_SHUT in entry.reasons:
            return "maybe_shut"
        return entry.crowding_word or ("unknown" if entry.as_of else "no_data")

    @staticmethod
    def way(mode: str, basis: str) -> str:
        """Where no ride helps, a trip by public transport is a walk."""
        return "walk" if mode == "transit" and basis != "transit" else mode

    def trip(self, minutes: float, mode: str, basis: str) -> str:
        time = self.duration(minutes)
        if basis == "straight_line":
            time = self.language.say("about {time}", time=time)
        return self.language.say(TRIPS[self.way(mode, basis)], time=time)

    def likely(self, low_min: float | None, high_min: float | None) -> str:
        if low_min is None or high_min is None or high_min < max(low_min, 1) + 1:
            return ""
        ends = wording.range_ends(low_min, high_min, self.language)
        return self.language.say("Likely {low_min} to {high_min}", **ends)

    def wait_after_trip(self, seen_min: float, travel_min: float) -> str:
        if (wait_min := wording.wait_after_trip_min(seen_min, travel_min)) > 0:
            return self.language.say("Then a wait of {time}", time=self.duration(wait_min))
        return self.language.say("Then little or no wait")

    def age(self, as_of: datetime) -> str:
        minutes = (self.now.timestamp() - as_of.timestamp()) / 60
        if minutes < 1:
            return self.language.say("Updated just now")
        if minutes >= 24 * 60:
            return self.language.say("Updated on {time:%Y-%m-%d}", time=as_of)
        return self.language.say("Updated {time} ago", time=self.duration(minutes))

    def reasons(self, entry: Entry) -> tuple[tuple[str, ...], str, tuple[str, ...]]:
        """Its warnings, why it ranks there, and when it would be better to go."""
        warnings, reasons, go_later = [], [], []
        for remark in entry.reasons:
            if remark.kind not in _SHOWN_APART:
                reasons.append(self.sentence(remark))
            elif remark.kind in _WARNINGS:
                warnings.append(self.sentence(remark))
            # Someone who would be seen at once is not told to come at night.
            elif remark.kind in _GO_LATER and (entry.wait_min is None or entry.wait_min >= _SHORT_WAIT_MIN):
                go_later.append(self.sentence(remark))
        return tuple(warnings), " ".join(reasons), tuple(go_later)

"""A request for a ranking, and its answer. All of it is data; `wording` makes the English."""

from datetime import datetime
from typing import Any, Literal, get_args

import msgspec

from carecast.metrics import Metric
from carecast.recommend.crowding import Basis, Word
from carecast.travel import Mode, Note

Preference = Literal["balanced", "near", "quiet", "level"]
PREFERENCES: tuple[Preference, ...] = get_args(Preference)
Freshness = Literal["fresh", "stale", "frozen", "none"]


class Request(msgspec.Struct, frozen=True, kw_only=True):
    lat: float
    lon: float
    mode: Mode = "car"
    need: str | None = None
    """A service, or "emergency". By default, general care."""
    emergency: bool = False
    """The same as the need "emergency", but it can be joined with a service."""
    with_emergency: bool = False
    """Only hospitals that are listed as having an emergency department, ranked as usual."""
    min_level: float | None = None
    prefer: Preference = "balanced"
    limit: int = 10

    def __repr__(self) -> str:
        return f"<request by {self.mode}>"  # A patient's position must not reach a log.


class Remark(msgspec.Struct, frozen=True):
    """One sentence, as a code in `wording.SENTENCES` and the values that fill it."""

    kind: str
    values: dict[str, Any] = {}


class Entry(msgspec.Struct, kw_only=True):
    """One hospital in a ranking. Waits and crowding are those expected on arrival; None is unknown."""

    rank: int
    hospital_id: str
    name: str
    distance_km: float
    travel_min: float | None
    travel_basis: str
    wait_min: float | None = None
    wait_min_q10: float | None = None
    wait_min_q90: float | None = None
    wait_low_min: float | None = None
    wait_high_min: float | None = None
    """Set where the hospital posts a range or a bound: show these. For "over", only the low end is known."""
    seen_min: float | None = None
    """Travel and wait together."""
    seen_min_q10: float | None = None
    seen_min_q90: float | None = None
    crowding: float | None = None
    """1 is full where the basis is capacity, and otherwise usual."""
    crowding_word: Word | None = None
    crowding_basis: Basis | None = None
    as_of: datetime | None = None
    """The time of the reading behind the wait, or else behind the crowding."""
    quietest_at: datetime | None = None
    """The best time to arrive in the next 24 hours. Only for a clinic, by day, and for a need that can wait."""
    level: float | None
    emergency: bool | None
    phone: str | None
    address: str | None
    reasons: list[Remark]


class Answer(msgspec.Struct, kw_only=True):
    emergency: bool
    emergency_number: str | None
    nearest_emergency: Entry | None
    guidance: list[Remark]
    """What to do in an emergency. Show it first."""
    notes: list[Remark | Note]
    hospitals: list[Entry]
    in_region: bool = True
    """False for a position outside the region, or swapped. Nothing is ranked, and a note says why."""


class Conditions(msgspec.Struct, frozen=True, kw_only=True):
    """How one hospital stands, whoever asks."""

    hospital_id: str
    freshness: Freshness
    as_of: datetime | None
    """The time of the latest reading, even if it is too old to use."""
    open: bool | None
    """None where its hours are not known, or it may be closed."""
    may_be_closed: bool
    """No hours say that it is open, and it is usually empty now. Like a closed one, it has no crowding or wait."""
    metric: Metric | None
    count: float | None
    """The latest reading of `metric`. For outpatients it is phones."""
    crowding: float | None
    crowding_word: Word | None
    crowding_basis: Basis | None
    wait_min: float | None
    wait_min_q10: float | None
    wait_min_q90: float | None
    wait_low_min: float | None
    wait_high_min: float | None
    wait_priorities: str | None
    """The triage priorities that the wait is for, if it is not for all."""
    quietest_at: datetime | None

"""The bodies of requests and answers. A class's docstring is its description in the OpenAPI document."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from carecast.boards.tables import Board
from carecast.metrics import Metric
from carecast.recommend.answers import Entry, Preference
from carecast.travel import Mode, Place
from carecast.workspace import Count
from carecast.workspace.public import LongStays, Point, PublicConditions

_Text = Annotated[str, Meta(max_length=500)]


class Problem(Struct):
    """Why a request was refused, and whom a patient should call meanwhile."""

    detail: str
    guidance: str


class Trip(Struct, kw_only=True, forbid_unknown_fields=True):
    lat: Annotated[float, Meta(ge=-90, le=90, description="WGS 84. It is never logged or stored.")]
    lon: Annotated[float, Meta(ge=-180, le=180)]
    mode: Mode = "car"

    def __repr__(self) -> str:
        return f"<trip by {self.mode}>"  # A patient's position must not reach a log.


class RecommendationQuery(Trip, kw_only=True):
    """Where the patient is, and what they need."""

    need: Annotated[
        _Text | None, Meta(description='A service, or "emergency". By default, general care.')
    ] = None
    emergency: Annotated[bool, Meta(description='As the need "emergency", but it can go with a service.')] = (
        False
    )
    with_emergency: Annotated[bool, Meta(description="Only hospitals with an emergency department.")] = False
    min_level: float | None = None
    prefer: Preference = "balanced"
    limit: Annotated[int, Meta(ge=1, le=200)] = 10


class RouteQuery(Trip, kw_only=True):
    """Where the patient is, and which hospital they have chosen."""

    hospital_id: _Text


class PlaceQuery(Struct, forbid_unknown_fields=True):
    """Part of the name of a street or a place."""

    query: _Text


class Recommended(Entry, kw_only=True):
    """One hospital of a ranking, with the wait and crowding expected on arrival. What is unknown is null."""

    reason: Annotated[str, Meta(description="`reasons`, in English.")]


class Recommendations(Struct):
    """Show `guidance` first. `hospitals` is best first."""

    guidance: str
    emergency: bool
    emergency_number: str | None
    nearest_emergency: Recommended | None
    notes: list[str]
    simulated: bool
    hospitals: list[Recommended]


class Places(Struct):
    places: list[Place]


class Listed(Struct):
    """One hospital, as it was registered."""

    hospital_id: str
    name: str
    lat: float | None
    lon: float | None
    region: str | None
    level: float | None
    services: tuple[str, ...]
    emergency: bool | None
    opening_hours: str | None
    phone: str | None
    address: str | None


class Answered(Struct, kw_only=True):
    time: datetime
    simulated: bool


class BoardList(Answered):
    boards: list[Board]


class HospitalList(Answered):
    hospitals: list[Listed]


class Latest(Struct):
    """One metric's true value now. It is null if the last reading, at `as_of`, is too old or is not believed."""

    value: float | None
    as_of: datetime


class Crowding(PublicConditions, frozen=True, kw_only=True):
    """How one hospital stands. What is unknown is null. With a `view` key, `metrics` has each one that it reports."""

    metrics: dict[Metric, Latest] | msgspec.UnsetType = msgspec.UNSET


class HospitalDetail(Answered):
    """`usual_week` is the usual count, by day from Monday and by local hour."""

    hospital: Listed
    conditions: Crowding
    today: list["Counted"]
    usual_week: list[list[Count | None]]
    long_stays: LongStays | None


class CrowdingList(Answered):
    hospitals: list[Crowding]


class Counted(Struct):
    time: datetime
    count: Count | None


class Expected(Struct):
    """A count with its 80% range, which is null where only the usual week is known."""

    time: datetime
    mean: Count | None
    q10: Count | None
    q90: Count | None


class Forecast(Struct):
    """Each hour of the next 24. `hours` is empty where there is no recent reading."""

    hospital_id: str
    metric: Metric | None
    hours: list[Expected]


class ForecastList(Answered):
    """`next` is the `offset` of the next page."""

    hospitals: list[Forecast]
    next: int | None


class Wait(Struct):
    """Minutes of waiting for someone who arrives now, and at each later hour. `source` says what a wait is there.

    Where a hospital posts a range or a bound, show `wait_low_min` and `wait_high_min`. "Over" has no high end.
    `priorities` names the triage priorities that the wait is for, if it is not for all.
    """

    hospital_id: str
    source: Literal["visits", "posted"] | None
    wait_min: float | None
    wait_min_q10: float | None
    wait_min_q90: float | None
    wait_low_min: float | None
    wait_high_min: float | None
    priorities: str | None
    hours: list[Point]


class WaitList(Answered):
    """`next` is the `offset` of the next page."""

    hospitals: list[Wait]
    next: int | None


class Reading(Struct):
    """As it is stored. A null `value` was withdrawn. `verdict` says whether it is believed, and `reason` why not.

    A wait that was posted as a range or a bound has `low` or `high`: show those. With only `low`, it is "over" that.
    """

    time: datetime
    metric: Metric
    value: float | None
    verdict: str
    reason: str | None
    low: float | None
    high: float | None


class ReadingList(Answered):
    hospital_id: str
    readings: list[Reading]


class Ingested(Struct):
    """What an upload changed. `skipped` counts the rows left out, by reason. `notes` says if any will not show."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    skipped: dict[str, int] = msgspec.field(default_factory=dict)
    notes: list[str] = msgspec.field(default_factory=list)

"""Travel times and routes to the hospitals, offline."""

from carecast.travel.answers import MODES, Mode, Place, Route, Street, Times
from carecast.travel.planner import Travel, TravelSettings
from carecast.travel.wording import Leg, Note, Step

__all__ = [
    "MODES",
    "Leg",
    "Mode",
    "Note",
    "Place",
    "Route",
    "Step",
    "Street",
    "Times",
    "Travel",
    "TravelSettings",
]

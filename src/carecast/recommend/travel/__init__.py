"""Travel times and routes to the hospitals, offline."""

from carecast.recommend.travel.answers import MODES, Leg, Mode, Note, Place, Route, Step, Street, Times
from carecast.recommend.travel.planner import Travel, TravelSettings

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

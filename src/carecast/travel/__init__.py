"""Travel times and routes to the hospitals, offline."""

from carecast.travel.answers import MODES, Leg, Mode, Note, Place, Route, Step, Street, Times
from carecast.travel.planner import Travel, TravelSettings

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

"""What a workspace can set about the ranking."""

from typing import Annotated

import msgspec

from carecast.settings import Section

_Minutes = Annotated[float, msgspec.Meta(ge=0, le=600)]
_Routes = Annotated[int, msgspec.Meta(ge=0, le=20_000)]


class RankingSettings(Section, frozen=True, kw_only=True):
    table = "ranking"

    stale_after_h: Annotated[float, msgspec.Meta(gt=0, le=24)] = 3.0
    """Older readings are not used."""
    crowding_min: _Minutes = 20.0
    """Where no wait is known: the minutes of travel that it is worth to reach an empty hospital, not a usual one.
    Having no data costs 2.5 times this."""
    level_min: _Minutes = 3.0
    """The minutes of travel that one level is worth."""
    max_detour_min: _Minutes = 30.0
    """The most that routes opened by others can count against a hospital. Half that on a new reading. 0 turns it
    off."""
    min_per_patient: _Minutes = 5.0
    """What one more patient adds to the wait, where neither arrivals nor doctors are known."""
    routes_per_hospital_hour: _Routes = 60
    """The most opened routes that count in an hour, at one hospital."""
    routes_per_hour: _Routes = 2000
    """The same, at all hospitals together."""

"""How hospitals stand now, as the lists and the map show it."""

from datetime import datetime
from typing import NamedTuple

import numpy as np

from carecast.hospitals import Hospital
from carecast.recommend.opening import Doors
from carecast.workspace.public import PublicConditions, Published


class Standing(NamedTuple):
    hospital: Hospital
    now: PublicConditions
    state: str
    """A key of `words.STATES`. An empty hospital is not "quiet" if it is shut."""


def doors_at(published: Published, position: int, time: datetime) -> Doors:
    return published.snapshot.opening.at(np.array([position]), np.array([time.timestamp()]))


def standings(
    published: Published, now: datetime, positions: list[int] | None = None, service: str | None = None
) -> list[Standing]:
    rows = list(published.offered.values()) if positions is None else positions
    snapshot, found = published.snapshot, []
    for position in rows:
        conditions = published.conditions(position, now, service)
        if conditions.open is False:
            state = "closed"
        elif conditions.may_be_closed:
            state = "maybe_shut"
        elif conditions.freshness != "fresh":
            state = "no_data"
        else:
            state = conditions.crowding_word or "unknown"
        found.append(Standing(snapshot.hospitals[position], conditions, state))
    return found

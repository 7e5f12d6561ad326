"""The emergency part of every answer. It looks at travel and at who is open, and never at waits."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from carecast.arrays import Flags
from carecast.recommend.answers import Remark
from carecast.recommend.opening import Doors
from carecast.recommend.outlook import Positions
from carecast.recommend.precedence import is_long_guess, sure_ones_first
from carecast.recommend.services import EMERGENCY, GENERAL, service_name
from carecast.recommend.snapshot import Snapshot, known
from carecast.settings import Region
from carecast.travel import Times

_NO_ROUTE_MIN = 1e6
_MOST_NAMED = 3
"""Of each kind of nearer place, in an emergency. Other answers name one of each."""


class Departments(NamedTuple):
    rows: Positions
    """Where to go in an emergency, best first."""
    guidance: list[Remark]


def is_emergency(need: str | None, emergency: bool) -> bool:
    return emergency or service_name(need or GENERAL) == EMERGENCY


def opening(region: Region, emergency: bool) -> list[Remark]:
    """How every answer starts, and every refusal ends: whom to call, and whether any of it is real."""
    number = region.emergency_number
    kind = "call_now" if emergency else "call_if_emergency"
    call = Remark(kind, {"number": number}) if number else Remark(f"{kind}_local")
    return [call, Remark("simulated")] if region.simulated else [call]


def danger_signs(need: str | None) -> list[Remark]:
    """When to call and not to choose a hospital."""
    return [Remark("danger_signs"), *[Remark("danger_of_harm")] * (service_name(need or "") == "psychiatry")]


def ordering_min(times: Times) -> np.ndarray:
    """Travel times, with the hospitals that cannot be reached after all others."""
    return np.where(np.isnan(times.travel_min), _NO_ROUTE_MIN + times.distance_km, times.travel_min)


def about(kind: str, snapshot: Snapshot, times: Times, row: int, **more: object) -> Remark:
    """A remark that names a hospital and says how far it is."""
    hospital, distance_km = snapshot.hospitals[row], round(float(times.distance_km[row]), 2)
    values = {
        "hospital_id": hospital.id,
        "name": hospital.name,
        "distance_km": distance_km,
        "travel_min": known(float(times.travel_min[row])),
        "long_guess": bool(is_long_guess(times.basis[row], distance_km)),
    }
    return Remark(kind, values | more)


def closed_remark(snapshot: Snapshot, doors: Doors, row: int) -> Remark:
    values = {"hospital_id": snapshot.hospitals.ids[row], "name": snapshot.hospitals[row].name}
    if np.isinf(doors.opens_s[row]):
        return Remark("closed", values)
    return Remark("closed_until", {**values, "time": snapshot.time(doors.opens_s[row])})


def emergency_departments(
    snapshot: Snapshot, times: Times, doors: Doors, service: str | None, emergency: bool
) -> Departments:
    """Open general departments, and those of `service`: an emergency should not pass one for the other.

    A hospital that is not known to have a department is listed only if none is known to. One that is known
    not to have one never is. Whatever is nearer and is left out or put lower is named, with the reason.
    """
    travel_min, is_open, general = ordering_min(times), ~doors.closed, snapshot.offering(GENERAL)
    takes = general | snapshot.offering(service or GENERAL)
    listed = is_open & takes & snapshot.emergency
    cost = sure_ones_first(travel_min, travel_min, doors.may_be_closed, listed, np.zeros_like(listed))
    order = np.lexsort((times.distance_km, cost))

    def first(*choices: Flags) -> int | None:
        return next((int(order[each[order].argmax()]) for each in choices if each.any()), None)

    unsure = is_open & takes & snapshot.maybe_emergency
    named: dict[int, Remark] = {}
    if (nearest := first(listed & general, listed)) is not None:
        kind = "nearest_emergency" if general[nearest] else "nearest_specialist_emergency"
        named[nearest] = about(kind, snapshot, times, nearest, takes=snapshot.takes(nearest))
        # Maps mark health centres and children's hospitals as emergency departments.
        sure = listed & general & ~doors.may_be_closed & ~doors.hours_unknown & ~snapshot.narrow
        if general[nearest] and not sure[nearest] and (other := first(sure)) is not None:
            narrow = snapshot.narrow[nearest] and not doors.may_be_closed[nearest]
            kind = "nearest_general_emergency" if narrow else "nearest_sure_emergency"
            named[other], nearest = about(kind, snapshot, times, other), other
    elif (nearest := first(unsure & ~snapshot.narrow, unsure)) is not None:
        named[nearest] = about("emergency_unconfirmed", snapshot, times, nearest)
    guidance = [*named.values()] or [Remark("no_emergency_department")]

    nearer = np.ones(len(order), bool)
    if nearest is not None:
        # A gap in the road map must not hide the department next door.
        cut_off = np.isnan(times.travel_min) & (times.distance_km < times.distance_km[nearest])
        nearer = (travel_min <= travel_min[nearest]) | cut_off
    nearer &= snapshot.emergency | (snapshot.maybe_emergency & ~snapshot.clinic_by_name)
    nearer[[*named]] = False
    rows = nearer.nonzero()[0]
    rows = rows[np.lexsort((times.distance_km[rows], np.nan_to_num(times.travel_min[rows])))]
    guidance += _nearer_ones(snapshot, times, doors, rows, _MOST_NAMED if emergency else 1)
    return Departments(order[(listed if listed.any() else unsure)[order]], guidance)


def _nearer_ones(
    snapshot: Snapshot, times: Times, doors: Doors, rows: Positions, most: int
) -> Iterator[Remark]:
    """Why each of `rows` is not the one to go to. Specialists for different patients are different kinds."""
    said: dict[tuple[str, ...], int] = {}
    for row in rows.tolist():
        takes = snapshot.takes(row)
        if doors.closed[row]:
            kind, takes = "closed" if snapshot.emergency[row] else "", ()
        elif not snapshot.emergency[row]:
            kind, takes = "nearer_unconfirmed", ()
        elif takes:
            kind = "nearer_specialist"
        elif doors.may_be_closed[row]:
            kind = "nearer_may_be_closed"
        else:
            kind = "nearer_no_route" if np.isnan(times.travel_min[row]) else ""
        said[kind, *takes] = count = said.get((kind, *takes), 0) + 1
        if kind == "closed" and count <= most:
            yield closed_remark(snapshot, doors, row)
        elif kind and count <= (1 if takes else most):
            yield about(kind, snapshot, times, row, takes=takes)

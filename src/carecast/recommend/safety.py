"""The emergency part of every answer. It looks at travel and at who is open, and never at waits."""

from collections import Counter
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
    named: dict[int, str] = {}
    if (nearest := first(listed & general, is_open & snapshot.emergency)) is not None:
        named[nearest] = "nearest_emergency" if general[nearest] else "nearest_specialist_emergency"
        # Maps mark health centres and children's hospitals as emergency departments.
        sure = listed & general & ~doors.may_be_closed & ~doors.hours_unknown & ~snapshot.narrow
        if not sure[nearest] and (other := first(sure)) is not None:
            named[other] = (
                "nearest_general_emergency" if snapshot.narrow[nearest] else "nearest_sure_emergency"
            )
    if not listed.any() and (other := first(unsure & ~snapshot.narrow, unsure)) is not None:
        named[other] = "emergency_unconfirmed"

    nearer = snapshot.emergency | (snapshot.maybe_emergency & ~snapshot.clinic_by_name)
    if named:
        # A gap in the road map must not hide the department next door.
        cut_off = np.isnan(times.travel_min) & (times.distance_km < times.distance_km[[*named]].max())
        nearer &= (travel_min <= travel_min[[*named]].max()) | cut_off | (doors.closed & ~listed.any())
        nearer[[*named]] = False
    rows = nearer.nonzero()[0]
    rows = rows[np.lexsort((times.distance_km[rows], np.fmax(times.travel_min[rows], 0.0)))]
    named.update(_nearer_ones(snapshot, times, doors, rows, _MOST_NAMED if emergency else 1))

    guidance = [] if (listed | unsure).any() else [Remark("no_emergency_department")]
    for row, kind in named.items():
        if kind == "closed":
            guidance.append(closed_remark(snapshot, doors, row))
            continue
        guidance.append(about(kind, snapshot, times, row, takes=snapshot.takes(row)))
        if doors.may_be_closed[row] and kind != "nearer_may_be_closed":
            guidance.append(Remark("maybe_shut"))
    return Departments(order[(listed if listed.any() else unsure)[order]], guidance)


def _nearer_ones(
    snapshot: Snapshot, times: Times, doors: Doors, rows: Positions, most: int
) -> Iterator[tuple[int, str]]:
    """The first few of `rows` with each reason not to go there, and one specialist for each kind of patient."""
    said: Counter[object] = Counter()
    for row in rows.tolist():
        if not snapshot.emergency[row]:
            kind = None if doors.closed[row] else "nearer_unconfirmed"
        elif doors.closed[row]:
            kind = "closed"
        elif takes := snapshot.takes(row):
            kind = None if said[takes] else "nearer_specialist"
            said[takes] += 1
        elif doors.may_be_closed[row]:
            kind = "nearer_may_be_closed"
        else:
            kind = "nearer_no_route" if np.isnan(times.travel_min[row]) else None
        said[kind] += 1
        if kind and (said[kind] <= most or kind == "nearer_specialist"):
            yield row, kind

"""The emergency part of every answer. It looks at travel and opening hours, and never at waits."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from carecast.recommend.answers import Remark
from carecast.recommend.outlook import Positions
from carecast.recommend.services import EMERGENCY, GENERAL, service_name
from carecast.recommend.snapshot import Snapshot, known
from carecast.settings import Region
from carecast.travel import Times


class Departments(NamedTuple):
    rows: Positions
    """Where to go in an emergency, nearest first."""
    guidance: list[Remark]


def is_emergency(need: str | None, emergency: bool) -> bool:
    return emergency or service_name(need or GENERAL) == EMERGENCY


def opening(region: Region, emergency: bool) -> list[Remark]:
    """How every answer starts, and every refusal ends: whom to call, and whether any of it is real."""
    number = region.emergency_number
    kind = "call_now" if emergency else "call_if_emergency"
    call = Remark(kind, {"number": number}) if number else Remark(f"{kind}_local")
    return [call, Remark("simulated")] if region.simulated else [call]


def emergency_departments(
    snapshot: Snapshot, times: Times, is_open: NDArray[np.bool_], service: str | None
) -> Departments:
    """Open general departments, and those of `service`: an emergency should not pass one for the other.

    A hospital that is not known to have a department is listed only if none is known to. One that is known
    not to have one never is.
    """
    by_travel = np.lexsort((times.distance_km, times.travel_min))
    suitable = is_open & snapshot.services[GENERAL]
    if service is not None:
        suitable |= is_open & snapshot.offering(service)
    listed = by_travel[(suitable & snapshot.emergency)[by_travel]]
    unsure = by_travel[(suitable & snapshot.maybe_emergency)[by_travel]]

    def about(kind: str, row: int) -> Remark:
        hospital, travel_min = snapshot.hospitals[row], known(float(times.travel_min[row]))
        values = {"hospital_id": hospital.id, "name": hospital.name, "travel_min": travel_min}
        values["distance_km"] = round(float(times.distance_km[row]), 2)
        return Remark(kind if travel_min is not None else f"{kind}_no_route", values)

    likely = unsure[~snapshot.narrow[unsure]]
    if not len(listed):
        if not len(unsure):
            return Departments(listed, [Remark("no_emergency_department")])
        return Departments(unsure, [about("emergency_unconfirmed", (likely if len(likely) else unsure)[0])])
    nearest = listed[0]
    guidance = [about("nearest_emergency", nearest)]
    # Maps mark health centres and children's hospitals as emergency departments, and miss real ones.
    full = listed[~snapshot.narrow[listed]]
    if len(full) and full[0] != nearest:
        nearest = full[0]
        guidance.append(about("nearest_general_emergency", nearest))
    if len(likely) and times.travel_min[likely[0]] < np.fmin(times.travel_min[nearest], np.inf) / 2:
        guidance.append(about("nearer_unconfirmed", likely[0]))
    return Departments(listed, guidance)

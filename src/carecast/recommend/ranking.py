"""Answer one request from a snapshot."""

from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from carecast.errors import InputError
from carecast.recommend.advice import RoutesOpened
from carecast.recommend.answers import PREFERENCES, Answer, Remark, Request
from carecast.recommend.entries import SAME_MIN, Ranked, emergency_entries, ranked_entries
from carecast.recommend.hours import CLOSED
from carecast.recommend.outlook import Floats, Positions
from carecast.recommend.safety import emergency_departments, is_emergency, opening
from carecast.recommend.scoring import charges_min, costs, detours_min
from carecast.recommend.services import EMERGENCY, GENERAL, service_name
from carecast.recommend.snapshot import Snapshot
from carecast.times import DAY_S
from carecast.travel import Times

_NO_ROUTE_MIN = 1e6
"""Puts hospitals that cannot be reached after all others."""


def rank(
    snapshot: Snapshot, request: Request, at: datetime | None = None, opened: RoutesOpened | None = None
) -> Answer:
    """Rank the hospitals for someone who leaves at `at`. Asking changes nothing."""
    if request.limit < 1:
        raise InputError("The limit must be 1 or more.")
    if request.prefer not in PREFERENCES:
        raise InputError(f"The preference must be one of: {', '.join(PREFERENCES)}.")
    now_s = snapshot.seconds(at)
    need = service_name(request.need) if request.need else GENERAL
    emergency = is_emergency(request.need, request.emergency)
    service = None if need in (GENERAL, EMERGENCY) else need
    times = snapshot.travel.times(request.lat, request.lon, request.mode, snapshot.time(now_s))
    answer = Answer(
        emergency=emergency,
        emergency_number=snapshot.region.emergency_number,
        nearest_emergency=None,
        guidance=opening(snapshot.region, emergency),
        notes=list(times.notes),
        hospitals=[],
        in_region=times.in_region,
    )
    if not times.in_region:
        return answer

    arrive_s = now_s + np.fmax(times.travel_min, 0.0) * 60
    state, until_s = snapshot.hours.at(np.arange(len(arrive_s)), arrive_s)
    is_open = state != CLOSED
    # A mistyped service must not stand between anyone and the emergency answer.
    listed_service = service if service in snapshot.services else None
    departments = emergency_departments(snapshot, times, is_open, listed_service)
    answer.guidance += departments.guidance
    urgent = emergency_entries(snapshot, times, departments.rows[: request.limit if emergency else 1], state)
    if urgent and urgent[0].emergency:
        answer.nearest_emergency = urgent[0]
    if emergency:
        answer.hospitals = urgent
        return answer

    suitable = _suitable(snapshot, request, service)
    rows = (suitable & is_open).nonzero()[0]
    closed = (suitable & ~is_open).nonzero()[0]
    if len(rows):
        ranked = _order(snapshot, request, service, times, rows, now_s, opened)
        answer.hospitals = ranked_entries(snapshot, service, times, ranked, state, until_s, now_s)
        closed = closed[times.travel_min[closed] < times.travel_min[ranked.rows[0]]]
    else:
        answer.notes.append(Remark("all_closed" if len(closed) else "none_suitable"))
    if len(closed):
        answer.notes.append(_closed_note(snapshot, closed[times.distance_km[closed].argmin()], until_s))
    return answer


def _suitable(snapshot: Snapshot, request: Request, service: str | None) -> NDArray[np.bool_]:
    suitable = snapshot.offering(service or GENERAL)
    if request.with_emergency:
        suitable = suitable & snapshot.emergency
    if request.min_level is not None:
        suitable = suitable & (snapshot.level >= request.min_level)
    return suitable


def _closed_note(snapshot: Snapshot, row: int, until_s: Floats) -> Remark:
    values = {"hospital_id": snapshot.hospitals.ids[row], "name": snapshot.hospitals[row].name}
    if np.isinf(until_s[row]):
        return Remark("closed", values)
    return Remark("closed_until", {**values, "time": snapshot.time(until_s[row])})


def _order(
    snapshot: Snapshot,
    request: Request,
    service: str | None,
    times: Times,
    rows: Positions,
    now_s: float,
    opened: RoutesOpened | None,
) -> Ranked:
    settings, crowding, waits = snapshot.settings, snapshot.crowding, snapshot.waits(service)
    travel_min = times.travel_min[rows]
    arrive_s = now_s + np.fmax(travel_min, 0.0) * 60
    travel_min = np.where(np.isnan(travel_min), _NO_ROUTE_MIN + times.distance_km[rows], travel_min)
    wait_min = waits.expected(rows, arrive_s, now_s)
    count = crowding.counts.expected(rows, arrive_s, now_s)[:, 0]
    maybe_shut = snapshot.maybe_shut(rows, arrive_s)
    pressure = np.where(maybe_shut, np.nan, crowding.pressure(rows, count))
    no_wait = np.isnan(wait_min[:, 0])
    last_wait_min = np.where(waits.as_of_s[rows] >= now_s - DAY_S, waits.latest[rows], np.nan)
    charge_min = charges_min(travel_min, wait_min[:, 0], pressure, last_wait_min, settings)
    base = costs(travel_min, charge_min, snapshot.level[rows], not no_wait.all(), request.prefer, settings)

    detour_min = np.zeros(len(rows))
    if opened is not None:
        as_of_s = np.where(waits.fresh_until_s >= now_s, waits.as_of_s, crowding.counts.as_of_s)
        # With only a count, one more person weighs what they would if the count showed them.
        each_min = np.where(
            no_wait, settings.crowding_min / crowding.normal[rows], snapshot.min_per_patient[rows]
        )
        no_data = no_wait & np.isnan(pressure)
        added_min = np.where(no_data, np.nan, opened.unseen(as_of_s, now_s)[rows] * each_min)
        detour_min = detours_min(base, added_min, (now_s - as_of_s[rows]) / 60, settings)

    # At equal cost, what is better known goes first.
    cost = base + detour_min + 1e-7 * no_wait + 1e-7 * np.isnan(pressure)
    best = cost.argsort(kind="stable")[: request.limit]
    passed_over = (detour_min[best] > 0) & (base[best] < np.maximum.accumulate(base[best]))
    why_first = _why_first(request, best[0], travel_min, base, no_wait, pressure, snapshot.level[rows])
    return Ranked(
        rows[best], arrive_s[best], wait_min[best], count[best], maybe_shut[best], passed_over, why_first
    )


def _why_first(
    request: Request,
    first: int,
    travel_min: Floats,
    base: Floats,
    no_wait: NDArray[np.bool_],
    pressure: Floats,
    level: Floats,
) -> list[Remark]:
    nearer = travel_min < travel_min[first] - SAME_MIN
    if base[first] > base.min():
        kind = "first_others_sent"
    elif not no_wait[first] and request.prefer == "balanced":
        kind = "first_soonest_known" if no_wait[travel_min < base[first]].any() else "first_soonest"
    elif travel_min[first] == travel_min.min():
        kind = "first_nearest"
    elif request.prefer != "balanced":
        kind = f"first_{request.prefer}"
    elif np.isnan(pressure[first]):
        kind = "first_level"
    else:
        kind = "first_balance" if np.isnan(level).all() else "first_balance_level"
    if not nearer.any():
        return [Remark(kind)]
    nearer_min = round(float(travel_min[first] - travel_min.min()), 1)
    return [Remark(kind), Remark("not_nearest", {"farther_min": nearer_min})]

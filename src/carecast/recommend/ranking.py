"""Answer one request from a snapshot."""

from datetime import datetime

import numpy as np

from carecast.arrays import Flags, Floats
from carecast.errors import InputError
from carecast.recommend import precedence
from carecast.recommend.advice import RoutesOpened
from carecast.recommend.answers import PREFERENCES, Answer, Remark, Request
from carecast.recommend.entries import Ranked, emergency_entries, ranked_entries
from carecast.recommend.opening import Doors
from carecast.recommend.outlook import Positions
from carecast.recommend.safety import (
    about,
    closed_remark,
    danger_signs,
    emergency_departments,
    is_emergency,
    opening,
    ordering_min,
)
from carecast.recommend.scoring import charges_min, costs, detours_min
from carecast.recommend.services import EMERGENCY, GENERAL, SPECIALITIES, service_name
from carecast.recommend.snapshot import Snapshot
from carecast.times import DAY_S, HOUR_S
from carecast.travel import Times

_TIME_TO_BE_SEEN_S = 1800
"""Where no wait is known, a patient who arrives closer to closing than this may not be seen."""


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
        guidance=opening(snapshot.region, emergency) + danger_signs(service),
        notes=list(times.notes),
        hospitals=[],
        in_region=times.in_region,
    )
    if not times.in_region:
        return answer

    arrive_s = now_s + np.fmax(times.travel_min, 0.0) * 60
    doors = snapshot.opening.at(np.arange(len(arrive_s)), arrive_s)
    departments = emergency_departments(snapshot, times, doors, service, emergency)
    answer.guidance += departments.guidance
    urgent = emergency_entries(
        snapshot, times, departments.rows[: request.limit if emergency else 1], doors, arrive_s
    )
    if urgent and urgent[0].emergency:
        answer.nearest_emergency = urgent[0]
    # A mistyped service must not stand between anyone and the emergency answer, so it is refused only later.
    if emergency:
        answer.hospitals = urgent
    else:
        _add_ranking(answer, snapshot, request, service, times, doors, arrive_s, now_s, opened)
    return answer


def _add_ranking(
    answer: Answer,
    snapshot: Snapshot,
    request: Request,
    service: str | None,
    times: Times,
    doors: Doors,
    arrive_s: Floats,
    now_s: float,
    opened: RoutesOpened | None,
) -> None:
    suitable, waits = _suitable(snapshot, request, service), snapshot.waits(service)
    wait_min = waits.expected(np.arange(len(arrive_s)), arrive_s, now_s)
    last_wait_min = np.where(waits.as_of_s >= now_s - DAY_S, waits.latest, np.nan)
    # A clinic withdraws its wait once its queue runs past closing, so the last one still tells.
    silent_min = np.where(
        waits.as_of_s >= now_s - snapshot.settings.stale_after_h * HOUR_S, last_wait_min, 0.0
    )
    too_late = arrive_s + 60 * np.where(np.isnan(wait_min[:, 0]), silent_min, wait_min[:, 0]) > doors.closes_s
    left_out = suitable & (doors.closed | too_late)
    rows = (suitable & ~left_out).nonzero()[0]
    if len(rows):
        expected = arrive_s[rows], wait_min[rows], last_wait_min[rows]
        ranked = _order(snapshot, request, service, times, doors, rows, *expected, now_s, opened)
        answer.hospitals = ranked_entries(snapshot, service, times, ranked, doors, now_s)
        answer.notes += _specialist_note(snapshot, service, times, rows, ranked.rows)
        left_out &= times.travel_min < times.travel_min[ranked.rows[0]]
    elif not (suitable & too_late).any():
        answer.notes.append(Remark("all_closed" if left_out.any() else "none_suitable"))
    if left_out.any():
        row = int(np.where(left_out, times.distance_km, np.inf).argmin())
        if too_late[row]:
            answer.notes.append(
                about("too_late", snapshot, times, row, time=snapshot.time(doors.closes_s[row]))
            )
        elif (note := closed_remark(snapshot, doors, row)) not in answer.guidance:
            answer.notes.append(note)


def _suitable(snapshot: Snapshot, request: Request, service: str | None) -> Flags:
    """A general emergency department takes anyone, so it competes for every service."""
    suitable = snapshot.offering(service or GENERAL)
    if service is not None:
        if service not in SPECIALITIES and not suitable.any():
            offered = ", ".join(sorted(name for name, rows in snapshot.services.items() if rows.any()))
            raise InputError(f"No hospital here lists that service. Ask for emergency, or one of: {offered}.")
        suitable = suitable | snapshot.takes_anyone
    if request.with_emergency:
        suitable = suitable & snapshot.emergency
    if request.min_level is not None:
        suitable = suitable & (snapshot.level >= request.min_level)
    return suitable


def _specialist_note(
    snapshot: Snapshot, service: str | None, times: Times, rows: Positions, best: Positions
) -> list[Remark]:
    """Someone who asked for a service and is shown none is told where it is."""
    if service is None or (offers := snapshot.offering(service))[best].any():
        return []
    if not len(rows := rows[offers[rows]]):
        return [Remark("no_specialist")]
    return [about("nearest_specialist", snapshot, times, rows[ordering_min(times)[rows].argmin()])]


def _order(
    snapshot: Snapshot,
    request: Request,
    service: str | None,
    times: Times,
    doors: Doors,
    rows: Positions,
    arrive_s: Floats,
    wait_min: Floats,
    last_wait_min: Floats,
    now_s: float,
    opened: RoutesOpened | None,
) -> Ranked:
    settings, crowding = snapshot.settings, snapshot.crowding
    travel_min, level, may_be_closed = (
        ordering_min(times)[rows],
        snapshot.level[rows],
        doors.may_be_closed[rows],
    )
    department = snapshot.emergency[rows]
    # What a closed door shows is no measure of anything.
    wait_min[may_be_closed] = np.nan
    count = np.where(may_be_closed, np.nan, crowding.counts.expected(rows, arrive_s, now_s)[:, 0])
    pressure, no_wait = crowding.pressure(rows, count), np.isnan(wait_min[:, 0])
    doubtful = _doubtful(snapshot, doors, rows, arrive_s, no_wait, count)
    guessed = precedence.is_long_guess(times.basis[rows], times.distance_km[rows])

    charge_min = charges_min(travel_min, wait_min[:, 0], pressure, last_wait_min, settings)
    charge_min = precedence.no_gain_from_distance(charge_min, travel_min, guessed & no_wait, may_be_closed)
    plain = costs(travel_min, charge_min, level, not no_wait.all(), request.prefer, settings)
    detour_min = np.zeros(len(rows))
    if opened is not None:
        detour_min = _detours_min(snapshot, service, opened, rows, plain, no_wait, pressure, now_s)
        detour_min = precedence.no_gain_from_distance(
            detour_min, travel_min, guessed & no_wait, may_be_closed
        )

    # At equal cost, what is better known goes first.
    free = cost = plain + detour_min + 1e-7 * no_wait + 1e-7 * np.isnan(pressure)
    specialist = too_far = np.zeros(len(rows), bool)
    if service is not None:
        specialist = snapshot.offering(service)[rows]
        doubtful |= ~specialist & ~department
        general = snapshot.takes_anyone[rows]
        general = general & ~doubtful if (general & ~doubtful).any() else general
        cost, too_far = precedence.specialists_first(cost, travel_min, service, specialist, general, guessed)
    clinic = ~department & ~snapshot.takes_anyone[rows]
    held = precedence.sure_ones_first(cost, travel_min, doubtful, department, clinic)
    best = held.argsort(kind="stable")[: request.limit]

    first, why_first = best[0], "first_balance" if np.isnan(level).all() else "first_balance_level"
    if specialist[first] and free[first] > free.min():
        why_first = "first_specialist"
    elif (held > cost)[free.argmin()] and free[first] > free.min():
        why_first = "first_sure"
    elif too_far[free.argmin()]:
        why_first = "first_near"
    elif plain[first] > plain.min():
        why_first = "first_others_sent"
    elif not no_wait[first] and request.prefer == "balanced":
        why_first = "first_soonest_known" if no_wait[travel_min < plain[first]].any() else "first_soonest"
    elif travel_min[first] == travel_min.min():
        why_first = "first_nearest"
    elif no_wait[first] and np.isnan(pressure[first]):
        why_first = "first_level" if level[first] > level[travel_min.argmin()] else "first_near"
    elif request.prefer != "balanced":
        why_first = f"first_{request.prefer}"
    passed_over = (detour_min[best] > 0) & (plain[best] < np.maximum.accumulate(plain[best]))
    passed_over &= free[best] >= np.maximum.accumulate(free[best])
    return Ranked(
        rows=rows[best],
        arrive_s=arrive_s[best],
        wait_min=wait_min[best],
        people=count[best],
        passed_over=passed_over,
        doubtful=(held > cost)[best],
        too_far=too_far[best],
        why_first=why_first,
        nearest_min=float(travel_min.min()),
    )


def _doubtful(
    snapshot: Snapshot, doors: Doors, rows: Positions, arrive_s: Floats, no_wait: Flags, count: Floats
) -> Flags:
    """Where a patient may find the door shut."""
    # Maps mark health centres as emergency departments. One that shows no patients may well shut at night.
    keeps_nights = snapshot.emergency[rows] & ~(snapshot.clinic_by_name[rows] & no_wait & ~(count > 0))
    about_to_close = no_wait & (doors.closes_s[rows] < arrive_s + _TIME_TO_BE_SEEN_S)
    return (
        doors.may_be_closed[rows]
        | about_to_close
        | ((doors.hours_unknown & doors.night)[rows] & ~keeps_nights)
    )


def _detours_min(
    snapshot: Snapshot,
    service: str | None,
    opened: RoutesOpened,
    rows: Positions,
    cost: Floats,
    no_wait: Flags,
    pressure: Floats,
    now_s: float,
) -> Floats:
    settings, crowding, waits = snapshot.settings, snapshot.crowding, snapshot.waits(service)
    as_of_s = np.where(waits.fresh_until_s >= now_s, waits.as_of_s, crowding.counts.as_of_s)
    # With only a count, one more person weighs what they would if the count showed them.
    each_min = np.where(
        no_wait, settings.crowding_min / crowding.normal[rows], snapshot.min_per_patient[rows]
    )
    added_min = np.where(no_wait & np.isnan(pressure), np.nan, opened.unseen(as_of_s, now_s)[rows] * each_min)
    return detours_min(cost, added_min, (now_s - as_of_s[rows]) / 60, settings)

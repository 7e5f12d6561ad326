"""The entries of a ranking, each with why it stands where it does. Only those returned are built."""

from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from carecast.arrays import Flags, Floats
from carecast.recommend.answers import Entry, Remark
from carecast.recommend.crowding import WORDS, levels
from carecast.recommend.opening import Doors
from carecast.recommend.outlook import Positions
from carecast.recommend.precedence import is_long_guess
from carecast.recommend.snapshot import ShownWait, Snapshot, known
from carecast.recommend.wording import wait_after_trip_min, whole_min
from carecast.times import HOUR_S
from carecast.travel import Times

_CLOSING_SOON_MIN = 90
_SHORT_HISTORY_H = 72


class Ranked(NamedTuple):
    """The best hospitals in order, and what is expected on arrival at each."""

    rows: Positions
    arrive_s: Floats
    wait_min: Floats
    """Rows by three: expected, 10% and 90%."""
    people: Floats
    passed_over: Flags
    """Whether it would stand higher, but for those lately sent there."""
    doubtful: Flags
    """Whether it would stand higher, were it sure to be open."""
    too_far: Flags
    """Whether it would stand higher, were it not a specialist beyond the detour."""
    why_first: str
    nearest_min: float


def emergency_entries(
    snapshot: Snapshot, times: Times, rows: Positions, doors: Doors, arrive_s: Floats
) -> list[Entry]:
    """No wait or crowding is given: the sickest are seen first, and a figure could put someone off going."""
    entries = _bare_entries(snapshot, times, rows)
    for entry, row in zip(entries, rows.tolist(), strict=True):
        if not entry.emergency:
            entry.reasons.append(Remark("department_unconfirmed"))
        elif not doors.may_be_closed[row]:
            entry.reasons.append(Remark("by_travel_alone"))
        if takes := snapshot.takes(row):
            entry.reasons.append(Remark("takes_only", {"takes": takes}))
        _add_warnings(entry, snapshot, doors, row, arrive_s[row])
    return entries


def ranked_entries(
    snapshot: Snapshot, service: str | None, times: Times, ranked: Ranked, doors: Doors, now_s: float
) -> list[Entry]:
    rows, crowding = ranked.rows, snapshot.crowding
    entries = _bare_entries(snapshot, times, rows)
    columns = (
        rows,
        ranked.wait_min,
        snapshot.waits(service).bounds[rows],
        ranked.people / crowding.yardstick[rows],
        levels(crowding.pressure(rows, ranked.people)),
    )
    # What the patient will meet comes first, then why it ranks there, then what to look out for.
    for entry, row, wait_min, bounds, share, level in zip(
        entries, *(each.tolist() for each in columns), strict=True
    ):
        if wait_min[0] == wait_min[0]:
            _add_wait(entry, ShownWait.of(wait_min, bounds))
        if entry.wait_min is not None and (priorities := snapshot.waits(service).priorities[row]):
            entry.reasons.append(Remark("wait_of_priorities", {"priorities": priorities}))
        if share == share:
            _add_crowding(entry, snapshot, row, share, level)
        if not doors.may_be_closed[row]:
            _add_freshness(entry, snapshot, row, now_s, service)
    offers = snapshot.offering(service)[rows].tolist() if service else [False] * len(rows)
    _add_why_first(entries[0], ranked)
    for n, (above, entry) in enumerate(pairwise(entries), 1):
        if ranked.doubtful[n] or ranked.too_far[n]:
            entry.reasons.append(Remark("below_sure" if ranked.doubtful[n] else "below_detour"))
        elif not ranked.passed_over[n] and entry.travel_min is not None:
            entry.reasons.append(_why_below(above, entry, offers[n - 1] and not offers[n]))
    more = (
        rows,
        ranked.arrive_s,
        ranked.passed_over,
        *snapshot.quietest(rows, ranked.arrive_s, now_s, service),
    )
    for entry, specialist, row, arrive_s, passed_over, quietest_s, saved, by_wait in zip(
        entries, offers, *(each.tolist() for each in more), strict=True
    ):
        if passed_over:
            entry.reasons.append(Remark("others_sent"))
        if specialist:
            entry.reasons.append(Remark("has_service"))
        elif service:
            entry.reasons.append(Remark("takes_anyone" if entry.emergency else "department_unconfirmed"))
        _add_warnings(entry, snapshot, doors, row, arrive_s)
        if quietest_s == quietest_s:
            entry.quietest_at = snapshot.time(quietest_s)
            later = quietest_s > arrive_s
            entry.reasons.append(
                _go_later(entry.quietest_at, saved, by_wait) if later else Remark("quietest_now")
            )
    return entries


def has_long_guess(entry: Entry) -> bool:
    """Whether to show the straight-line distance in place of a travel time."""
    return bool(is_long_guess(entry.travel_basis, entry.distance_km))


def _add_warnings(entry: Entry, snapshot: Snapshot, doors: Doors, row: int, arrive_s: float) -> None:
    if doors.may_be_closed[row]:
        entry.reasons.append(Remark("maybe_shut"))
    elif doors.hours_unknown[row]:
        entry.reasons.append(Remark("hours_unknown"))
    elif doors.closes_s.item(row) < arrive_s + 60 * (
        _CLOSING_SOON_MIN + (entry.wait_min or entry.wait_low_min or 0)
    ):
        entry.reasons.append(Remark("closes_soon", {"time": snapshot.time(doors.closes_s[row])}))
    if has_long_guess(entry):
        entry.reasons.append(Remark("long_guess", {"distance_km": entry.distance_km}))


def _add_why_first(entry: Entry, ranked: Ranked) -> None:
    entry.reasons.append(Remark(ranked.why_first))
    farther_min = whole_min(entry.travel_min or 0) - whole_min(ranked.nearest_min)
    if farther_min > 0 and not has_long_guess(entry):
        entry.reasons.append(Remark("not_nearest", {"farther_min": farther_min}))


def _go_later(time: datetime, saved: float, by_wait: bool) -> Remark:
    if saved != saved:
        return Remark("quietest_at", {"time": time})
    if by_wait:
        return Remark("quietest_wait", {"time": time, "saved_min": round(saved, 1)})
    return Remark("quietest_crowd", {"time": time, "percent": round(saved * 20) * 5})


def _bare_entries(snapshot: Snapshot, times: Times, rows: Positions) -> list[Entry]:
    entries: list[Entry] = []
    for row, distance_km, travel_min in zip(
        rows.tolist(), times.distance_km[rows].tolist(), times.travel_min[rows].tolist(), strict=True
    ):
        hospital = snapshot.hospitals[row]
        entries.append(
            Entry(
                rank=len(entries) + 1,
                hospital_id=hospital.id,
                name=hospital.name,
                distance_km=round(distance_km, 2),
                travel_min=known(travel_min),
                travel_basis=times.basis[row],
                level=hospital.level,
                emergency=hospital.emergency,
                phone=hospital.phone,
                address=hospital.address,
                reasons=[] if travel_min == travel_min else [Remark("no_route")],
            )
        )
    return entries


def _has_wait(entry: Entry) -> bool:
    return entry.wait_min is not None or entry.wait_low_min is not None


def _add_wait(entry: Entry, shown: ShownWait) -> None:
    entry.wait_min, entry.wait_min_q10, entry.wait_min_q90, entry.wait_low_min, entry.wait_high_min = shown
    if shown.wait_low_min is not None:
        entry.reasons.append(Remark("posted_wait", {"bounds": (shown.wait_low_min, shown.wait_high_min)}))
    if entry.wait_min is None or entry.travel_min is None:
        return
    entry.seen_min, entry.seen_min_q10, entry.seen_min_q90 = (
        None if wait is None else round(entry.travel_min + wait, 1) for wait in shown[:3]
    )
    if shown.wait_low_min is not None:
        return
    values = {"seen_min": entry.seen_min}
    if (
        entry.seen_min_q10 is None
        or entry.seen_min_q90 is None
        or entry.seen_min_q90 < entry.seen_min_q10 + 1
    ):
        entry.reasons.append(Remark("seen_in", values))
    else:
        values |= {"low_min": entry.seen_min_q10, "high_min": entry.seen_min_q90}
        entry.reasons.append(Remark("seen_in_range", values))


def _add_crowding(entry: Entry, snapshot: Snapshot, row: int, share: float, level: int) -> None:
    crowding = snapshot.crowding
    entry.crowding, entry.crowding_word = round(share, 2), WORDS[level]
    entry.crowding_basis = crowding.basis[row]
    kind = f"crowding_{entry.crowding_basis}"
    values = {"word": entry.crowding_word, "percent": round(entry.crowding * 100)}
    if entry.crowding_basis == "own_history" and crowding.counts.history_h.item(row) < _SHORT_HISTORY_H:
        kind, values["hours"] = "crowding_short_history", round(crowding.counts.history_h[row])
    entry.reasons.append(Remark(kind, values))


def _add_freshness(entry: Entry, snapshot: Snapshot, row: int, now_s: float, service: str | None) -> None:
    freshness, as_of_s = snapshot.freshness(row, now_s, _has_wait(entry), service)
    if freshness == "fresh":
        entry.as_of = snapshot.time(as_of_s)
        if not _has_wait(entry) and entry.crowding is None:
            counted = snapshot.crowding.counts.fresh_until_s[row] >= now_s
            entry.reasons.append(Remark("no_yardstick" if counted else "no_wait_then"))
        elif as_of_s < now_s - snapshot.settings.stale_after_h * HOUR_S:
            entry.reasons.append(Remark("wait_from_old_log", {"time": entry.as_of}))
    else:
        values = {"time": snapshot.time(as_of_s)} if freshness == "stale" else {}
        entry.reasons.append(Remark(f"data_{freshness}", values))


def _why_below(above: Entry, entry: Entry, lacks_service: bool) -> Remark:
    """What the entry above has that this one lacks. Differences are those of the figures as they are shown."""
    farther_min = whole_min(entry.travel_min or 0) - whole_min(above.travel_min or 0)
    if farther_min > 0 and (has_long_guess(entry) or has_long_guess(above)):
        return Remark("below_far", {"rank": above.rank})
    waits = [
        max(wait_after_trip_min(each.seen_min, each.travel_min), 0)
        for each in (entry, above)
        if each.seen_min is not None and each.travel_min is not None and each.wait_low_min is None
    ]
    farther = {"farther_min": farther_min} if farther_min > 0 else {}
    longer = {"longer_min": waits[0] - waits[1]} if len(waits) == 2 and waits[0] > waits[1] else {}
    if farther or longer:
        kind = "below_both" if farther and longer else "below_farther" if farther else "below_longer_wait"
        return Remark(kind, {"rank": above.rank, **farther, **longer})
    if lacks_service:
        kind = "below_specialist"
    elif _has_wait(above) and _has_wait(entry) and len(waits) < 2:
        kind = "below_posted"
    elif _has_wait(above) and not _has_wait(entry):
        kind = "below_no_wait"
    elif above.crowding is not None and entry.crowding is None and not _has_wait(entry):
        kind = "below_no_data"
    elif not _has_wait(entry) and _busier(entry, above):
        kind = "below_busier_than_usual" if entry.crowding_basis == "own_history" else "below_busier"
    elif above.level is not None and (entry.level is None or entry.level < above.level):
        kind = "below_level"
    else:
        kind = "below_close"
    return Remark(kind, {"rank": above.rank})


def _busier(entry: Entry, other: Entry) -> bool:
    if entry.crowding_word is None or other.crowding_word is None:
        return False
    if entry.crowding_basis == other.crowding_basis:
        return (entry.crowding or 0) > (other.crowding or 0)
    return WORDS.index(entry.crowding_word) > WORDS.index(other.crowding_word)

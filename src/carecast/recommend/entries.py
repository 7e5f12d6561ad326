"""The entries of a ranking, each with why it stands where it does. Only those returned are built."""

from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from carecast.recommend.answers import Entry, Remark
from carecast.recommend.crowding import WORDS, levels
from carecast.recommend.hours import OPEN, UNKNOWN
from carecast.recommend.outlook import Floats, Positions
from carecast.recommend.snapshot import Snapshot, known
from carecast.times import HOUR_S
from carecast.travel import Times

SAME_MIN = 0.6
"""Times that differ by less are not told apart."""
_CLOSING_SOON_MIN = 90
_SHORT_HISTORY_H = 72


class Ranked(NamedTuple):
    """The best hospitals in order, and what is expected on arrival at each."""

    rows: Positions
    arrive_s: Floats
    wait_min: Floats
    """Rows by three: expected, 10% and 90%."""
    people: Floats
    maybe_shut: NDArray[np.bool_]
    passed_over: NDArray[np.bool_]
    """Whether it would stand higher, but for those lately sent there."""
    why_first: list[Remark]


def emergency_entries(
    snapshot: Snapshot, times: Times, rows: Positions, state: NDArray[np.int8]
) -> list[Entry]:
    """No wait or crowding is given: the sickest are seen first, and a figure could put someone off going."""
    entries = _bare_entries(snapshot, times, rows)
    for entry, row in zip(entries, rows.tolist(), strict=True):
        entry.reasons.append(Remark("by_travel_alone" if entry.emergency else "department_unconfirmed"))
        if state[row] == UNKNOWN:
            entry.reasons.append(Remark("hours_unknown"))
    return entries


def ranked_entries(
    snapshot: Snapshot,
    service: str | None,
    times: Times,
    ranked: Ranked,
    state: NDArray[np.int8],
    until_s: Floats,
    now_s: float,
) -> list[Entry]:
    rows, crowding = ranked.rows, snapshot.crowding
    entries = _bare_entries(snapshot, times, rows)
    columns = (
        rows,
        ranked.wait_min,
        ranked.people / crowding.yardstick[rows],
        levels(crowding.pressure(rows, ranked.people)),
    )
    # What the patient will meet comes first, then why it ranks there, then what to look out for.
    for entry, row, wait_min, share, level in zip(entries, *(each.tolist() for each in columns), strict=True):
        _add_wait(entry, wait_min)
        if share == share:
            _add_crowding(entry, snapshot, row, share, level)
        _add_freshness(entry, snapshot, row, now_s, service)
    entries[0].reasons += ranked.why_first
    explained = (ranked.passed_over | ranked.maybe_shut).tolist()
    for above, entry, has_reason in zip(entries, entries[1:], explained[1:], strict=False):
        if not has_reason and entry.travel_min is not None:
            entry.reasons.append(_why_below(above, entry))
    quietest = snapshot.quietest(rows, ranked.arrive_s, now_s, service)
    more = (rows, ranked.arrive_s, ranked.passed_over, ranked.maybe_shut, *quietest)
    for entry, row, arrive_s, passed_over, maybe_shut, quietest_s, saved, by_wait in zip(
        entries, *(each.tolist() for each in more), strict=True
    ):
        if maybe_shut:
            entry.reasons.append(Remark("maybe_shut"))
        if passed_over:
            entry.reasons.append(Remark("others_sent"))
        if state[row] == UNKNOWN:
            entry.reasons.append(Remark("hours_unknown"))
        elif state[row] == OPEN and until_s[row] < arrive_s + 60 * (
            _CLOSING_SOON_MIN + (entry.wait_min or 0)
        ):
            entry.reasons.append(Remark("closes_soon", {"time": snapshot.time(until_s[row])}))
        if quietest_s == quietest_s:
            entry.quietest_at = snapshot.time(quietest_s)
            later = quietest_s > arrive_s
            entry.reasons.append(
                _go_later(entry.quietest_at, saved, by_wait) if later else Remark("quietest_now")
            )
    return entries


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


def _add_wait(entry: Entry, wait_min: list[float]) -> None:
    entry.wait_min, entry.wait_min_q10, entry.wait_min_q90 = waits = list(map(known, wait_min))
    if entry.wait_min is None or entry.travel_min is None:
        return
    entry.seen_min, entry.seen_min_q10, entry.seen_min_q90 = (
        None if wait is None else round(entry.travel_min + wait, 1) for wait in waits
    )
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
    if entry.crowding_basis == "own_history" and crowding.counts.history_h[row] < _SHORT_HISTORY_H:
        kind, values["hours"] = "crowding_short_history", round(crowding.counts.history_h[row])
    entry.reasons.append(Remark(kind, values))


def _add_freshness(entry: Entry, snapshot: Snapshot, row: int, now_s: float, service: str | None) -> None:
    freshness, as_of_s = snapshot.freshness(row, now_s, entry.wait_min is not None, service)
    if freshness == "fresh":
        entry.as_of = snapshot.time(as_of_s)
        if entry.wait_min is None and entry.crowding is None:
            counted = snapshot.crowding.counts.fresh_until_s[row] >= now_s
            entry.reasons.append(Remark("no_yardstick" if counted else "no_wait_then"))
        elif as_of_s < now_s - snapshot.settings.stale_after_h * HOUR_S:
            entry.reasons.append(Remark("wait_from_old_log", {"time": entry.as_of}))
    else:
        values = {"time": snapshot.time(as_of_s)} if freshness == "stale" else {}
        entry.reasons.append(Remark(f"data_{freshness}", values))


def _why_below(above: Entry, entry: Entry) -> Remark:
    """What the entry above has that this one lacks."""
    farther_min = round((entry.travel_min or 0) - (above.travel_min or 0), 1)
    both_wait = entry.wait_min is not None and above.wait_min is not None
    longer_min = round((entry.wait_min or 0) - (above.wait_min or 0), 1) if both_wait else 0.0
    farther = {"farther_min": farther_min} if farther_min >= SAME_MIN else {}
    longer = {"longer_min": longer_min} if longer_min >= SAME_MIN else {}
    if farther or longer:
        kind = "below_both" if farther and longer else "below_farther" if farther else "below_longer_wait"
        return Remark(kind, {"rank": above.rank, **farther, **longer})
    if above.wait_min is not None and entry.wait_min is None:
        kind = "below_no_wait"
    elif above.crowding is not None and entry.crowding is None and entry.wait_min is None:
        kind = "below_no_data"
    elif entry.wait_min is None and _busier(entry, above):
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

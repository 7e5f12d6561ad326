"""Visits written as the HL7 v2 messages that a hospital would have sent of them. The patients' names are made up."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from carecast.tables import visits_schema

COLUMNS = {"started_at": "PV1-7", "decided_at": "A14"}
"""The `columns` to read them with. The doctor's field is first filled when the patient is seen."""

_DISPOSITIONS = {"discharged": "01", "transferred": "02", "left": "07", "admitted": "09", "died": "20"}
_ESCAPES = str.maketrans(
    {"\\": "\\E\\", "|": "\\F\\", "^": "\\S\\", "~": "\\R\\", "&": "\\T\\", "\r": " ", "\n": " "}
)
_DOCTOR = "D1^Simulated^Doctor"
_NOTICE = timedelta(days=1)
_SECOND = timedelta(seconds=1)

Visit = dict[str, Any]
Draft = tuple[datetime, str, list[str]]
"""When it is sent, its type, and its segments after PID."""


def as_messages(
    visits: pl.DataFrame, mistakes: float = 0.0, rng: np.random.Generator | None = None
) -> list[tuple[datetime, bytes]]:
    """Each message with the time that it is sent, in that order. Every visit needs an id.

    A log with no bookings is of emergency visits. The share `mistakes` of the visits have a wrong entry that is then
    taken back, so the messages still come to the same visits.
    """
    rng = rng or np.random.default_rng(0)
    missing = {name: pl.lit(None) for name in visits_schema(None) if name not in visits}
    visits = visits.with_columns(**missing)
    booked = set(visits.drop_nulls("scheduled_at")["hospital_id"])
    drafts = []
    for visit, chance in zip(visits.iter_rows(named=True), rng.random(visits.height), strict=True):
        visit["class"] = "O" if visit["hospital_id"] in booked else "E"
        own = list(_course(visit))
        if chance < mistakes and visit["arrived_at"]:
            own += _mistake(visit, int(rng.integers(4)))
        drafts += [(visit, draft) for draft in own]
    drafts.sort(key=lambda each: _instant(each[1][0]))
    return [(draft[0], _written(visit, draft, number)) for number, (visit, draft) in enumerate(drafts, 1)]


def _course(visit: Visit) -> Iterator[Draft]:
    ordered, scheduled, arrived = visit["ordered_at"], visit["scheduled_at"], visit["arrived_at"]
    number = _text(visit["visit_id"])
    if ordered:
        yield ordered, "ORM^O01^ORM_O01", [_pv1(visit), f"ORC|NW|{number}|||||||{_stamp(ordered)}"]
    if scheduled:
        sent = ordered or _later(min(scheduled, arrived or scheduled), -_NOTICE)
        yield sent, "SIU^S12^SIU_S12", [f"SCH|{number}", f"TQ1|1||||||{_stamp(scheduled)}", _pv1(visit)]
    # A priority with no time of its own is known on arrival.
    triage = [f"OBX|1|CWE|11283-9^Acuity^LN||{_text(visit['priority'])}||||||F"] if visit["priority"] else []
    if arrived:
        yield arrived, "ADT^A04^ADT_A01", [_pv1(visit, arrived), *([] if visit["triaged_at"] else triage)]
    if triaged := visit["triaged_at"]:
        yield triaged, "ADT^A08^ADT_A01", [_pv1(visit, triaged), *triage]
    if started := visit["started_at"]:
        yield started, "ADT^A08^ADT_A01", [_pv1(visit, started)]
    if decided := visit["decided_at"]:
        yield decided, "ADT^A14^ADT_A05", [_pv1(visit, decided)]
    if gone := visit["ended_at"] or visit["left_at"]:
        ending = {36: _DISPOSITIONS.get(visit["outcome"], ""), 45: _stamp(gone)}
        yield gone, "ADT^A03^ADT_A03", [_pv1(visit, gone, ending)]


def _mistake(visit: Visit, which: int) -> list[Draft]:
    """Made a second after the arrival, and taken back a second later."""
    made, undone = (_later(visit["arrived_at"], seconds * _SECOND) for seconds in (1, 2))
    others = [visit[name] for name in ("started_at", "decided_at", "ended_at", "left_at") if visit[name]]
    if any(_instant(time) <= _instant(undone) for time in others):
        which = 0
    wrong, cancel, fields, taken_back = (
        ("A04", "A11", {19: _text(f"{visit['visit_id']}-twice")}, None),
        ("A03", "A13", {36: "01", 45: _stamp(made)}, {}),
        ("A06", "A11", {2: "I", 44: _stamp(made)}, None),
        ("A08", "A08", {7: _DOCTOR}, {7: '""'}),
    )[which]
    return [
        (made, f"ADT^{wrong}", [_pv1(visit, made, fields)]),
        (undone, f"ADT^{cancel}", [_pv1(visit, undone, fields if taken_back is None else taken_back)]),
    ]


def _pv1(visit: Visit, now: datetime | None = None, own: dict[int, str] | None = None) -> str:
    """As it stands at `now`, or before the visit."""

    def is_past(name: str) -> bool:
        return bool(now and visit[name] and _instant(visit[name]) <= _instant(now))

    fields = {
        1: "1",
        2: visit["class"],
        7: _DOCTOR if is_past("started_at") else "",
        10: _text(visit["service"]),
        19: _text(visit["visit_id"]),
        44: _stamp(visit["arrived_at"]) if is_past("arrived_at") else "",
    } | (own or {})
    return "|".join(["PV1", *(fields.get(position, "") for position in range(1, 46))]).rstrip("|")


def _written(visit: Visit, draft: Draft, number: int) -> bytes:
    sent, kind, segments = draft
    header = (
        f"MSH|^~\\&|SIMULATED|{_text(visit['hospital_id'])}|CARECAST||{_stamp(sent)}||{kind}|{number}|T|2.5.1"
    )
    patient = f"PID|1||MRN-{_text(visit['visit_id'])}^^^SIMULATED^MR||Simulated^Patient||19800101|U|||1 Made-up Street"
    event = [f"EVN|{kind[4:7]}|{_stamp(sent)}"] if kind.startswith("ADT") else []
    before = 2 if kind.startswith("SIU") else 0
    lines = [f"{header}||||||UNICODE UTF-8", *event, *segments[:before], patient, *segments[before:]]
    return "".join(f"{line}\r" for line in lines).encode()


def _stamp(time: datetime) -> str:
    fraction = f".{time.microsecond // 1000:03}" if time.microsecond else ""
    return f"{time:%Y%m%d%H%M%S}{fraction}{time:%z}"


def _text(value: object) -> str:
    return "" if value is None else str(value).translate(_ESCAPES)


def _instant(time: datetime) -> datetime:
    """Python compares and adds the times of one zone by the clock, even in the hour that repeats."""
    return time.astimezone(UTC) if time.tzinfo else time


def _later(time: datetime, span: timedelta) -> datetime:
    return (_instant(time) + span).astimezone(time.tzinfo) if time.tzinfo else time + span

"""Keep events, so that a later message can complete or cancel a visit, and keep `visits` equal to their fold.

A visit that messages made has a negative `number`. Where an export lists it too, the export's row waits in `SHADOWED`,
and fills in what the messages lack.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import islice
from typing import NamedTuple

import msgspec
import polars as pl
from msgspec.structs import replace

from carecast.inputs.visits.derived import derive
from carecast.inputs.visits.tables import EVENTS, SHADOWED, VISITS, note_change, placed
from carecast.privacy import hash_text, keyed_hash
from carecast.readers.event_sources import wanted_visits
from carecast.store.store import Session
from carecast.store.tables import without
from carecast.tabular.report import Report
from carecast.times import NEVER_MS, as_times
from carecast.visits.events import DELETED, EMERGENCY, Event, EventType, identity, is_wanted, regroup
from carecast.visits.exports import FIELDS
from carecast.visits.folding import Visit, as_frame, fold_events

BATCH = 20_000

_LAST_NUMBER = "visits/last_event"
_CLASSES = "visits/classes"
"""For each hospital, "emergency" if it has such visits, and the classes that were asked for."""
_MOST_COPIES = 4
"""Of an event that ingest after ingest repeats, as a poll does. It stays until all these ingests are undone."""
_SAME_VISIT = timedelta(days=1)
_SHOWN = ["hospital_id", "visit_id", *FIELDS, "number"]
_decoder, _encoder = msgspec.json.Decoder(Event), msgspec.json.Encoder()


class Refolded(NamedTuple):
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    removed: int = 0


def hashed(event: Event, key: bytes) -> Event:
    """As it may be stored. Even its checksum could confirm a guess at a message."""
    return replace(
        event,
        visit=keyed_hash(event.visit, key),
        link=event.link and keyed_hash(event.link, key),
        digest=int(keyed_hash(f"\x1f{event.digest}", key)[:8], 16),
    )


def as_rows(events: Sequence[Event], asked: Iterable[str] | None) -> pl.DataFrame:
    """Of `hashed` events. Each is kept for as long as its visit, so its `time` is the visit's where it knows that."""
    times = [
        next((t for t in (e.scheduled, e.admit_at) if t is not None and t != DELETED), e.at) for e in events
    ]
    rows = pl.DataFrame(
        {
            "visit_id": [event.visit for event in events],
            "link": pl.Series([event.link for event in events], dtype=pl.String),
            "hospital_id": [event.hospital_id for event in events],
            "time": as_times(pl.Series(times, dtype=pl.Int64).clip(-NEVER_MS, NEVER_MS) * 1000, "UTC"),
            "emergency": [e.patient_class == EMERGENCY and e.type > EventType.BOOKING for e in events],
            "event": [_encoder.encode(event).decode() for event in events],
        }
    )
    return rows.with_columns(
        _as_hashes(pl.col("visit_id", "link")),
        classes=pl.lit(None if asked is None else ",".join(asked), pl.String),
    )


def keep(session: Session, ingest: int, rows: pl.DataFrame) -> None:
    """Follow it with `refold`."""
    last = session.record(_LAST_NUMBER, int) or 0
    rows = rows.unique("event", keep="first", maintain_order=True)
    session.table(EVENTS, ingest=ingest).insert(
        rows.with_row_index("number", 1).with_columns(pl.col("number").cast(pl.Int64) + last)
    )
    session.save_record(_LAST_NUMBER, last + rows.height)


def review_classes(session: Session, new: pl.DataFrame | None = None) -> set[str]:
    """Take in the `new` rows, or else look at all. Returns the visits of the hospitals whose classes changed."""
    before = session.record(_CLASSES, dict[str, set[str]]) or {}
    after = {} if new is None else {hospital: set(classes) for hospital, classes in before.items()}
    distinct = f"SELECT DISTINCT hospital_id, emergency, classes FROM {EVENTS.name}"
    found = (
        session.transaction.execute(distinct).fetchall()
        if new is None
        else new.select("hospital_id", "emergency", "classes").unique().rows()
    )
    for hospital, emergency, classes in found:
        if own := {
            *[EMERGENCY] * emergency,
            *(f"asked {name}" for name in (classes or "").split(",") if name),
        }:
            after.setdefault(hospital, set()).update(own)
    if not (changed := [each for each in before | after if before.get(each) != after.get(each)]):
        return set()
    session.save_record(_CLASSES, {hospital: sorted(classes) for hospital, classes in after.items()})
    return visits_with_events(session, hospital_id=changed)


def visits_with_events(session: Session, **where: object) -> set[str]:
    batches = session.table(EVENTS, **where).batches(columns=["visit_id"])
    return {id_ for batch in batches for id_ in hash_text(batch["visit_id"].unique())}


def related(session: Session, ids: Collection[str]) -> dict[int, tuple[Event, int, str | None]]:
    """By number, each event of these visits and of any that share a booking or were merged with them.

    Beside it are its ingest and the classes that were asked for with it.
    """
    sql, found = session.transaction, {}
    seen: dict[str, set[str]] = {"visit_id": set(), "link": set()}
    wanted = {"visit_id": set(ids), "link": set(ids)}
    while any(wanted.values()):
        for column, values in wanted.items():
            if not (asked := sorted(values)):
                continue
            seen[column].update(asked)
            among, parameter = sql.among(column, asked)
            query = f"SELECT number, event, ingest, classes FROM {EVENTS.name} WHERE {among}"
            for number, content, ingest, classes in sql.execute(query, [parameter]).fetchall():
                if number not in found:
                    event = _decoder.decode(content)
                    found[number] = event, ingest, classes
                    reached = [event.visit, *[str(event.link)] * (event.type is EventType.MERGE)]
                    wanted["visit_id"].update(reached)
                    wanted["link"].update(reached, filter(None, [event.link]))
            values -= seen[column]
        wanted = {column: values - seen[column] for column, values in wanted.items()}
    return dict(sorted(found.items()))


def with_aliases(session: Session, ids: Collection[str]) -> list[str]:
    """These visits' hashes, and those under which their bookings or earlier numbers are kept."""
    by_visit: dict[str, list[Event]] = {}
    for event, _, _ in related(session, ids).values():
        by_visit.setdefault(event.visit, []).append(event)
    regroup(by_visit)
    groups = ({event.visit for event in events} for events in by_visit.values())
    return sorted(set(ids).union(*(group for group in groups if not group.isdisjoint(ids))))


def refold(
    session: Session,
    ids: Collection[str],
    ingest: int | None,
    rows: Counter[str] | None = None,
    report: Report | None = None,
) -> Refolded:
    """Make the visits with these hashes what their events come to, and count their hours again.

    `rows` has how many messages the ingest brought for each. Those of visits that do not count go into `report`.
    """
    left, totals, changes = set(ids), Refolded(), []
    rows, report = Counter(rows), report or Report()
    while left:
        some = set(islice(left, BATCH))
        events = related(session, some)
        some |= {event.visit for event, _, _ in events.values()}
        left -= some
        own = Counter({id_: rows.pop(id_) for id_ in some if id_ in rows})
        _drop_copies(session, events)
        counted, changed = _store(
            session, sorted(some), _visits_of(session, events, own, report), ingest, own
        )
        totals = Refolded(*map(sum, zip(totals, counted, strict=True)))
        changes.append(changed)
    if changes and (changed := pl.concat(changes)).height:
        derive(session, changed, ingest)
    return totals


@contextmanager
def beneath_messages(session: Session, ids: Collection[str] | None, ingest: int | None) -> Iterator[None]:
    """Within it, `VISITS` also holds the exports' own rows of these visits, or of all. Change only those."""
    if session.record(_LAST_NUMBER, int) is None:
        yield
        return
    where = {} if ids is None else {"visit_id": list(ids)}
    shadowed = session.table(SHADOWED, **where).read()
    session.table(SHADOWED).remove(shadowed)
    session.table(VISITS).insert(shadowed)
    if shadowed.height:
        note_change(session, shadowed.height)
    yield
    both = set(hash_text(shadowed["visit_id"])) if ids is None else visits_with_events(session, **where)
    refold(session, both, ingest)


def expire_idle_events(session: Session, now: datetime, days: int) -> int:
    """Drop the old events of what is no visit, as when it was cancelled. The others go with their visits."""
    table = session.table(EVENTS)
    if (latest := table.latest(now)) is None:
        return 0
    old = table.read(end=latest - timedelta(days=days), columns=["visit_id", "number"])
    visits = session.table(VISITS, visit_id=hash_text(old["visit_id"].unique()).to_list()).read(
        columns=["visit_id"]
    )
    table.remove(idle := old.join(visits, on="visit_id", how="anti"))
    return idle.height


def _drop_copies(session: Session, events: dict[int, tuple[Event, int, str | None]]) -> None:
    """The first copy stays, and those of the latest ingests."""
    copies: dict[object, dict[int, list[int]]] = {}
    for number, (event, ingest, _) in events.items():
        copies.setdefault((event.visit, identity(event), event.sent), {}).setdefault(ingest, []).append(
            number
        )
    spare = []
    for by_ingest in copies.values():
        numbers = list(by_ingest.values())
        spare += [number for own in numbers for number in own[:-1]]
        spare += [own[-1] for own in numbers[1 : 1 - _MOST_COPIES]]
    if spare:
        delete = f"DELETE FROM {EVENTS.name} WHERE visit_id = ? AND number = ?"
        session.transaction.change(EVENTS.name, delete, *((events[each][0].visit, each) for each in spare))


def _visits_of(
    session: Session, events: dict[int, tuple[Event, int, str | None]], rows: Counter[str], report: Report
) -> tuple[list[Visit], list[Visit]]:
    """Those that count, and the others."""
    by_visit: dict[str, list[Event]] = {}
    asked = {}
    for event, _, classes in events.values():
        by_visit.setdefault(event.visit, []).append(event)
        if classes is not None:
            asked[event.visit] = classes.split(",")
    known = session.record(_CLASSES, dict[str, set[str]]) or {}

    def is_of_class(visit: Visit) -> bool:
        there = known.get(visit.hospital_id, set())
        others_left_out = EMERGENCY in there and f"asked {visit.patient_class}" not in there
        return is_wanted(visit.patient_class, asked.get(visit.visit_id), others_left_out)

    visits = fold_events(by_visit, session.timezone)
    return wanted_visits(visits, is_of_class, rows, report), [each for each in visits if not each.is_placed]


def _store(
    session: Session,
    ids: list[str],
    visits: tuple[list[Visit], list[Visit]],
    ingest: int | None,
    own: Collection[str],
) -> tuple[Refolded, pl.DataFrame]:
    """Returns what that came to, and the visits that changed, as they were and as they are."""
    before, shadowed = (session.table(table, visit_id=ids).read() for table in (VISITS, SHADOWED))
    exported = pl.concat([before.filter(pl.col("number") > 0), shadowed])
    kept, unplaced = visits
    fresh = as_frame([*kept, *(unplaced if exported.height else ())], session.timezone).with_columns(
        _as_hashes(pl.col("visit_id")),
        cancelled=pl.Series(
            [False] * len(kept) + [each.cancelled for each in unplaced if exported.height], dtype=pl.Boolean
        ),
    )
    fresh = fresh.with_columns(
        number=-(pl.col("visit_id") // 4).cast(pl.Int64) - 1 - pl.int_range(pl.len()).over("visit_id")
    )
    hidden = exported.clear()
    if exported.height:
        fresh, hidden = _over_exports(fresh, exported)
    fresh = placed(fresh.filter(~pl.col("cancelled"))).drop_nulls("time")
    fresh = fresh.with_columns(ingest=pl.lit(ingest, pl.Int64), as_of=pl.lit(None, before.schema["as_of"]))
    after = pl.concat([without(exported, hidden), fresh.select(before.columns)])

    gone = before.join(after, on=_SHOWN, how="anti", nulls_equal=True)
    new = after.join(before, on=_SHOWN, how="anti", nulls_equal=True)
    session.table(SHADOWED).remove(without(shadowed, hidden))
    session.table(SHADOWED).insert(without(hidden, shadowed))
    session.table(VISITS).remove(gone)
    session.table(VISITS).insert(new)
    if gone.height or new.height:
        note_change(session, new.height - gone.height)
    was, now = (Counter(hash_text(frame["visit_id"])) for frame in (gone, new))
    updated = (was & now).total()
    unchanged = sum(id_ in own and id_ not in now for id_ in hash_text(after["visit_id"]))
    return Refolded(new.height - updated, updated, unchanged, gone.height - updated), pl.concat([gone, new])


def _over_exports(fresh: pl.DataFrame, exported: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The messages' visits, filled in from the exports' rows of the same visits. And those rows."""
    apart = (pl.coalesce("arrived_at", "scheduled_at", "ended_at", "started_at") - pl.col("time")).abs()
    pairs = (
        fresh.join(exported.select("visit_id", "time", row="number"), on="visit_id")
        .filter((apart <= _SAME_VISIT) | (pl.len().over("visit_id") == 1) & apart.is_null())
        .sort(apart, "number", "row")
        .filter(pl.col("row").is_first_distinct())
        .filter(pl.col("number").is_first_distinct())
        .select("number", "row")
    )
    theirs = pairs.join(exported.select(*FIELDS, row="number"), on="row")
    both = fresh.join(theirs, on="number", how="left", suffix="_exported")
    filled = both.with_columns(pl.coalesce(name, f"{name}_exported") for name in FIELDS)
    return filled.select(fresh.columns), exported.filter(pl.col("number").is_in(pairs["row"].implode()))


def _as_hashes(text: pl.Expr) -> pl.Expr:
    return text.str.to_integer(base=16, dtype=pl.UInt64)

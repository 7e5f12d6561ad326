"""The standard measures, kept after the visits that they were counted from have expired.

The tallies are stored in two layers. One mirrors the visit log, and what has changed since the last update is counted
again whenever it is read. The other is final: a day moves there once its visits have expired.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple

import polars as pl

from carecast.errors import plural
from carecast.inputs.declaration import Export
from carecast.inputs.visits.tables import CHANGED_FROM, ERASED_WEEKS, VISITS, stored_visits
from carecast.measures.coverage import NEARBY_DAYS
from carecast.measures.durations import actual_waits, durations
from carecast.measures.standard import INTERVALS, SPLITS, WHOLE, first_day, period_of
from carecast.measures.table import performance_table
from carecast.measures.tallies import COUNTS, DAY_FLAGS, QUANTILES, Tallies, tally
from carecast.privacy import hash_text
from carecast.products.declaration import Product, Updated
from carecast.store.store import Session, Store
from carecast.store.tables import Table, without
from carecast.tables import visits_schema
from carecast.times import TICK, to_ms
from carecast.visits.log import EVENTS, known_at, latest_event
from carecast.visits.unclosed import LONGEST_OPEN_MS


def _table(name: str, key: tuple[str, ...], **values: object) -> Table:
    return Table(name, dict.fromkeys(key, pl.String) | values | {"final": pl.Boolean}, key, unique=False)


TABLES = (
    _table(
        "performance_days",
        ("hospital_id", "day", "split", "label"),
        **dict.fromkeys(COUNTS, pl.Int64),
        **dict.fromkeys(DAY_FLAGS, pl.Boolean),
    ),
    _table(
        "performance_quantiles",
        ("hospital_id", "period", "step", "split", "label"),
        visits=pl.Int64,
        **dict.fromkeys(QUANTILES, pl.Float64),
    ),
    _table("performance_hours", ("hospital_id", "day"), hour=pl.Int64, gone=pl.Int64, breaches=pl.Int64),
)
"""The parts of `Tallies`. The second column of each is a local date, as ISO text."""

_DUE = "performance/due_from"
"""The changes that an update has begun to count and not yet stored. It is missing until the first update."""
_EVER = datetime(1800, 1, 1, tzinfo=UTC)
_DAY = ["hospital_id", "day"]
_PERIOD = ["hospital_id", "step", "period"]
_ByHospital = dict[str, datetime]


class _Layers(NamedTuple):
    final: Tallies
    current: Tallies


def tallies_at(
    session: Session, ids: Sequence[str], now: datetime | None = None, splits: Sequence[str] = SPLITS
) -> Tallies:
    """These hospitals' tallies. With `now`, nothing that happened later is in them."""
    due = {id_: since for id_, since in _due(session).items() if id_ in ids}
    layers = _sealed(session, _stored(session, list(ids), splits), _erased(session))
    if now and _goes_on_after(session, list(ids), now):
        due = _earliest(due, dict.fromkeys(ids, now))
    found = _merged(layers.final, _counted_again(session, layers.current, due, now, splits))
    if now is None:
        return found
    today = now.astimezone(session.store.zone).date()
    days = found.days.filter(pl.col("day") <= today)
    return found._replace(days=days.with_columns(pl.col("whole") & (pl.col("day") < today)))


def stored_waits(
    session: Session,
    start: datetime | None,
    end: datetime | None = None,
    ids: Sequence[str] | None = None,
    now: datetime | None = None,
) -> pl.DataFrame:
    """The actual waits of those who arrived in a range, with ids hashed."""
    # A visit is stored under its arrival, or else its appointment.
    rows = session.table(VISITS, hospital_id=session.hospitals.ids if ids is None else list(ids)).read(
        start, end, visits_schema(None).names()
    )
    rows = known_at(rows, to_ms(now)) if now else rows
    return actual_waits(rows.with_columns(hash_text(rows["visit_id"])))


def _goes_on_after(session: Session, ids: list[str], now: datetime) -> bool:
    """Whether the log has a later arrival, or a later event of someone who came in the last days."""
    visits, now = session.table(VISITS, hospital_id=ids), now.astimezone(UTC)
    if visits.count(now + TICK):
        return True
    lately = visits.read(now - timedelta(milliseconds=LONGEST_OPEN_MS), now + TICK, list(EVENTS))
    return (latest_event(lately) or 0) > to_ms(now)


def _due(session: Session) -> _ByHospital:
    """From when each hospital's visits differ from what was counted."""
    taken = session.record(_DUE, _ByHospital)
    if taken is None:
        return dict.fromkeys(session.hospitals.ids, _EVER) if stored_visits(session) else {}
    return _earliest(taken, session.record(CHANGED_FROM, _ByHospital) or {})


def _earliest(one: _ByHospital, other: _ByHospital) -> _ByHospital:
    return one | {id_: min(since, one.get(id_, since)) for id_, since in other.items()}


def _erased(session: Session) -> list[datetime]:
    return session.record(ERASED_WEEKS, list[datetime]) or []


def _stored(session: Session, ids: list[str], splits: Sequence[str] = SPLITS) -> _Layers:
    def read(table: Table) -> pl.DataFrame:
        where = {"hospital_id": ids} | ({"split": [WHOLE, *splits]} if "split" in table.key else {})
        return session.table(table, **where).read().with_columns(pl.col(table.key[1]).str.to_date("%Y-%m-%d"))

    both = [read(table) for table in TABLES]
    return _Layers(
        *(Tallies(*(rows.filter(final=final).drop("final") for rows in both)) for final in (True, False))
    )


def _sealed(session: Session, layers: _Layers, weeks: list[datetime]) -> _Layers:
    """With the days of these erased weeks made final, and the quantiles of every period that holds one."""
    if not weeks:
        return layers
    moments = [timedelta(hours=hours) for hours in range(0, 7 * 24, 12)] + [timedelta(weeks=1) - TICK]
    days = {(week + after).astimezone(session.store.zone).date() for week in weeks for after in moments}
    going = pl.col("day").is_in(list(days))
    holds_one = pl.any_horizontal(
        (pl.col("step") == step) & pl.col("period").is_in([first_day(day, step) for day in days])
        for step in INTERVALS
    )
    (final, current), standing = layers, _merged(*layers)
    return _Layers(
        Tallies(
            *(
                pl.concat([was.filter(~chosen), now.filter(chosen)])
                for was, now, chosen in zip(final, standing, (going, holds_one, going), strict=True)
            )
        ),
        current._replace(days=current.days.filter(~going), hours=current.hours.filter(~going)),
    )


def _counted_again(
    session: Session, kept: Tallies, due: _ByHospital, now: datetime | None, splits: Sequence[str] = SPLITS
) -> Tallies:
    """The current layer, with all that the changes can bear on."""
    if not due:
        return kept
    zone, nearby = session.store.zone, timedelta(NEARBY_DAYS + 1)
    since = min(due.values()).astimezone(zone).date() - nearby
    start = datetime.combine(min(first_day(since, "month"), since - nearby), time(), zone)
    columns = [name for name in visits_schema(None) if name != "visit_id"]
    visits = session.table(VISITS, hospital_id=list(due)).read(start, None, columns)
    fresh = tally(durations(known_at(visits, to_ms(now)) if now else visits), INTERVALS, splits)
    own = pl.col("hospital_id").is_in(list(due))
    days = own & (pl.col("day") >= since)
    periods = own & (
        pl.col("period")
        >= pl.col("step").replace_strict({step: first_day(since, step) for step in INTERVALS})
    )
    return Tallies(
        *(
            pl.concat([was.filter(~redone), found.filter(redone).select(was.columns)])
            for was, found, redone in zip(kept, fresh, (days, periods, days), strict=True)
        )
    )


def _merged(final: Tallies, current: Tallies) -> Tallies:
    """An expired day keeps its final tallies, unless the current layer has at least as much of that day."""
    if final.days.is_empty():
        return current
    both = final.days.filter(split=WHOLE).join(current.days.filter(split=WHOLE), _DAY, "left", suffix="_now")
    complete = (pl.col("visits_now") >= pl.col("visits")) & (pl.col("whole_now") >= pl.col("whole"))
    standing = both.filter(~complete.fill_null(False)).select(_DAY)
    days = _replaced(current.days, final.days, standing)
    totals = pl.concat(
        days.filter(split=WHOLE)
        .group_by("hospital_id", period=period_of(pl.col("day"), step))
        .agg(pl.col("visits").sum())
        .with_columns(step=pl.lit(step))
        for step in INTERVALS
    )
    # Quantiles do not add up, so the current ones stand only where they are of every visit of the period.
    exact = current.quantiles.filter(split=WHOLE).join(totals, [*_PERIOD, "visits"], "semi")
    periods = final.quantiles.select(_PERIOD).join(exact, _PERIOD, "anti")
    return Tallies(
        days,
        _replaced(current.quantiles, final.quantiles, periods),
        _replaced(current.hours, final.hours, standing),
    )


def _replaced(rows: pl.DataFrame, others: pl.DataFrame, keys: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([rows.join(keys, keys.columns, "anti"), others.join(keys, keys.columns, "semi")])


def _update(store: Store, _now: datetime, done: Updated) -> None:
    with store.read() as session:
        if not (_due(session) or _erased(session)):
            return
    # The changes are taken on first, so that those that come during the counting are left for the next update.
    with store.write(quiet=True) as session:
        due = _due(session)
        session.save_record(_DUE, due)
        session.save_record(CHANGED_FROM, {})
    with store.read() as session:
        weeks = _erased(session)
        stored = _stored(session, session.hospitals.ids if weeks else list(due))
        final, current = _sealed(session, stored, weeks)
        current = _counted_again(session, current, due, None)
    with store.write() as session:
        for is_final, was, now in zip((True, False), stored, (final, current), strict=True):
            for table, before, after in zip(TABLES, was, now, strict=True):
                _store_changes(session, table, is_final, before, after)
        if weeks:
            session.save_record(ERASED_WEEKS, _erased(session)[len(weeks) :])
        if session.record(_DUE, _ByHospital) == due:
            session.save_record(_DUE, {})
    if hospitals := current.days.filter(pl.col("hospital_id").is_in(list(due)))["hospital_id"].n_unique():
        done.summary.append(f"Counted the performance of {plural(hospitals, 'hospital')}.")


def _store_changes(
    session: Session, table: Table, final: bool, before: pl.DataFrame, after: pl.DataFrame
) -> None:
    hospital, day = table.key[:2]
    before, after = (rows.cast({day: pl.String}) for rows in (before, after))
    for (id_,), changed in pl.concat([without(before, after), without(after, before)]).group_by(hospital):
        rows = session.table(table, final=final, **{hospital: id_, day: changed[day].unique().to_list()})
        rows.delete()
        rows.insert(after.join(changed, [hospital, day], "semi"))


def _weeks(session: Session, since: datetime | None) -> pl.DataFrame:
    table = performance_table(tallies_at(session, session.hospitals.ids, datetime.now(UTC), ()))
    return table.filter(pl.col("period") >= first_day(since.date(), "week")) if since else table


PRODUCT = Product(
    stage="counting of performance",
    update=_update,
    before_expiry=True,
    tables=TABLES,
    exports={
        "performance": Export(_weeks, "Ingest visits first"),
        "actual_waits": Export(stored_waits, "Ingest visits first"),
    },
)

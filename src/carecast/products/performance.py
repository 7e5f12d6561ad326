"""The standard measures, kept after the visits that they were counted from have expired.

What has changed since the last update is counted again whenever the figures are read, so they never lag the log.
"""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta

import polars as pl

from carecast.errors import plural
from carecast.inputs.declaration import Export
from carecast.inputs.visits.tables import CHANGED_FROM, EXPIRED_BEFORE, VISITS, stored_visits
from carecast.measures.coverage import NEARBY_DAYS
from carecast.measures.durations import actual_waits, durations
from carecast.measures.standard import SPLITS, STEPS, WHOLE, first_day, period_of
from carecast.measures.table import performance_table
from carecast.measures.tallies import COUNTS, DAY_FLAGS, QUANTILES, Tallies, tally
from carecast.privacy import hash_text
from carecast.products.declaration import Product, Updated
from carecast.store.store import Session, Store
from carecast.store.tables import Table, without
from carecast.tables import visits_schema
from carecast.times import TICK, to_ms
from carecast.visits.log import known_at


def _table(name: str, key: tuple[str, ...], **values: object) -> Table:
    return Table(name, dict.fromkeys(key, pl.String) | values, key, unique=False)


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
"""The changes that an update has taken on and not yet stored. It is missing until the first update."""
_EVER = datetime(1800, 1, 1, tzinfo=UTC)
_DAY = ["hospital_id", "day"]
_PERIOD = ["hospital_id", "step", "period"]
_ByHospital = dict[str, datetime]


def tallies_at(
    session: Session, ids: Sequence[str], now: datetime | None = None, splits: Sequence[str] = SPLITS
) -> Tallies:
    """These hospitals' tallies. With `now`, nothing that happened later is in them."""
    due = {id_: since for id_, since in _due(session).items() if id_ in ids}
    kept = _kept(session, list(ids), splits)
    if now and session.table(VISITS, hospital_id=list(ids)).count(now + TICK):
        due = _earliest(due, dict.fromkeys(ids, now))
    found = _counted_again(session, kept, due, now, splits) if due else kept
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
    rows = session.table(VISITS, hospital_id=list(ids or session.hospitals.ids)).read(
        start, end, visits_schema(None).names()
    )
    rows = known_at(rows, to_ms(now)) if now else rows
    return actual_waits(rows.with_columns(hash_text(rows["visit_id"])))


def _due(session: Session) -> _ByHospital:
    """From when each hospital's visits differ from what was counted."""
    taken = session.record(_DUE, _ByHospital)
    if taken is None:
        return dict.fromkeys(session.hospitals.ids, _EVER) if stored_visits(session) else {}
    return _earliest(taken, session.record(CHANGED_FROM, _ByHospital) or {})


def _earliest(one: _ByHospital, other: _ByHospital) -> _ByHospital:
    return one | {id_: min(since, one.get(id_, since)) for id_, since in other.items()}


def _kept(session: Session, ids: list[str], splits: Sequence[str] = SPLITS) -> Tallies:
    return Tallies(
        *(
            session.table(
                table, hospital_id=ids, **({"split": [WHOLE, *splits]} if "split" in table.key else {})
            )
            .read()
            .with_columns(pl.col(table.key[1]).str.to_date("%Y-%m-%d"))
            for table in TABLES
        )
    )


def _counted_again(
    session: Session, kept: Tallies, due: _ByHospital, now: datetime | None, splits: Sequence[str] = SPLITS
) -> Tallies:
    zone, nearby = session.store.zone, timedelta(NEARBY_DAYS + 1)
    since = min(due.values()).astimezone(zone).date() - nearby
    read_from = min(first_day(since, "month"), since - nearby)
    columns = [name for name in visits_schema(None) if name != "visit_id"]
    visits = session.table(VISITS, hospital_id=list(due)).read(
        datetime.combine(read_from, time(), zone), None, columns
    )
    fresh = tally(durations(known_at(visits, to_ms(now)) if now else visits), STEPS, splits)

    edge = session.record(EXPIRED_BEFORE, datetime)
    expired = pl.col("day") <= ((edge - TICK).astimezone(zone).date() if edge else date.min)
    redone = pl.col("hospital_id").is_in(list(due)) & (pl.col("day") >= since)
    was, found = (each.days.filter(redone, split=WHOLE) for each in (kept, fresh))
    # What is left or sent again of an expired day replaces it only if it is as complete.
    both = was.filter(expired).join(found, on=_DAY, how="left", suffix="_now")
    complete = (pl.col("visits_now") >= pl.col("visits")) & (pl.col("whole_now") >= pl.col("whole"))
    final = both.filter(~complete.fill_null(False))
    days = pl.concat([was, found], how="diagonal").select(_DAY).join(final, on=_DAY, how="anti")
    merged = _replaced(kept.days, fresh.days, days)

    sites = merged.filter(split=WHOLE)
    totals = pl.concat(
        sites.group_by("hospital_id", period=period_of(pl.col("day"), step))
        .agg(pl.col("visits").sum())
        .with_columns(step=pl.lit(step))
        for step in STEPS
    ).filter(pl.col("visits") > 0)
    # Quantiles do not add up, so they are replaced only where every visit of the period is at hand.
    at_hand = fresh.quantiles.filter(split=WHOLE).join(totals, on=[*_PERIOD, "visits"], how="semi")
    quantiles = _replaced(kept.quantiles, fresh.quantiles, at_hand.select(_PERIOD))
    return Tallies(
        merged, quantiles.join(totals, on=_PERIOD, how="semi"), _replaced(kept.hours, fresh.hours, days)
    )


def _replaced(kept: pl.DataFrame, fresh: pl.DataFrame, keys: pl.DataFrame) -> pl.DataFrame:
    on = keys.columns
    return pl.concat([kept.join(keys, on, how="anti"), fresh.join(keys, on, how="semi").select(kept.columns)])


def _update(store: Store, _now: datetime, done: Updated) -> None:
    with store.read() as session:
        if not _due(session):
            return
    # The changes are taken on first, so that those that come during the counting are left for the next update.
    with store.write(quiet=True) as session:
        due = _due(session)
        session.save_record(_DUE, due)
        session.save_record(CHANGED_FROM, {})
    with store.read() as session:
        kept = _kept(session, list(due))
        found = _counted_again(session, kept, due, None) if due else kept
    with store.write() as session:
        for table, before, after in zip(TABLES, kept, found, strict=True):
            hospital, day = table.key[:2]
            before, after = (rows.cast({day: pl.String}) for rows in (before, after))
            changed = pl.concat([without(before, after), without(after, before)])
            for (id_,), days in changed.group_by(hospital):
                where = {hospital: id_, day: days[day].unique().to_list()}
                session.table(table, **where).delete()
                session.table(table).insert(after.join(days, on=[hospital, day], how="semi"))
        if session.record(_DUE, _ByHospital) == due:
            session.save_record(_DUE, {})
    if hospitals := found.days["hospital_id"].n_unique():
        done.summary.append(f"Kept the performance figures of {plural(hospitals, 'hospital')}.")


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

"""A workspace as it stood at the last quarter-hour mark, with no time finer than the quarter hour.

Whatever is worked out from this view cannot tell when within a step anyone came, was called or left.
"""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import polars as pl

from carecast.inputs.pings.watched import warmed_up
from carecast.inputs.visits.derived import counted, visits_around
from carecast.inputs.visits.tables import CONNECTIONS, VISITS, stored_visits
from carecast.series.belief import RECENT
from carecast.series.tables import COUNTS, READINGS, counts_table
from carecast.store.schema import SUMMARIES
from carecast.store.store import Session
from carecast.store.tables import Rows, Table
from carecast.times import QUARTER_S, QUARTER_US, TICK, to_ms
from carecast.visits.hourly import DERIVED
from carecast.visits.log import EVENTS, VisitLog, known_at

STEP = timedelta(seconds=QUARTER_S)

_HELD = RECENT + timedelta(days=3)
_RECOUNTED = timedelta(weeks=1)
"""An event can still change the readings of so long before it, as when it closes a visit that was presumed gone."""
_READING = ["hospital_id", "metric", "time", "value"]

Read = Callable[[datetime | None, datetime | None], pl.DataFrame]


def last_mark(now: datetime) -> datetime:
    """
    >>> last_mark(datetime(2025, 3, 3, 10, 29, 59, tzinfo=UTC)).strftime("%H:%M")
    '10:15'
    """
    return datetime.fromtimestamp(now.timestamp() // QUARTER_S * QUARTER_S, UTC)


def step_end(time: pl.Expr) -> pl.Expr:
    """A step runs from just after one mark up to the next."""
    return time + pl.duration(microseconds=-time.dt.epoch("us") % QUARTER_US, time_unit="us")


class VisitsAtMark(Session):
    """Each event is moved to `before_end` of its step, unless it is older than `exact_after`."""

    def __init__(
        self,
        session: Session,
        now: datetime,
        before_end: timedelta = STEP / 2,
        exact_after: timedelta | None = None,
    ) -> None:
        super().__init__(session.store, session.transaction)
        self.mark, self._before_end = last_mark(now), before_end
        self._exact_until_ms = 0 if exact_after is None else to_ms(self.mark - exact_after)

    def table(self, table: Table, **where: Any) -> Rows:
        rows = super().table(table, **where)
        if table is CONNECTIONS:
            return _Replaced(self, table, where, lambda start, end: self._up_to_mark(rows.read(start, end)))
        if table is not VISITS:
            return rows
        return _Replaced(self, table, where, lambda start, end: self._by_step(rows.read(start, end)))

    def _up_to_mark(self, spans: pl.DataFrame) -> pl.DataFrame:
        mark = pl.lit(self.mark).dt.convert_time_zone(self.timezone)
        return spans.filter(pl.col("since") <= mark).with_columns(time=pl.min_horizontal("time", mark))

    def _by_step(self, visits: pl.DataFrame) -> pl.DataFrame:
        moved = {
            name: pl.when(pl.col(name).dt.epoch("ms") > self._exact_until_ms)
            .then(step_end(pl.col(name)) - self._before_end)
            .otherwise(name)
            for name in EVENTS
        }
        known = known_at(visits, to_ms(self.mark)).with_columns(**moved)
        # Who came first within a step is hidden too.
        order = ["time", "hospital_id", *EVENTS, "scheduled_at", "service", "priority"]
        return known.with_columns(time=pl.coalesce("arrived_at", "scheduled_at")).sort(order)


class CountsAtMark:
    """The recent weeks' readings from visits, and counts of phones. They are read once, and can outlast the session."""

    def __init__(self, session: Session, now: datetime) -> None:
        self.mark = last_mark(now)
        self.readings = _visits_readings(session, self.mark)
        columns = ["hospital_id", "time", "outpatients", "outpatients_live"]
        self.phones = warmed_up(session, counts_table(session).read(self.mark - _HELD, columns=columns), now)

    @cached_property
    def hospital_ids(self) -> set[str]:
        return {*self.readings["hospital_id"].unique(), *self.phones["hospital_id"].unique()}

    def over(self, session: Session) -> Session:
        """The session with these in place of its own. Published readings stay as they are now."""
        return _WithCounts(session, self)


def _visits_readings(session: Session, mark: datetime) -> pl.DataFrame:
    ids, edge = session.hospitals.ids, mark - _RECOUNTED
    table = session.table(READINGS, metric=list(DERIVED), source="visits", hospital_id=ids)
    parts = [table.read(mark - _HELD, edge, _READING)]
    if stored_visits(session):
        # At the very end of its step an event leaves each mark's count as it is, and shows that the log reaches it.
        view, span = VisitsAtMark(session, mark, timedelta(milliseconds=1)), (to_ms(edge), to_ms(mark) + 1)
        if (visits := visits_around(view, ids, *span)).height:
            # Counts need no labels, and one hospital's could make the log of all unreadable.
            unlabelled = visits.with_columns(
                pl.lit(None, pl.String).alias(n) for n in ("service", "priority")
            )
            parts.append(counted(view, VisitLog.of(unlabelled), ids, *span).select(_READING))
    return pl.concat(parts).sort("metric", "hospital_id", "time")


class _WithCounts(Session):
    def __init__(self, session: Session, counts: CountsAtMark) -> None:
        super().__init__(session.store, session.transaction)
        self._counts = counts

    def model(self, name: str) -> bytes | None:
        """A stored summary is of the stored readings, and not of these."""
        return None if name in SUMMARIES and self._counts.hospital_ids else super().model(name)

    def table(self, table: Table, **where: Any) -> Rows:
        if table is COUNTS:
            held = self._counts.phones
        elif table is READINGS and where.get("source") == "visits":
            held = self._counts.readings.filter(metric=where["metric"])
            held = held.with_columns(low=pl.lit(None, pl.Float64), high=pl.lit(None, pl.Float64))
        else:
            return super().table(table, **where)

        def read(start: datetime | None, end: datetime | None) -> pl.DataFrame:
            time = pl.col("time").dt.convert_time_zone("UTC")
            return held.filter(
                pl.col("hospital_id").is_in(where["hospital_id"]),
                start is None or time > start.astimezone(UTC) - TICK,
                end is None or time < end.astimezone(UTC),
            )

        return _Replaced(self, table, where, read)


class _Replaced(Rows):
    """Only `read` differs."""

    def __init__(self, session: Session, table: Table, where: dict[str, Any], read: Read) -> None:
        super().__init__(session.transaction, table, session.timezone, where)
        self._instead = read

    def read(
        self, start: datetime | None = None, end: datetime | None = None, columns: Sequence[str] = ()
    ) -> pl.DataFrame:
        return self._instead(start, end).select(columns or pl.all())

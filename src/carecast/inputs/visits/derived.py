"""Keep the readings that follow from the visit log up to date."""

from datetime import datetime, timedelta

import polars as pl

from carecast.inputs.visits.tables import CONNECTIONS, EXPIRED_BEFORE, VISITS, note_changed_from
from carecast.series.tables import READINGS
from carecast.store.store import Session
from carecast.store.tables import without
from carecast.tables import visits_schema
from carecast.times import HOUR_MS, MINUTE_MS, WEEK_MS, from_ms, to_ms
from carecast.visits.connections import Span
from carecast.visits.hourly import DERIVED, LOOKS_AHEAD_MS, LOOKS_BACK_MS, hourly_series, span_affected
from carecast.visits.log import LONGEST_STAY_MS, VisitLog

_QUARTER_MS = 15 * MINUTE_MS
"""In some zone, an hour ends at each."""
_WARD_SHARE = 0.001
"""Where fewer stays than this are long, no four weeks can have had the 1% that marks a ward."""


def derive(session: Session, changed: pl.DataFrame, ingest: int | None) -> VisitLog:
    """Work out again every hour that the changed visits can bear on. Returns the visits around them."""
    ids = changed["hospital_id"].unique().to_list()
    start_ms, end_ms = span_affected(VisitLog.of(changed))
    note_changed_from(session, ids, from_ms(start_ms + LOOKS_AHEAD_MS))
    return _derive(session, ids, start_ms, end_ms, ingest)


def note_connection(session: Session, ingest: int, ids: list[str], since: datetime, until: datetime) -> None:
    """A live feed brought all of these hospitals' messages in that time, so its quiet hours are counted too."""
    table = session.table(CONNECTIONS, hospital_id=ids, ingest=ingest)
    known = session.table(CONNECTIONS, hospital_id=ids).read(until - timedelta(weeks=1))
    own = known.filter(pl.col("since").dt.epoch("ms") == to_ms(since), ingest=ingest)
    noted = [to_ms(time) for time in own["time"]] if own.height == len(ids) else []
    if noted and min(noted) >= to_ms(until):
        return
    table.remove(own)
    table.insert(pl.DataFrame({"hospital_id": ids, "since": since, "time": until}))
    if not noted or min(noted) // _QUARTER_MS != to_ms(until) // _QUARTER_MS:
        start_ms = max(min([to_ms(since), *map(to_ms, known["time"])]), to_ms(until) - WEEK_MS)
        _derive(session, ids, start_ms - HOUR_MS, to_ms(until) + HOUR_MS, ingest)


def forget_connections(session: Session, ingest: int) -> None:
    table = session.table(CONNECTIONS, ingest=ingest)
    if (spans := table.read()).height:
        table.delete()
        start_ms, end_ms = min(map(to_ms, spans["since"])), max(map(to_ms, spans["time"]))
        ids = spans["hospital_id"].unique().to_list()
        _derive(session, ids, start_ms - LOOKS_AHEAD_MS, end_ms + LOOKS_BACK_MS, None)


def counted(session: Session, log: VisitLog, ids: list[str], start_ms: int, end_ms: int) -> pl.DataFrame:
    """The `hospital_id, time, value, metric` of each hour that the log, or a live feed, covers."""
    connected: dict[str, list[Span]] = {}
    spans = session.table(CONNECTIONS, hospital_id=ids).read(from_ms(start_ms - LOOKS_BACK_MS))
    for hospital, since, until in spans.select("hospital_id", pl.col("since", "time").dt.epoch("ms")).rows():
        connected.setdefault(hospital, []).append((since, until))
    series = hourly_series(log, start_ms, end_ms, connected)
    return pl.concat(rows.with_columns(metric=pl.lit(metric)) for metric, rows in series.items())


def _derive(session: Session, ids: list[str], start_ms: int, end_ms: int, ingest: int | None) -> VisitLog:
    log = VisitLog.of(visits_around(session, ids, start_ms, end_ms))
    now = counted(session, log, ids, start_ms, end_ms)
    table = session.table(READINGS, metric=list(DERIVED), source="visits", hospital_id=ids)
    before = table.read(from_ms(start_ms), from_ms(end_ms), now.columns)
    if expired_before := session.record(EXPIRED_BEFORE, datetime):
        # These hours were counted from visits that are gone, and would now come out short.
        final = before.filter(
            pl.col("time").dt.convert_time_zone("UTC") < expired_before + timedelta(weeks=1)
        )
        now = pl.concat([final, now.join(final, on=["metric", "hospital_id", "time"], how="anti")])
    table.remove(without(before, now))
    table.insert(without(now, before).with_columns(ingest=ingest))
    return log


def visits_around(session: Session, ids: list[str], start_ms: int, end_ms: int) -> pl.DataFrame:
    """Of the visits from before the last weeks, only long stays count, and on a ward those that are still open."""
    columns = [name for name in (*visits_schema(None), "long_stay") if name != "visit_id"]
    recent, oldest = from_ms(start_ms - LOOKS_BACK_MS), from_ms(start_ms - LOOKS_BACK_MS - LONGEST_STAY_MS)
    table = session.table(VISITS, hospital_id=ids)
    visits = pl.concat(
        [
            session.table(VISITS, hospital_id=ids, long_stay=True).read(oldest, recent, columns),
            table.read(recent, from_ms(end_ms + LOOKS_AHEAD_MS), columns),
        ]
    )
    shares = visits.group_by("hospital_id").agg(pl.col("long_stay").mean())
    if wards := shares.filter(pl.col("long_stay") >= _WARD_SHARE)["hospital_id"].to_list():
        return visits.vstack(
            session.table(VISITS, hospital_id=wards, long_stay=False).read(oldest, recent, columns)
        )
    return visits

"""A workspace's live boards. They are drawn from the visits when they are asked for, and nothing is stored."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta

import polars as pl

from carecast.beds.log import visits_by_hospital
from carecast.boards.board import BoardSettings, draw_board
from carecast.boards.tables import Board
from carecast.errors import InputError, Private, some_of
from carecast.inputs.visits.tables import VISITS, stored_visits
from carecast.products.waits.training import RECENT, model_of, training_run_by
from carecast.store.store import Session
from carecast.tables import visits_schema
from carecast.times import DAY_MS, TICK, to_ms
from carecast.visits.log import LONGEST_STAY_MS
from carecast.visits.unclosed import EVIDENCE_MS

_ENOUGH_VISITS = 200
_ENOUGH_WITH_OPEN = 1500
"""So many show whether a log routinely leaves visits open."""
_WARD_SHARE = 0.01
_BOOKED_AHEAD = timedelta(days=1)


def live_boards(
    session: Session, now: datetime, hospitals: Collection[str] | None, predict: bool
) -> list[Board]:
    """Of these hospitals, or else of all that have a visit from the last four weeks."""
    known, moment = session.hospitals.in_service, to_ms(now)
    if unknown := sorted(set(hospitals or ()) - set(known)):
        raise InputError(
            "No hospital in service has the id ",
            Private(some_of(unknown), "given"),
            ". See carecast hospitals list.",
        )
    ids = [id_ for id_ in known if hospitals is None or id_ in hospitals]
    visits, settings = recent_visits(session, now, ids), session.store.settings(BoardSettings)
    run = training_run_by(session, moment) if predict and visits else None
    model = model_of(session, run) if run else None
    modelled = run.hospitals if run and model and "waiting" in model.predictors else []
    nobody = visits_schema(session.timezone).to_frame()
    return [
        draw_board(id_, visits.get(id_, nobody), moment, settings, model if id_ in modelled else None)
        for id_ in ids
        if hospitals is not None or id_ in visits
    ]


def recent_visits(session: Session, now: datetime, ids: list[str]) -> dict[str, pl.DataFrame]:
    """By hospital, the fewest that a census needs, so that its cost does not grow with the log."""
    if not ids or not stored_visits(session):
        return {}
    now = now.astimezone(UTC)
    unused = ("as_of", "time", "number", "ingest", "visit_id")
    columns = [name for name in VISITS.columns if name not in unused]

    def read(hospitals: list[str], start: datetime, end: datetime, **where: bool) -> pl.DataFrame:
        return session.table(VISITS, hospital_id=hospitals, **where).read(start, end, columns)

    oldest, weeks_ago = (now - timedelta(milliseconds=span_ms) for span_ms in (LONGEST_STAY_MS, EVIDENCE_MS))
    visits = read(ids, now - RECENT, now + _BOOKED_AHEAD + TICK)
    if few := sorted(set(ids) - _shown_well(visits, to_ms(now))):
        visits = pl.concat([read(few, weeks_ago, now - RECENT, long_stay=False), visits])
    long_stays = read(ids, oldest, now - RECENT, long_stay=True)
    gone_ms = pl.max_horizontal("ended_at", "left_at").dt.epoch("ms")
    visits = pl.concat([long_stays.filter(gone_ms >= to_ms(weeks_ago)), visits])
    shares = visits.group_by("hospital_id").agg(pl.col("long_stay").mean())
    # On a ward, a visit of months ago may still be open.
    for id_ in shares.filter(pl.col("long_stay") >= _WARD_SHARE)["hospital_id"]:
        older = read([id_], oldest, weeks_ago if id_ in few else now - RECENT, long_stay=False)
        visits = pl.concat([older, visits])
    return visits_by_hospital(visits)


def _shown_well(visits: pl.DataFrame, now: int) -> set[str]:
    """The hospitals whose last days are enough to judge a silence, and the visits that are still open."""
    came, gone = pl.col("arrived_at").dt.epoch("ms"), pl.coalesce("ended_at", "left_at").is_not_null()
    closed = gone | (pl.col("started_at").is_not_null() & (pl.col("ended_at").count() == 0))
    needed = (
        pl.when((~closed & (came < now - DAY_MS)).any()).then(_ENOUGH_WITH_OPEN).otherwise(_ENOUGH_VISITS)
    )
    well = (pl.len() >= needed) & (came.max() > now - DAY_MS // 2)
    return set(
        visits.filter(came <= now).group_by("hospital_id").agg(well=well).filter("well")["hospital_id"]
    )

"""Waits in a workspace: retrain when due, issue predictions, and answer the ranking.

A workspace with no visit log must not pay for Numba, so the model's modules are imported late.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated

import msgspec
import numpy as np
import polars as pl

from carecast.pipeline.visits import VISITS, stored_visits
from carecast.settings import Section
from carecast.store.datasets import Dataset
from carecast.store.workspace import Session
from carecast.tables import time_type
from carecast.waits.log import (
    DAY,
    FEWEST_TO_LEARN,
    HOUR,
    MINUTE,
    WAIT_COLUMNS,
    Log,
    instant,
    known_at,
    millisecond,
)
from carecast.waits.recent import recent_waits

if TYPE_CHECKING:
    from carecast.waits.model import FittedWaits

GRID_MIN = (*range(0, 120, 15), *range(120, 24 * 60 + 1, 30))
ISSUED_LEADS_MIN = (0, 30, 120, 360, 1440)
_RECENT = timedelta(days=8)
_KEPT_MODELS = 4
_TRAINING = "waits/training"


class Waits(Section, frozen=True, kw_only=True):
    table = "waits"

    retrain_days: Annotated[float, msgspec.Meta(gt=0, le=3650)] = 7
    history_weeks: Annotated[int, msgspec.Meta(ge=1, le=520)] = 26
    stale_hours: Annotated[float, msgspec.Meta(gt=0, le=96)] = 24
    """A hospital whose log ends longer ago than this gets no wait."""


def _expected_schema(timezone: str) -> pl.Schema:
    time, number = time_type(timezone), pl.Float64()
    labels = {"hospital_id": pl.String(), "service": pl.String(), "time": time}
    more = {"as_of": time, "added_min": number, "rolling_mean_min": number, "model": pl.String()}
    return pl.Schema({**labels, **dict.fromkeys(WAIT_COLUMNS, number), **more})


ISSUED = Dataset(
    "waits/issued",
    pl.Schema({"issued_at": time_type("UTC"), **_expected_schema("UTC")}),
    timedelta(days=1),
    time="issued_at",
)
_STRETCH = Dataset(
    "waits/stretch",
    pl.Schema(
        {"time": time_type("UTC"), "hospital_id": pl.String(), "until": pl.Int64(), "stretch": pl.Float64()}
    ),
    timedelta(days=1),
)


class _Attempt(msgspec.Struct, frozen=True):
    until: int
    """The latest event in the log at the time."""
    visits: int
    """How many the workspace held."""
    learned: int
    hospitals: list[str]
    slot: int
    """Where the model that came out of it is kept: the new one, or the old one that it failed to beat."""


@dataclass
class WaitsRefreshed:
    trained: bool = False
    hospitals: int = 0
    """How many have a wait now."""
    notes: list[str] = field(default_factory=list)
    """Sentences that the user should see."""


def expected_waits(session: Session, now: datetime) -> pl.DataFrame:
    """The wait of someone who would walk in at each `time`, from now to a day ahead.

    A null `service` is any. There are no rows for a hospital whose log is stale, nor for hours at which its log
    shows nobody coming. `added_min` is what one more walk-in adds to the wait, null where it is unknown.
    """
    return _expected(session, now, GRID_MIN, recalibrate=False)


def refresh_waits(session: Session, now: datetime) -> WaitsRefreshed:
    """Retrain if that is due, fit the ranges to the latest outcomes, and keep what is predicted now."""
    summary = WaitsRefreshed()
    if not stored_visits(session):
        return summary
    _retrain_if_due(session, now, summary)
    waits = _expected(session, now, ISSUED_LEADS_MIN, recalibrate=True)
    issued = waits.with_columns(issued_at=pl.lit(now.astimezone(UTC)))
    earlier = issued_waits(session, now, now.astimezone(UTC) + timedelta(microseconds=1))
    # What was issued stands, even if a later export would have changed it.
    issued = issued.join(earlier, on="hospital_id", how="anti")
    session.table(ISSUED).upsert(issued, ["issued_at", "hospital_id", "service", "time"])
    summary.hospitals = waits["hospital_id"].n_unique()
    return summary


def issued_waits(
    session: Session, start: datetime | None = None, end: datetime | None = None
) -> pl.DataFrame:
    """What each update predicted, with `issued_at` and the baseline `rolling_mean_min`."""
    return session.table(ISSUED).read(start, end)


def scored_waits(session: Session, start: datetime, now: datetime) -> pl.DataFrame:
    """Issued predictions, each beside the `actual_min` of every visit that came within 15 minutes of its time."""
    visits = known_at(session.table(VISITS).read(start, now), millisecond(now))
    log = Log.of(visits)
    outcomes = visits.select(
        "hospital_id", "service", came="time", actual_min=(log.started - log.arrived) / MINUTE
    )
    outcomes = outcomes.filter(log.seen)
    any_service = outcomes.with_columns(service=pl.lit(None, pl.String))
    outcomes = pl.concat([outcomes.drop_nulls("service"), any_service])
    # A prediction counts only for those who came after it was made.
    quarter = timedelta(minutes=15)
    issued = issued_waits(session, start, now).with_columns(
        opens=pl.max_horizontal(pl.col("time") - quarter, "issued_at"),
        hour=pl.col("time").dt.epoch("ms") // HOUR,
    )
    hour = pl.col("came").dt.epoch("ms") // HOUR
    nearby = pl.concat(outcomes.with_columns(hour=hour + step) for step in (-1, 0, 1))
    pairs = issued.join(nearby, on=["hospital_id", "service", "hour"], nulls_equal=True)
    return pairs.filter(pl.col("came").is_between("opens", pl.col("time") + quarter)).drop(
        "opens", "hour", "came"
    )


def _expected(session: Session, now: datetime, leads_min: tuple[int, ...], recalibrate: bool) -> pl.DataFrame:
    schema = _expected_schema(session.timezone)
    tables = [schema.to_frame()]
    if not stored_visits(session):
        return tables[0]
    moment = millisecond(now)
    visits = known_at(
        session.table(VISITS).read(instant(moment) - _RECENT, instant(moment + 3 * DAY)), moment
    )
    log = Log.of(visits)
    oldest = moment - session.workspace.settings(Waits).stale_hours * HOUR
    ends = {hospital: log.complete_until(rows, moment) for hospital, rows in log.by_hospital().items()}
    as_of = {hospital: end for hospital, end in ends.items() if end is not None and end >= oldest}

    attempt = _attempt_by(session, moment)
    if as_of and attempt:
        modelled = [hospital for hospital in as_of if hospital in attempt.hospitals]
        own = visits.filter(pl.col("hospital_id").is_in(modelled))
        if modelled:
            tables.append(_modelled(session, _model(session, attempt), own, now, leads_min, recalibrate))
        as_of = {hospital: end for hospital, end in as_of.items() if hospital not in modelled}
    times = [moment + lead * MINUTE for lead in leads_min]
    tables += [table.with_columns(model=pl.lit("recent")) for table in recent_waits(log, as_of, times)]
    return pl.concat(tables, how="diagonal").sort("hospital_id", "service", "time")


def _modelled(
    session: Session,
    model: "FittedWaits",
    visits: pl.DataFrame,
    now: datetime,
    leads_min: tuple[int, ...],
    recalibrate: bool,
) -> pl.DataFrame:
    from carecast.waits.live import LiveQueues

    live = LiveQueues(model, visits, now, lagging=True)
    time, table = now.astimezone(UTC), session.table(_STRETCH)
    if recalibrate:
        # The oldest visits that were read have no queue history before them, and would be judged unfairly.
        stretch = live.calibrate("walk_in", millisecond(time - _RECENT) + 3 * DAY)
        rows = [(time, hospital, model.until, value) for hospital, value in stretch.items()]
        table.upsert(pl.DataFrame(rows, _STRETCH.schema, orient="row"), ["time", "hospital_id"])
    else:
        kept = table.read(time - timedelta(days=2), time + timedelta(microseconds=1)).filter(
            until=model.until
        )
        live.assume_stretch("walk_in", dict(kept.sort("time").select("hospital_id", "stretch").iter_rows()))
    return live.walk_ins(leads_min).with_columns(model=pl.lit(model.predictors["walk_in"].recipe.model))


def _attempts(session: Session) -> list[_Attempt]:
    """In the order that they were made."""
    return session.record(_TRAINING, list[_Attempt]) or []


def _attempt_by(session: Session, now: int) -> _Attempt | None:
    """The latest one that knew nothing from after `now`."""
    allowed = [attempt for attempt in reversed(_attempts(session)) if attempt.until <= now]
    return max(allowed, key=lambda attempt: attempt.until, default=None)


def _model(session: Session, attempt: _Attempt) -> "FittedWaits":
    return _opened(session.document(f"waits/model/{attempt.slot}"))


@lru_cache(maxsize=2)
def _opened(content: bytes) -> "FittedWaits":
    from carecast.waits.model import FittedWaits

    return FittedWaits.load(content)


def _retrain_if_due(session: Session, now: datetime, summary: WaitsRefreshed) -> None:
    settings, table, moment = session.workspace.settings(Waits), session.table(VISITS), millisecond(now)
    last, held = _attempt_by(session, moment), stored_visits(session)
    if last and not _is_due(session, last, moment, settings):
        return
    latest = table.latest(now)
    if latest is None:
        return
    start = latest.astimezone(UTC) - timedelta(weeks=settings.history_weeks)
    visits = known_at(table.read(start, instant(moment + DAY)), moment)
    log = Log.of(visits)
    learned = int(log.seen.sum())
    if learned < FEWEST_TO_LEARN:
        summary.notes.append(
            f"Only {learned:,} waits are known, and a model needs {FEWEST_TO_LEARN}. The latest waits stand in."
        )
        return

    from carecast.waits.evaluation import contest
    from carecast.waits.model import FittedWaits

    hospitals = sorted(hospital for hospital, rows in log.by_hospital().items() if log.seen[rows].sum() >= 30)
    errors = (
        contest(_model(session, last), visits) if last and set(hospitals) <= set(last.hospitals) else None
    )
    attempts = _attempts(session)
    if len(attempts) >= _KEPT_MODELS:
        newest = max(reversed(attempts), key=lambda attempt: attempt.until)
        attempts.remove(next(attempt for attempt in attempts if attempt not in (newest, last)))
    if last and errors and errors.new_min > errors.old_min:
        slot = last.slot
        summary.notes.append(
            f"Kept the old wait model: on the latest visits it was off by {errors.old_min:.2f} minutes, "
            f"and a new one by {errors.new_min:.2f}."
        )
    else:
        slot = min(set(range(_KEPT_MODELS)) - {attempt.slot for attempt in attempts})
        session.save_document(f"waits/model/{slot}", FittedWaits.fit(visits, moments=["walk_in"]).to_bytes())
        summary.trained = True
        summary.notes.append(f"Trained the wait model on {learned:,} waits.")
    events = np.concatenate([log.arrived, log.started, log.ended, log.left])
    until = int(events[events <= moment].max())
    session.save_record(_TRAINING, [*attempts, _Attempt(until, held, learned, hospitals, slot)])


def _is_due(session: Session, last: _Attempt, now: int, settings: Waits) -> bool:
    """After the set time, when the log has grown by half, or when a new hospital has enough to learn from."""
    if stored_visits(session) - last.visits >= max(last.learned // 2, FEWEST_TO_LEARN):
        return True
    recent = session.table(VISITS).read(instant(now) - _RECENT, instant(now))
    log = Log.of(known_at(recent, now))
    if any(
        log.seen[rows].sum() >= 100 and name not in last.hospitals for name, rows in log.by_hospital().items()
    ):
        return True
    latest = session.table(VISITS).latest(instant(now))
    waited_out = now - last.until >= settings.retrain_days * DAY
    return waited_out and latest is not None and _has_news(session, last, latest, now)


def _has_news(session: Session, last: _Attempt, latest: datetime, now: int) -> bool:
    visits = session.table(VISITS).read(instant(max(last.until, millisecond(latest) - 8 * DAY)), instant(now))
    log = Log.of(known_at(visits, now))
    return bool(np.any(log.seen & (log.started > last.until)))

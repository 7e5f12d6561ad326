"""Beds needed in the next hours, at each hospital whose log shows admissions. Only an update trains a model.

A workspace with no admissions must not pay for Numba, which a model loads only when it is opened or fitted.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Annotated

import msgspec
import numpy as np
import polars as pl

from carecast.beds.constants import FEWEST_ADMISSIONS, HISTORY_MS, HOURS, MOST_HOURS, RECENT_MS
from carecast.beds.evaluation import USUAL_WEEKS, beside_outcomes
from carecast.beds.model import FIGURES, FittedBeds
from carecast.errors import InputError, Message, plural
from carecast.inputs.declaration import Export
from carecast.inputs.visits.features import stored_features
from carecast.inputs.visits.tables import VISITS, stored_visits
from carecast.products.declaration import Product, Updated
from carecast.products.issues import keep_issue
from carecast.products.undone import ingest_counts, learned_from_undone
from carecast.series.retention import Retention
from carecast.settings import Section
from carecast.store.store import Session, Store
from carecast.store.tables import TIME, Table
from carecast.tables import visits_schema
from carecast.times import DAY_MS, TICK, from_ms, to_ms
from carecast.visits.log import known_at

ISSUED = Table(
    "beds",
    {"issued_at": TIME, "hospital_id": pl.String, "hours": pl.Int64, **FIGURES},
    key=("issued_at", "hospital_id", "hours"),
    time="issued_at",
)
_COLUMNS = [name for name in visits_schema(None) if name != "visit_id"]


class Beds(Section, frozen=True, kw_only=True):
    table = "beds"

    hours: Annotated[
        tuple[Annotated[int, msgspec.Meta(ge=1, le=MOST_HOURS)], ...],
        msgspec.Meta(min_length=1, max_length=6),
    ] = HOURS
    """The windows that are shown, issued and scored: up to six, of 1 to 24 hours."""
    retrain_days: Annotated[float, msgspec.Meta(gt=0, le=3650)] = 7
    """The most days between trainings."""


class _Trained(msgspec.Struct, frozen=True):
    until: int
    """The latest time that it knows of."""
    days: float
    admissions: int
    """How many the workspace held for the hospital."""
    features: list[str]
    ingest: int
    undone: int
    """As `ingest_counts` gave them."""


def expected_beds(
    session: Session,
    now: datetime,
    hospital_ids: Sequence[str],
    hours: Sequence[float] | None = None,
    free_beds: int | None = None,
) -> pl.DataFrame:
    """The stored models on the log as it stands. A hospital with no model has no rows. `time` ends each window."""
    moment, hours = to_ms(now), session.store.settings(Beds).hours if hours is None else hours
    models = {
        hospital_id: _opened(session.model(_name(hospital_id))).hospitals[hospital_id]
        for hospital_id in hospital_ids
        if _trained_by(session, hospital_id, moment)
    }
    visits = session.table(VISITS, hospital_id=list(models)).read(
        from_ms(moment - RECENT_MS), now.astimezone(UTC) + TICK, _COLUMNS
    )
    return FittedBeds(models, session.timezone).predict(
        visits, np.array([moment]), hours, free_beds, list(models)
    )


def scored_beds(session: Session, start: datetime, now: datetime) -> pl.DataFrame:
    """What was issued for the windows that ended from `start` to `now`, beside what happened and two guesses."""
    first = start - timedelta(hours=MOST_HOURS)
    ends = pl.col("issued_at") + pl.duration(hours="hours")
    issued = session.table(ISSUED).read(first, now).with_columns(time=ends)
    issued = issued.filter(pl.col("time").dt.epoch("ms").is_between(to_ms(start), to_ms(now)))
    visits = session.table(VISITS, hospital_id=issued["hospital_id"].unique().to_list())
    return beside_outcomes(
        issued, visits.read(first - timedelta(weeks=USUAL_WEEKS, days=3), now + TICK, _COLUMNS)
    )


def _name(hospital_id: str) -> str:
    """Of its model, and of the record of that model's training."""
    return f"beds/{hospital_id}"


@lru_cache(maxsize=64)
def _opened(content: bytes) -> FittedBeds:
    return FittedBeds.load(content)


def _trained_by(session: Session, hospital_id: str, now: int) -> _Trained | None:
    """Unless the model knows something from after `now`, or from an ingest that has since been undone."""
    trained = session.record(_name(hospital_id), _Trained)
    if trained and trained.until <= now and not learned_from_undone(session, trained.ingest, trained.undone):
        return trained
    return None


def _admitting(session: Session) -> dict[str, int]:
    """The hospitals in service that have enough admissions to learn from, and how many."""
    counts = session.transaction.execute(
        f"SELECT hospital_id, count(*) FROM {VISITS.name} WHERE outcome = 'admitted' OR decided_at IS NOT NULL "
        "GROUP BY hospital_id ORDER BY hospital_id"
    ).fetchall()
    in_service = session.hospitals.in_service
    return {name: count for name, count in counts if count >= FEWEST_ADMISSIONS and name in in_service}


def _train_if_due(store: Store, hospital_id: str, admissions: int, now: datetime, done: Updated) -> None:
    """Sooner than the setting says while the history is short, and at once if it grows by half or gains a feature."""
    with store.read() as session:
        table, features = session.table(VISITS, hospital_id=hospital_id), stored_features(session)
        last, latest = _trained_by(session, hospital_id, to_ms(now)), table.latest(now)
        if latest is None or (
            last
            and last.features == features
            and admissions < 1.5 * last.admissions
            and to_ms(latest) - last.until < min(store.settings(Beds).retrain_days, last.days / 4) * DAY_MS
        ):
            return
        visits = table.read(from_ms(to_ms(latest) - HISTORY_MS), latest.astimezone(UTC) + TICK, _COLUMNS)
        ingest, undone = ingest_counts(session)
    try:
        model = FittedBeds.fit(known_at(visits, to_ms(latest)), features)
    except InputError as error:
        done.notes.append(Message(f"No new bed model for {hospital_id}. ", error.message))
        return
    learned = model.hospitals[hospital_id].learned
    with store.write() as session:
        session.save_model(_name(hospital_id), model.to_bytes())
        trained = _Trained(to_ms(latest), learned.days, admissions, features, ingest, undone)
        session.save_record(_name(hospital_id), trained)
    done.notes.append(f"Trained the bed model of {hospital_id} on {learned.admissions:,} admissions.")


def _update(store: Store, now: datetime, done: Updated) -> None:
    with store.read() as session:
        admitting = _admitting(session) if stored_visits(session) else {}
    parts = []
    for hospital_id, admissions in admitting.items():
        with done.failures.stage("bed training", hospital_id):
            _train_if_due(store, hospital_id, admissions, now, done)
        with done.failures.stage("bed prediction", hospital_id), store.read() as session:
            parts.append(expected_beds(session, now, [hospital_id]))
    if parts and (rows := pl.concat(parts).drop_nulls("mean")).height:
        with store.write() as session:
            keep_issue(
                session.table(ISSUED), rows, now.astimezone(store.zone), store.settings(Retention).waits_days
            )
        done.made["beds"] = rows["hospital_id"].n_unique()
        done.summary.append(f"Predicted beds for {plural(done.made['beds'], 'hospital')}.")


PRODUCT = Product(
    stage="bed prediction",
    update=_update,
    tables=(ISSUED,),
    settings=(Beds,),
    exports={
        "beds": Export(
            lambda session, since: session.table(ISSUED).read(since),
            "Ingest a week or more of visits with their outcomes, then run carecast update",
        )
    },
)

"""Train a workspace's wait model when that is due, and keep the last few for replays."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec
import numpy as np
import polars as pl

from carecast.inputs.visits.features import stored_features
from carecast.inputs.visits.tables import VISITS, stored_visits
from carecast.products.failures import Failures
from carecast.products.undone import ingest_counts, learned_from_undone
from carecast.store.store import Session
from carecast.times import DAY_MS, from_ms, to_ms
from carecast.visits.log import VisitLog, known_at
from carecast.waits.constants import FEWEST_TO_LEARN, FEWEST_WAITS

if TYPE_CHECKING:
    from carecast.waits.model import FittedWaits

RECENT = timedelta(days=8)
_KEPT_MODELS = 4
_TRAINING = "waits/training"


class TrainingRun(msgspec.Struct, frozen=True):
    until: int
    """The latest event in the log at the time."""
    visits: int
    """How many the workspace held."""
    learned: int
    hospitals: list[str]
    slot: int
    """Where the model that came out of it is kept: the new one, or the old one that it failed to beat."""
    failed: list[str] = []
    """Hospitals that were left out, since training failed on their logs."""
    ingest: int = 0
    undone: int = 0
    """As `ingest_counts` gave them."""
    by_priority: bool = False
    """A model of release 0.1.0 has no walk-in wait by priority. Where there are priorities, an update replaces it."""


@dataclass(frozen=True)
class Training:
    """Worked out from a snapshot, so that the workspace stays free meanwhile."""

    note: str
    before: list[TrainingRun] | None = None
    after: list[TrainingRun] | None = None
    model: bytes | None = None

    def store(self, session: Session) -> None:
        if self.after and _runs(session) == self.before:  # Or else another update got there first.
            session.save_record(_TRAINING, self.after)
            if self.model:
                session.save_model(f"waits/model/{self.after[-1].slot}", self.model)


def training_run_by(session: Session, now: int) -> TrainingRun | None:
    """The latest one that knew nothing from after `now`, nor from an ingest that has since been undone."""
    allowed = [
        run
        for run in reversed(_runs(session))
        if run.until <= now and not learned_from_undone(session, run.ingest, run.undone)
    ]
    return max(allowed, key=lambda run: (run.by_priority, run.until), default=None)


def model_of(session: Session, run: TrainingRun) -> "FittedWaits":
    return _opened(session.model(f"waits/model/{run.slot}"))


def train_if_due(
    session: Session, now: datetime, retrain_days: float, history_weeks: int, failures: Failures
) -> Training | None:
    moment = to_ms(now)
    last, latest = training_run_by(session, moment), session.table(VISITS).latest(now)
    if last and not last.by_priority and 2 in model_of(session, last).profile.depths:
        last = None
    if latest is None or (last and not _is_due(session, last, to_ms(latest), moment, retrain_days)):
        return None
    start = latest.astimezone(UTC) - timedelta(weeks=history_weeks)
    visits = visits_known(session, start, from_ms(moment + DAY_MS), moment)
    try:
        return _train(session, visits, last, moment, [])
    except Exception:
        # One model serves all hospitals, so those whose logs break it are found and left out.
        failed = [id_ for id_ in sorted(visits["hospital_id"].unique()) if _breaks(visits, id_, failures)]
        if not failed:
            raise
    return _train(session, visits.filter(~pl.col("hospital_id").is_in(failed)), last, moment, failed)


def visits_known(session: Session, start: datetime, end: datetime, now: int) -> pl.DataFrame:
    """As they stood at `now`, without those of retired hospitals."""
    visits = session.table(VISITS, hospital_id=session.hospitals.in_service).read(start, end)
    return known_at(visits, now)


def _runs(session: Session) -> list[TrainingRun]:
    """In the order that they were made."""
    return session.record(_TRAINING, list[TrainingRun]) or []


@lru_cache(maxsize=2)
def _opened(content: bytes) -> "FittedWaits":
    from carecast.waits.model import FittedWaits

    return FittedWaits.load(content)


def _train(
    session: Session, visits: pl.DataFrame, last: TrainingRun | None, now: int, failed: list[str]
) -> Training:
    log = VisitLog.of(visits)
    learned = int(log.seen.sum())
    if learned < FEWEST_TO_LEARN:
        return Training(
            f"Only {learned:,} waits are known, and a model needs {FEWEST_TO_LEARN}. The latest waits stand in."
        )

    from carecast.waits.evaluation import compare_with_retrained
    from carecast.waits.model import FittedWaits

    hospitals = sorted(hospital for hospital, rows in log.by_hospital().items() if log.seen[rows].sum() >= 30)
    errors = (
        compare_with_retrained(model_of(session, last), visits)
        if last and set(hospitals) <= set(last.hospitals)
        else None
    )
    before = _runs(session)
    runs = list(before)
    if len(runs) >= _KEPT_MODELS:
        newest = max(reversed(runs), key=lambda run: run.until)
        runs.remove(next(run for run in runs if run not in (newest, last)))
    if last and errors and errors.new_min > errors.old_min:
        slot, model = last.slot, None
        note = (
            f"Kept the old wait model: on the latest visits it was off by {errors.old_min:.2f} minutes, "
            f"and a new one by {errors.new_min:.2f}."
        )
    else:
        slot = min(set(range(_KEPT_MODELS)) - {run.slot for run in runs})
        model = FittedWaits.fit(
            visits, features=stored_features(session), moments=["walk_in", "waiting"]
        ).to_bytes()
        note = f"Trained the wait model on {learned:,} waits."
    events = np.concatenate([log.arrived, log.started, log.ended, log.left])
    run = TrainingRun(
        int(events[events <= now].max()),
        stored_visits(session),
        learned,
        hospitals,
        slot,
        failed,
        *ingest_counts(session),
        by_priority=True,
    )
    return Training(note, before, [*runs, run], model)


def _breaks(visits: pl.DataFrame, hospital_id: str, failures: Failures) -> bool:
    """The median model takes a log through every step but the trees, and is quick."""
    from carecast.waits.model import FittedWaits

    own, before = visits.filter(hospital_id=hospital_id), len(failures)
    with failures.stage("wait training", hospital_id):
        if VisitLog.of(own).seen.sum() >= FEWEST_WAITS:
            FittedWaits.fit(own, "median", ["walk_in"])
    return len(failures) > before


def _is_due(session: Session, last: TrainingRun, latest: int, now: int, retrain_days: float) -> bool:
    """After the set time, when the log has grown by half, or when a new hospital has enough to learn from."""
    if stored_visits(session) - last.visits >= max(last.learned // 2, FEWEST_TO_LEARN):
        return True
    log = VisitLog.of(visits_known(session, from_ms(latest) - RECENT, from_ms(now), now))
    tried = {*last.hospitals, *last.failed}
    if any(log.seen[rows].sum() >= 100 for name, rows in log.by_hospital().items() if name not in tried):
        return True
    return now - last.until >= retrain_days * DAY_MS and bool(np.any(log.seen & (log.arrived >= last.until)))

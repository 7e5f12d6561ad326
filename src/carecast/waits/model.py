"""A fitted wait model: what is usual, and a predictor for each moment."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import msgspec
import numpy as np
import polars as pl

from carecast.arrays import Flags, Floats, Ints, groups
from carecast.errors import InputError
from carecast.model_files import Packed, Saveable
from carecast.parallel import job_map
from carecast.times import MINUTE_MS, NEVER_MS, column_from_ms
from carecast.visits.features import FeatureEncoder, split_features
from carecast.visits.log import VisitKind, VisitLog, without_arrivals
from carecast.waits import drift
from carecast.waits.cases import MOMENTS, Moment, at_arrival, before_appointment, draw_cases
from carecast.waits.constants import FEWEST_WAITS, WAIT_COLUMNS
from carecast.waits.predictor import MODELS, ModelName, Predictor, RawPrediction
from carecast.waits.profile import WaitProfile
from carecast.waits.queue import Cases, Columns, QueueHistory
from carecast.waits.ranges import WaitRange, stretch_over_time
from carecast.waits.training import fit_predictor

_MOST_OUTCOMES = 4000


class Calibration(NamedTuple):
    """What outcomes since training have taught: how wide the ranges must be, and how the waits have drifted."""

    stretch: Floats
    weights: Floats


class _Header(msgspec.Struct, frozen=True, kw_only=True):
    model: ModelName
    until: int
    profile: WaitProfile
    codings: list[FeatureEncoder] = []


@dataclass(frozen=True)
class FittedWaits(Saveable):
    kind = "wait-model"

    model: ModelName
    until: int
    """The latest event that it learned from."""
    profile: WaitProfile
    predictors: dict[Moment, Predictor]
    codings: Sequence[FeatureEncoder] = ()
    """One for each feature. They bear only on patients who have arrived."""

    @classmethod
    def fit(
        cls,
        visits: pl.DataFrame,
        model: str = "auto",
        moments: Sequence[Moment] = MOMENTS,
        seed: int = 0,
        features: Sequence[str] = (),
    ) -> Self:
        name = model_name(model)
        unclocked = without_arrivals(visits)
        log = VisitLog.of(visits, unclocked)
        if log.seen.sum() < FEWEST_WAITS:
            reasons = "".join(f" {sentence}" for sentence in log.explain_missing_waits())
            raise InputError(
                f"The log is too short to learn from: {log.seen.sum():,} of its {len(log):,} visits have a known "
                f"wait, and at least {FEWEST_WAITS} are needed.{reasons} Export more days."
            )
        # The last fifth judges the model, so its waits must not be in a category's mean.
        rows = np.flatnonzero(log.seen & (log.arrived <= np.quantile(log.arrived[log.seen], 0.8)))
        roots = np.sqrt((log.started - log.arrived)[rows] / MINUTE_MS)
        codings = [
            FeatureEncoder.learn(each, roots) for each in split_features(visits["features"][rows], features)
        ]
        queues = QueueHistory(log, WaitProfile.of(log, unclocked), features=_encoded(codings, visits))
        fitted = job_map(lambda moment: fit_predictor(queues, name, moment, seed), moments)
        predictors = {moment: found for moment, found in zip(moments, fitted, strict=True) if found}
        return cls(name, int(log.started[log.seen].max()), queues.profile, predictors, codings)

    def queues(self, visits: pl.DataFrame, also: Iterable[VisitKind] = ()) -> QueueHistory:
        profile = self.profile
        unclocked = set(profile.unclocked)
        if unclocked >= {usual.kind.hospital for usual in profile.kinds}:
            unclocked |= set(visits["hospital_id"].unique())
        return QueueHistory(VisitLog.of(visits, unclocked), profile, also, self.encoded(visits))

    def encoded(self, visits: pl.DataFrame) -> Columns:
        return _encoded(self.codings, visits)

    def at_arrival(self, visits: pl.DataFrame) -> pl.DataFrame:
        """Each visit's wait as it would have been predicted on arriving, row for row.

        A booking that has not arrived is predicted from the last start before its appointment, and its wait
        counts from the appointment.
        """
        queues = self.queues(visits)
        log = queues.log
        minutes = np.full((3, len(log)), np.nan)
        rows = np.flatnonzero(log.arrived != NEVER_MS)
        minutes[:, rows] = self.replay("arrival", queues, at_arrival(log, rows), rows)

        absent = np.flatnonzero((log.arrived == NEVER_MS) & (log.scheduled != NEVER_MS))
        if len(absent):
            ahead = before_appointment(
                log, absent, queues.last_start(log.kind[absent], log.scheduled[absent]) + 1
            )
            minutes[:, absent] = self.answer("booking", queues, ahead)
        return per_visit(visits, log, np.where(log.arrived == NEVER_MS, log.scheduled, log.arrived), minutes)

    def replay(self, moment: Moment, queues: QueueHistory, cases: Cases, rows: Ints) -> Floats:
        """As `answer`, with each case calibrated on the outcomes of earlier ones. `rows` are their visits."""
        minutes = np.empty((3, len(rows)))
        raw = self.predictor(moment).raw(queues, cases)
        fresh = self._unseen_in_training(queues.log)[rows]
        for code, own in groups(queues.levels[0][cases.kind]):
            part = RawPrediction(*(values[own] for values in raw))
            started = np.where(fresh[own], queues.log.started[rows[own]], NEVER_MS)
            prior = self.predictor(moment).stretch(queues.kinds[code].hospital)
            spread, learned = _calibrate_over_time(part, cases[own], started, prior)
            minutes[:, own] = spread.middle, *spread.bounds(learned.stretch[:-1])
        return minutes

    def answer(
        self, moment: Moment, queues: QueueHistory, cases: Cases, calibration: Calibration | None = None
    ) -> Floats:
        """Three rows of minutes from each case's anchor: the prediction and the ends of its range."""
        stretch, weights = calibration or self.as_trained(moment, queues)
        spread = self.predictor(moment).raw(queues, cases).corrected(weights[cases.kind])
        return np.array([spread.middle, *spread.bounds(stretch[cases.kind])])

    def as_trained(self, moment: Moment, queues: QueueHistory) -> Calibration:
        """A row for each of `queues.kinds`."""
        stretch = np.array([self.predictor(moment).stretch(kind.hospital) for kind in queues.kinds])
        return Calibration(stretch, np.zeros((len(stretch), drift.COVARIATES)))

    def recalibrate(self, moment: Moment, queues: QueueHistory, since: int = -NEVER_MS) -> Calibration:
        """A row for each of `queues.kinds`, fitted to its hospital's latest outcomes."""
        log, found = queues.log, self.as_trained(moment, queues)
        fresh = np.flatnonzero(self._unseen_in_training(log) & (log.arrived >= since))
        fresh = fresh[np.lexsort([log.due[fresh], log.kind[fresh], log.arrived[fresh], log.started[fresh]])]
        for code, own in groups(queues.levels[0][log.kind[fresh]]):
            cases, rows = draw_cases(queues, moment, fresh[own[-_MOST_OUTCOMES:]], np.random.default_rng(0))
            raw = self.predictor(moment).raw(queues, cases)
            _, learned = _calibrate_over_time(raw, cases, log.started[rows], found.stretch[code])
            for table, over_time in zip(found, learned, strict=True):
                table[queues.levels[0] == code] = over_time[-1]
        return found

    def pack(self) -> Packed:
        header = _Header(model=self.model, until=self.until, profile=self.profile, codings=list(self.codings))
        parts: dict[str, Packed] = {moment: predictor.pack() for moment, predictor in self.predictors.items()}
        return Packed(self.kind, msgspec.to_builtins(header), parts=parts)

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        header = msgspec.convert(packed.meta, _Header)
        predictors = {found.spec.moment: found for found in map(Predictor.unpack, packed.parts.values())}
        return cls(header.model, header.until, header.profile, predictors, header.codings)

    def predictor(self, moment: Moment) -> Predictor:
        """A log with no case of a moment leaves it to the nearest one: a booking is a planned arrival."""
        return self.predictors.get(moment) or self.predictors["walk_in"]

    def _unseen_in_training(self, log: VisitLog) -> Flags:
        """Outcomes that training did not see. Errors on the others are too small to calibrate with."""
        new_hospital = np.array(
            [VisitKind(kind.hospital) not in self.profile.by_kind for kind in log.kinds], dtype=bool
        )
        return log.seen & ((log.started > self.until) | new_hospital[log.kind])


def _encoded(codings: Sequence[FeatureEncoder], visits: pl.DataFrame) -> Columns:
    columns = split_features(visits["features"], [coding.name for coding in codings])
    return {
        coding.name: np.append(coding.encode(column), coding.usual)
        for coding, column in zip(codings, columns, strict=True)
    }


def _calibrate_over_time(
    raw: RawPrediction, cases: Cases, started: Ints, prior: float
) -> tuple[WaitRange, Calibration]:
    """Go through one hospital's cases in time. The calibration has a row for each, and a last one for afterwards."""
    known = np.flatnonzero(started != NEVER_MS)
    actual = np.maximum(started - cases.anchor, 0) / MINUTE_MS
    now = np.append(cases.now, NEVER_MS)
    weights = np.broadcast_to(np.zeros(drift.COVARIATES), (len(now), drift.COVARIATES))
    if raw.covariates.shape[1]:
        weights = drift.weights_over_time(
            raw.covariates[known], raw.errors(actual)[known], started[known], now
        )
    spread = raw.corrected(weights[:-1])
    stretch = stretch_over_time(spread.scores(actual)[known], now[known], started[known], now, prior)
    return spread, Calibration(stretch, weights)


def model_name(name: str) -> ModelName:
    for known in MODELS:
        if name == known:
            return known
    raise InputError(f'There is no wait model "{name}". Choose one of: {", ".join(MODELS)}.')


def per_visit(visits: pl.DataFrame, log: VisitLog, counted_from: Ints, minutes: Floats) -> pl.DataFrame:
    """The table that callers get. `minutes` holds waits from `counted_from`, NaN where there is none."""
    unknown = np.isnan(minutes[0])
    start = np.where(
        unknown, 0, counted_from + np.nan_to_num(minutes[0] * MINUTE_MS).round().astype(np.int64)
    )
    waits = pl.DataFrame(dict(zip(WAIT_COLUMNS, minutes, strict=True)), nan_to_null=True)
    # Times are kept to the millisecond, and an arrival may be finer than that.
    start_at = pl.max_horizontal(column_from_ms(start, log.timezone), visits["arrived_at"])
    return waits.select(
        visits["visit_id"],
        pl.when(pl.col("wait_min").is_not_null()).then(start_at).alias("start_at"),
        pl.all(),
        visits["hospital_id"],
    )

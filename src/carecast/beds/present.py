"""The chance that each patient who is present is admitted within so many hours.

Trees learn a discrete-time hazard: in each further hour a patient stays, is admitted, or goes some other way. One
model thus serves every horizon, its chances never fall as the horizon grows, and a visit that is still open when the
log ends teaches as much as is known of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import msgspec
import numpy as np
import polars as pl

from carecast import learn
from carecast.arrays import Floats, Ints
from carecast.beds.constants import MOST_HOURS
from carecast.beds.log import LABELS, AdmissionLog
from carecast.model_files import Packed
from carecast.ragged import ranges
from carecast.times import DAY_MS, HOUR_MS, NEVER_MS, time_of_week_ms
from carecast.visits.features import FeatureEncoder, check_known_early
from carecast.visits.unclosed import LONGEST_OPEN_MS

_STAYS, _ADMITTED, _GOES = range(3)
_CASES = 150_000
_TREES: dict[str, Any] = {
    "objective": "multiclass",
    "num_class": 3,
    "learning_rate": 0.15,
    "num_leaves": 12,
    "lambda_l2": 20.0,
    "feature_fraction": 0.8,
    "max_bin": 127,
    "force_row_wise": True,
    "verbose": -1,
    "num_threads": 1,  # The same model on any machine.
}


class _Inputs(msgspec.Struct, frozen=True):
    codings: list[FeatureEncoder]
    """Of the service, the priority and each feature."""
    times_triage: bool
    """Then a priority is not known until its triage."""

    def attributes(self, log: AdmissionLog, rows: Ints) -> list[pl.Series]:
        return log.attributes(rows, [coding.name for coding in self.codings[len(LABELS) :]])

    def of(self, log: AdmissionLog, rows: Ints, known_at: Ints, step: Ints) -> np.ndarray:
        """What was known of each row at its `known_at`, and about the hour that begins `step` hours later."""
        distinct, each = np.unique(rows, return_inverse=True)
        attributes = self.attributes(log, distinct)
        service, priority, *features = (
            coding.encode(values)[each] for coding, values in zip(self.codings, attributes, strict=True)
        )
        if self.times_triage:
            priority = np.where(log.triaged[rows] <= known_at, priority, -1)
        begins, started = known_at + step * HOUR_MS, log.started[rows]
        week = time_of_week_ms(begins, log.timezone)
        columns = [
            (begins - log.arrived[rows]) / HOUR_MS,
            np.where(started <= known_at, (begins - started) / HOUR_MS, -1),
            step,
            week % DAY_MS / HOUR_MS,
            week // DAY_MS,
            log.crowd(known_at),
        ]
        return np.array([*columns, service, priority, *features], dtype=np.float32).T


@dataclass(frozen=True)
class Hazards:
    inputs: _Inputs
    forest: Any

    @classmethod
    def fit(cls, log: AdmissionLog, runs: Ints, features: Sequence[str], seed: int) -> Self:
        """`runs` has the start and end of each stretch that the log covers."""
        import lightgbm

        run = np.maximum(runs[:, 0].searchsorted(log.arrived, "right") - 1, 0)
        covered_until = np.where(log.arrived >= runs[0, 0], runs[run, 1], -NEVER_MS)
        over = np.flatnonzero(log.settled <= covered_until)
        attributes = log.attributes(over, features)
        for values in attributes[len(LABELS) :]:
            check_known_early(values, log.admitted[over], "who is admitted")
        inputs = _Inputs(
            [FeatureEncoder.learn(values, log.admitted[over].astype(float)) for values in attributes],
            times_triage=2 * log.visits["triaged_at"].count() > log.visits["priority"].count(),
        )
        rows, known_at, step = _training_hours(log, covered_until, np.random.default_rng(seed))
        table = inputs.of(log, rows, known_at, step)
        settles = log.settled[rows] <= known_at + (step + 1) * HOUR_MS
        happened = np.where(settles, np.where(log.admitted[rows], _ADMITTED, _GOES), _STAYS)

        # The latest fifth says how many trees the log can support.
        cut = len(rows) * 4 // 5
        settings = _TREES | {"seed": seed, "min_data_in_leaf": min(100, len(rows) // 50)}
        early = lightgbm.Dataset(table[:cut], happened[:cut])
        late = early.create_valid(table[cut:], happened[cut:])
        stop = lightgbm.early_stopping(10, verbose=False)
        rounds = lightgbm.train(settings, early, 150, valid_sets=[late], callbacks=[stop]).best_iteration
        booster = lightgbm.train(settings, lightgbm.Dataset(table, happened), round(1.15 * rounds))
        return cls(inputs, learn.compile_forest(booster))

    def chances(self, log: AdmissionLog, times: Ints, hours: int) -> list[Floats]:
        """For each time, a row for each undecided patient: the chance of admission within 0, 1, ... `hours` hours."""
        present = [log.undecided(time) for time in times.tolist()]
        sizes = [len(rows) for rows in present]
        rows, known_at = np.concatenate(present), np.repeat(times, sizes)
        within = np.zeros((len(rows), hours + 1))
        if len(rows):
            step = np.tile(np.arange(hours), len(rows))
            table = self.inputs.of(log, rows.repeat(hours), known_at.repeat(hours), step)
            hazard = self.forest.outputs(table).reshape(len(rows), hours, -1)
            admitted = hazard[:, :, _ADMITTED]
            admitted[:, 1:] *= hazard[:, :-1, _STAYS].cumprod(axis=1)
            within[:, 1:] = admitted.cumsum(axis=1)
        return np.split(within, np.cumsum(sizes)[:-1])

    def explain_unfamiliar(self, log: AdmissionLog) -> list[str]:
        attributes = self.inputs.attributes(log, np.arange(len(log.arrived)))
        return [
            sentence
            for coding, values in zip(self.inputs.codings, attributes, strict=True)
            for sentence in coding.explain_unfamiliar(values)
        ]

    def pack(self) -> Packed:
        return Packed("bed-hazards", msgspec.to_builtins(self.inputs), parts={"forest": self.forest.pack()})

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        return cls(
            msgspec.convert(packed.meta, _Inputs), learn.CompiledForest.restore(packed.parts["forest"])
        )


def _training_hours(
    log: AdmissionLog, covered_until: Ints, rng: np.random.Generator
) -> tuple[Ints, Ints, Ints]:
    """Each undecided hour of each visit, as seen from some earlier moment of that visit: its row, that moment, and
    how many hours lay between. Neither the hours' phase nor the moment depends on what then happened.
    """
    until = np.minimum(np.minimum(log.settled, log.arrived + LONGEST_OPEN_MS), covered_until - HOUR_MS)
    # A short log goes further when each visit is looked at in several phases, and a long one needs only some visits.
    looks = min(_CASES * HOUR_MS / np.maximum(until - log.arrived, 1).sum(), 3)
    rows = np.repeat(np.arange(len(until)), int(looks) + (rng.random(len(until)) < looks % 1))
    first = log.arrived[rows] + rng.integers(0, HOUR_MS, len(rows))
    hours = np.maximum(-((first - until[rows]) // HOUR_MS), 0)
    nth = ranges(np.zeros_like(hours), hours)
    step = (rng.random(len(nth)) * np.minimum(nth + 1, MOST_HOURS)).astype(np.int64)
    return rows.repeat(hours), first.repeat(hours) + (nth - step) * HOUR_MS, step

"""Judge a model on later days than it learned from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from carecast.arrays import Floats, Ints
from carecast.errors import InputError, Option
from carecast.times import DAY_MS, HOUR_MS, MINUTE_MS, NEVER_MS, column_from_ms, time_of_week_ms, to_ms
from carecast.visits.log import VisitLog, known_at
from carecast.waits.cases import MOMENTS, Moment, at_arrival, before_appointment, before_arrival, draw_cases
from carecast.waits.constants import FEWEST_TO_LEARN, WAIT_COLUMNS
from carecast.waits.drivers import drivers
from carecast.waits.features import queue_features
from carecast.waits.model import FittedWaits
from carecast.waits.predictor import baseline
from carecast.waits.queue import Cases, QueueHistory

AT_ARRIVAL = "at arrival"
_MOST_CASES = 100_000


@dataclass(frozen=True)
class Evaluation:
    model: FittedWaits
    trained_days: int
    tested_days: int
    scores: pl.DataFrame
    """One row for each moment and model: `visits, mae_min, rmse_min, bias_min, coverage, width_min`."""
    visits: pl.DataFrame
    """The scored visits, with the prediction at arrival, the baselines' and `actual_min`."""
    _log: pl.DataFrame = field(repr=False)
    _split: int

    @cached_property
    def drivers(self) -> dict[str, float]:
        """How many minutes the error at arrival grows by when a model has to learn without each thing."""
        return drivers(self.model, self._log, self._split)


class ModelErrors(NamedTuple):
    old_min: float
    new_min: float


def evaluate(
    visits: pl.DataFrame,
    model: str = "auto",
    train_share: float = 0.75,
    seed: int = 0,
    features: Sequence[str] = (),
) -> Evaluation:
    """Train on the first days, and predict each later visit from what was known at the time."""
    if not 0 < train_share < 1:
        raise InputError(Option("train_share"), ", the share of days to train on, must be between 0 and 1.")
    log = VisitLog.of(visits)
    days = column_from_ms(log.arrived[log.seen], log.timezone).dt.truncate("1d").unique().sort()
    if len(days) < 2:
        raise InputError(
            f"The log is too short to evaluate: it has known waits on {len(days)} of the 2 days needed, one to "
            "learn from and a later one to test on. Export more days."
        )
    trained_days = max(1, int(len(days) * train_share))
    split = to_ms(days[trained_days])
    fitted = FittedWaits.fit(known_at(visits, split - 1), model, MOMENTS, seed, features)
    queues = fitted.queues(visits)
    log = queues.log
    rows = np.flatnonzero(log.seen & (log.arrived >= split))
    if not len(rows):
        raise InputError("No visit on the later days has a known wait. Check the arrival times.")

    table = fitted.at_arrival(visits)[rows]
    cases = at_arrival(log, rows)
    actual = (log.started[rows] - cases.anchor) / MINUTE_MS
    rivals = _baselines(queues, "arrival", cases)
    name = fitted.predictors["arrival"].spec.model
    if name == "paper":
        # The paper's own comparison. No other model is alike in all but the boosting.
        boosted = fitted.predictors["arrival"]
        single = replace(boosted, estimator=boosted.estimator.ensemble_.first_member())
        rivals = {"single-svr": single.raw(queues, cases).middle} | rivals
    scores = _scores(AT_ARRIVAL, name, table.select(WAIT_COLUMNS).to_numpy().T, rivals, actual)

    rng = np.random.default_rng(0)
    some = rows if len(rows) <= _MOST_CASES else np.sort(rng.choice(rows, _MOST_CASES, replace=False))
    for label, moment, asked, answering in _other_moments(queues, some, rng):
        if len(answering) and moment in fitted.predictors:
            truth = (log.started[answering] - asked.anchor) / MINUTE_MS
            others = _baselines(queues, moment, asked)
            if moment == "walk_in":
                others["hour-of-week median"] = _hour_of_week_median(log, split, answering)
            minutes = fitted.replay(moment, queues, asked, answering)
            scores += _scores(label, fitted.predictors[moment].spec.model, minutes, others, truth)

    scored = table.with_columns(
        visits["service"][rows],
        arrived_at=column_from_ms(log.arrived[rows], log.timezone),
        started_at=column_from_ms(log.started[rows], log.timezone),
        actual_min=actual,
        median_min=rivals["median"],
        rolling_mean_min=rivals["rolling-mean"],
    )
    return Evaluation(
        fitted, trained_days, len(days) - trained_days, pl.DataFrame(scores), scored, visits, split
    )


def compare_with_retrained(old: FittedWaits, visits: pl.DataFrame) -> ModelErrors | None:
    """The errors of `old` and of a new model on walk-ins that neither has seen, or None if those are too few.

    The new one learns the first half of what came after `old` was trained, but at least all before the last week.
    """
    log = VisitLog.of(visits)
    news = np.sort(log.arrived[log.seen & (log.arrived > old.until)])
    if len(news) < 100:
        return None
    split = max(int(news[len(news) // 2]), min(int(news[-1]) - 7 * DAY_MS, int(news[-50])))
    if np.sum(log.seen & (log.started < split)) < FEWEST_TO_LEARN:
        return None
    errors = []
    for model in (old, FittedWaits.fit(known_at(visits, split - 1), old.model, ["walk_in"])):
        queues = model.queues(visits)
        rows = np.flatnonzero(log.seen & (log.arrived >= split))[-_MOST_CASES:]
        cases, rows = draw_cases(queues, "walk_in", rows, np.random.default_rng(0))
        actual = (log.started[rows] - cases.anchor) / MINUTE_MS
        errors.append(float(np.abs(model.answer("walk_in", queues, cases)[0] - actual).mean()))
    return ModelErrors(*errors)


def _other_moments(
    queues: QueueHistory, rows: Ints, rng: np.random.Generator
) -> list[tuple[str, Moment, Cases, Ints]]:
    log = queues.log
    moments: list[tuple[str, Moment, Cases, Ints]] = [
        ("while waiting", "waiting", *draw_cases(queues, "waiting", rows, rng))
    ]
    walk_ins = rows[log.scheduled[rows] == NEVER_MS]
    for label, lead in (("walk-in, 30 min ahead", 30 * MINUTE_MS), ("walk-in, 2 h ahead", 2 * HOUR_MS)):
        # Someone who has yet to set out has no priority.
        cases = before_arrival(log, walk_ins, lead)
        moments.append((label, "walk_in", replace(cases, kind=queues.levels[1][cases.kind]), walk_ins))
    eve = log.scheduled[rows] - DAY_MS
    on_the_books = (log.ordered[rows] < eve) | (log.ordered[rows] == NEVER_MS)
    booked = rows[(log.scheduled[rows] != NEVER_MS) & on_the_books & (log.arrived[rows] >= eve)]
    moments.append(
        (
            "booking, a day ahead",
            "booking",
            before_appointment(log, booked, log.scheduled[booked] - DAY_MS),
            booked,
        )
    )
    return moments


def _baselines(queues: QueueHistory, moment: Moment, cases: Cases) -> dict[str, Floats]:
    parts = [
        queue_features(queues, cases[start : start + _MOST_CASES])
        for start in range(0, len(cases), _MOST_CASES)
    ]
    return {
        "median": np.concatenate([baseline("median", moment, part) for part in parts]),
        "rolling-mean": np.concatenate([baseline("rolling-mean", moment, part) for part in parts]),
    }


def _hour_of_week_median(log: VisitLog, split: int, rows: Ints) -> Floats:
    """For the same hospital and service, from the training days."""
    table = pl.DataFrame(
        {
            "queue": log.level(1)[log.kind],
            "hour": time_of_week_ms(np.where(log.seen, log.arrived, 0), log.timezone) // HOUR_MS,
            "wait": np.where(
                log.seen & (log.started < split), (log.started - log.arrived) / MINUTE_MS, np.nan
            ),
        },
        nan_to_null=True,
    )
    median = pl.col("wait").median()
    return table.select(pl.coalesce(median.over("queue", "hour"), median.over("queue"), median)).to_numpy()[
        rows, 0
    ]


def _scores(moment: str, name: str, minutes: Floats, rivals: dict[str, Floats], actual: Floats) -> list[dict]:
    """A start ahead of the appointment counts in the error. For the range it is a wait of zero."""
    middle, low, high = minutes
    waited = np.maximum(actual, 0)
    ranges = {
        "coverage": float(np.mean((low <= waited) & (waited <= high))),
        "width_min": float(np.mean(high - low)),
    }
    return [
        {
            "moment": moment,
            "model": model,
            "visits": len(actual),
            "mae_min": float(np.abs(predicted - actual).mean()),
            "rmse_min": float(np.sqrt(np.mean((predicted - actual) ** 2))),
            "bias_min": float(np.mean(predicted - actual)),
            **(ranges if model == name else dict.fromkeys(ranges)),
        }
        for model, predicted in ({name: middle} | {m: p for m, p in rivals.items() if m != name}).items()
    ]

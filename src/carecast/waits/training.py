"""Fit the predictor for one moment, holding back the last fifth of the log to judge and calibrate it."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from carecast import learn
from carecast.waits import drift
from carecast.waits.cases import Moment, practice
from carecast.waits.features import CLOCK_TIMES, matrix
from carecast.waits.log import FEWEST_TO_LEARN, MINUTE, WEEK, Floats, Ints, groups
from carecast.waits.predictor import ModelName, Predictor, Recipe, baseline, inputs, learner_input
from carecast.waits.queue import Columns, Queues
from carecast.waits.ranges import Spread, stretch_for

_MOST_VISITS = {"auto": 120_000, "boosted-svr": 40_000, "paper": 40_000, "compact-forest": 12_000}
_MOST_TO_EXPLORE = 40_000
_TREES: dict[str, Any] = {
    "metric": "l1",
    "learning_rate": 0.1,
    "num_leaves": 24,
    "min_data_in_leaf": 40,
    "feature_fraction": 0.5,
    "max_bin": 63,
    "force_col_wise": True,
    "feature_pre_filter": False,
    "verbose": -1,
    # The moments are fitted side by side. One thread each gives the same model on any machine.
    "num_threads": 1,
}
# On the root of the wait, a loss that is squared near zero is as robust as absolute error, and learns more.
_PRESENT = {"objective": "huber", "alpha": drift.ROBUST_BEYOND, "learning_rate": 0.14}
# Hours ahead there is little signal, and thresholds drawn at random fit less of the noise.
_AHEAD = {"objective": "l1", "extra_trees": True, "learning_rate": 0.15}
_WALK_IN = {"learning_rate": 0.1, "num_leaves": 16, "feature_fraction": 0.7}


def fit_predictor(queues: Queues, model: ModelName, moment: Moment, seed: int) -> Predictor | None:
    """None if the log has no case of this moment, as a walk-in clinic has no bookings."""
    log, rng = queues.log, np.random.default_rng(seed)
    rows = np.flatnonzero(log.seen)
    rows = rows[np.lexsort([log.started[rows], log.due[rows], log.kind[rows], log.arrived[rows]])]
    most = _MOST_VISITS.get(model, _MOST_TO_EXPLORE) // (1 if moment == "arrival" else 3)
    if len(rows) > most:
        rows = rows[np.sort(rng.choice(len(rows), most, replace=False))]
    elif model == "auto" and moment != "arrival" and len(rows) >= 5 * FEWEST_TO_LEARN:
        # A short log goes further when each visit is asked about from several distances.
        rows = np.repeat(rows, min(max(24_000 // len(rows), 1), 3))
    cases, rows = practice(queues, moment, rows, rng)
    if not len(rows):
        return None
    columns = inputs(queues, cases, model)
    actual = (log.started[rows] - cases.anchor) / MINUTE
    if len(rows) < FEWEST_TO_LEARN:
        recipe = Recipe(moment=moment, model=model if model == "rolling-mean" else "median")
        errors = np.maximum(actual, 0) - baseline(recipe.model, moment, columns)
        low, high = np.quantile(errors, [0.1, 0.9]).tolist()
        return Predictor(replace(recipe, margins_min=(-low, high)))

    cut = len(rows) * 4 // 5
    to_explore = _MOST_TO_EXPLORE if moment == "arrival" else _MOST_TO_EXPLORE // 3
    early, late = slice(0, cut, 1 + cut // to_explore), slice(cut, None)
    long_log = log.arrived[rows[-1]] - log.arrived[rows[0]] > 12 * WEEK
    names = _feature_names(model, columns, long_log)
    # A department changes over months, so a long log's recent visits count for more.
    weight = 0.5 ** np.linspace(2.5 if long_log else 0, 0, len(rows))
    rooted = model in ("auto", "boosted-svr", "compact-forest") and moment in ("arrival", "waiting")
    trial = Predictor(Recipe(moment=moment, model=model, features=names, learns_root=rooted))
    if names:
        shown, target = learner_input(model, columns, names), trial.target(columns, actual)
        settings = _TREES | (_PRESENT if rooted else _AHEAD) | {"seed": seed}
        if moment == "arrival" and len(rows) <= 50_000:
            settings["learning_rate"] = 0.05
        if moment == "walk_in":
            settings |= _WALK_IN | {"min_data_in_leaf": min(150, len(rows) // 20)}
        lesson = _Lesson(model, shown, target, weight, settings)
        trial = Predictor(trial.recipe, lesson.first_try(early, late))

    actual = np.maximum(actual, 0)
    held_back = _rows_of(columns, late)
    errors = np.abs(trial.middle(held_back) - actual[late])
    median_errors = np.abs(baseline("median", moment, held_back) - actual[late])
    if model == "auto" and not _clearly_better(errors, median_errors):
        trial, errors = Predictor(Recipe(moment=moment, model="median")), median_errors

    trial = _with_margins(trial, _rows_of(columns, early), actual[early], seed)
    scores = Spread(*trial.draft_of(held_back)[:3]).scores(actual[late])
    if trial.recipe.learns_root:
        clues = drift.measured_clues(held_back, trial.middle(held_back))
        centre, scale = clues.mean(axis=0), np.maximum(clues.std(axis=0), 0.05)
        recipe = replace(trial.recipe, clue_centre=centre.tolist(), clue_scale=scale.tolist())
        trial = Predictor(recipe, trial.estimator, trial.margins)
    overall = stretch_for(scores[:: 1 + len(scores) // 1000], 1.0)
    hospitals = groups(queues.levels[0][cases.kind[late]])
    recipe = replace(
        trial.recipe,
        stretch=overall,
        stretch_by_hospital={
            queues.kinds[at].hospital: stretch_for(scores[own], overall) for at, own in hospitals
        },
        error_min=float(errors.mean()),
        median_error_min=float(median_errors.mean()),
    )
    return Predictor(recipe, None if trial.estimator is None else lesson.final(), trial.margins)


class _Lesson:
    """One learner on one table: first on its early rows, then on all with the size that served best."""

    def __init__(
        self, model: ModelName, shown: np.ndarray, target: Floats, weight: Floats, settings: dict[str, Any]
    ) -> None:
        self._model, self._shown, self._target, self._weight = model, shown, target, weight
        self._settings, self._seed = settings, settings["seed"]
        self._rounds = round(30 / settings["learning_rate"])

    def first_try(self, early: slice, late: slice) -> Any:
        if self._model != "auto":
            return self._other(early)
        import lightgbm

        taught = self._dataset(early)
        booster = lightgbm.train(
            self._settings,
            taught,
            self._rounds,
            valid_sets=[taught.create_valid(self._shown[late], self._target[late])],
            callbacks=[lightgbm.early_stopping(self._rounds // 20, verbose=False)],
        )
        self._rounds = max(1, round(1.2 * booster.best_iteration))
        return learn.compile_forest(booster)

    def final(self) -> Any:
        if self._model != "auto":
            return self._other(slice(None))
        import lightgbm

        return learn.compile_forest(lightgbm.train(self._settings, self._dataset(slice(None)), self._rounds))

    def _dataset(self, rows: slice) -> Any:
        import lightgbm

        shown, target, weight = (
            np.ascontiguousarray(a[rows]) for a in (self._shown, self._target, self._weight)
        )
        return lightgbm.Dataset(shown, target, weight=weight if weight[0] < 1 else None)

    def _other(self, rows: slice) -> Any:
        if self._model == "compact-forest":
            from sklearn.ensemble import RandomForestRegressor

            # The default parent, 500 full trees on every input, takes minutes to memorise the noise in waits.
            parent = RandomForestRegressor(50, min_samples_leaf=10, max_features=0.25)
            forest = learn.CompactForestRegressor(method="distill", parent=parent, random_state=self._seed)
            return learn.compile_forest(forest.fit(self._shown[rows], self._target[rows]))
        return learn.BoostedSVR(random_state=self._seed).fit(self._shown[rows], self._target[rows])


def _feature_names(model: ModelName, columns: Columns, long_log: bool) -> list[str]:
    if model in ("median", "rolling-mean"):
        return []
    if model == "paper":
        return [name for name in columns if name.startswith(CLOCK_TIMES)]
    # Trees treat later dates as the last that they saw, which tracks drift. Over weeks it only fits noise.
    dated = long_log and model != "boosted-svr"
    names, met = [], set()
    for name, values in columns.items():
        content = np.asarray(values, dtype=np.float32).tobytes()
        if (dated or name != "date") and np.any(values != values[0]) and hash(content) not in met:
            names.append(name)
            met.add(hash(content))
    return names or ["hour"]


def _with_margins(trial: Predictor, columns: Columns, actual: Floats, seed: int) -> Predictor:
    import lightgbm

    middle = trial.middle(columns)
    learned = trial.recipe.features if trial.recipe.model != "paper" else []
    names = ["middle", *(name for name in learned or ("lead", "usual_wait") if name != "date")]
    rows = lightgbm.Dataset(matrix(columns | {"middle": middle}, names), actual - middle, free_raw_data=False)
    settings = _TREES | {"objective": "quantile", "learning_rate": 0.15, "num_leaves": 12, "seed": seed}
    settings["feature_fraction"] = 0.5 if learned else 1.0
    margins = (
        learn.compile_forest(lightgbm.train(settings | {"alpha": side}, rows, 50)) for side in (0.1, 0.9)
    )
    return Predictor(replace(trial.recipe, range_features=names), trial.estimator, tuple(margins))


def _clearly_better(errors: Floats, rival_errors: Floats) -> bool:
    gain = rival_errors - errors
    return bool(gain.mean() > max(0.005 * rival_errors.mean(), 1.5 * gain.std() / np.sqrt(len(gain))))


def _rows_of(columns: Columns, rows: slice | Ints) -> Columns:
    return {name: values[rows] for name, values in columns.items()}

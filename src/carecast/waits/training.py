"""Fit the predictor for one moment, holding back the last fifth of the log to judge and calibrate it."""

from dataclasses import replace
from typing import Any

import numpy as np

from carecast import learn
from carecast.arrays import Floats, Ints, groups
from carecast.times import MINUTE_MS, WEEK_MS
from carecast.waits import drift
from carecast.waits.cases import Moment, draw_cases
from carecast.waits.constants import FEWEST_TO_LEARN
from carecast.waits.features import CLOCK_TIMES, matrix
from carecast.waits.predictor import ModelName, Predictor, PredictorSpec, inputs, learner_input
from carecast.waits.queue import Cases, Columns, QueueHistory
from carecast.waits.ranges import WaitRange, stretch_for

_MOST_VISITS = {"auto": 120_000, "boosted-svr": 40_000, "paper": 40_000, "compact-forest": 12_000}
_MOST_FOR_TRIAL = 40_000
_FEW_VISITS = 50_000
"""Up to this many, training is quick, so the arrival model gets a slower learning rate and a smoother."""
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


def fit_predictor(queues: QueueHistory, model: ModelName, moment: Moment, seed: int) -> Predictor | None:
    """None if the log has no case of this moment, as a walk-in clinic has no bookings."""
    log, rng = queues.log, np.random.default_rng(seed)
    rows = np.flatnonzero(log.seen)
    rows = rows[np.lexsort([log.started[rows], log.due[rows], log.kind[rows], log.arrived[rows]])]
    most = _MOST_VISITS.get(model, _MOST_FOR_TRIAL) // (1 if moment == "arrival" else 3)
    if len(rows) > most:
        rows = rows[np.sort(rng.choice(len(rows), most, replace=False))]
    elif model == "auto" and moment != "arrival" and len(rows) >= 5 * FEWEST_TO_LEARN:
        # A short log goes further when each visit is asked about from several distances.
        rows = np.repeat(rows, min(max(24_000 // len(rows), 1), 3))
    cases, rows = draw_cases(queues, moment, rows, rng)
    if not len(rows):
        return None
    columns = inputs(queues, cases, model)
    actual = (log.started[rows] - cases.anchor) / MINUTE_MS
    if len(rows) < FEWEST_TO_LEARN:
        rule = Predictor(PredictorSpec(moment=moment, model=model if model == "rolling-mean" else "median"))
        low, high = np.quantile(np.maximum(actual, 0) - rule.middle(columns), [0.1, 0.9]).tolist()
        return rule.amended(margins_min=(-low, high))

    cut = len(rows) * 4 // 5
    for_trial = _MOST_FOR_TRIAL if moment == "arrival" else _MOST_FOR_TRIAL // 3
    early, late = slice(0, cut, 1 + cut // for_trial), slice(cut, None)
    long_log = log.arrived[rows[-1]] - log.arrived[rows[0]] > 12 * WEEK_MS
    names = _feature_names(model, columns, long_log)
    rooted = model in ("auto", "boosted-svr", "compact-forest") and moment in ("arrival", "waiting")
    trial = Predictor(PredictorSpec(moment=moment, model=model, features=names, learns_root=rooted))
    # No prediction is before an appointment, so an early start adds alike to the error of every one.
    early_min = float(np.maximum(-actual[late], 0).mean())
    target, actual = trial.target(columns, actual), np.maximum(actual, 0)
    held_back = _rows_of(columns, late)

    def errors_of(predictor: Predictor) -> Floats:
        return np.abs(predictor.middle(held_back) - actual[late])

    if names:
        # A department changes over months, so a long log's recent visits count for more.
        weight = 0.5 ** np.linspace(2.5 if long_log else 0, 0, len(rows))
        settings = _settings(moment, len(rows)) | {"seed": seed}
        learner = _Learner(model, learner_input(model, columns, names), target, weight, settings)
        trial = replace(trial, estimator=learner.fit_early(early, late))
    median = Predictor(PredictorSpec(moment=moment, model="median"))
    if model == "auto" and not _clearly_better(errors_of(trial), errors_of(median)):
        trial = median
    elif model == "auto" and moment == "arrival" and len(rows) <= _FEW_VISITS:
        smoothed = _with_smoother(trial, _rows_of(columns, early), target[early], seed)
        # It knows no date, so it lags a changing department here. In use, the drift correction makes that up.
        if errors_of(smoothed).mean() < 1.01 * errors_of(trial).mean():
            trial = smoothed

    trial = _with_margins(trial, _rows_of(columns, early), actual[early], seed)
    trial = _calibrated(trial, queues, cases[late], held_back, actual[late]).amended(
        error_min=float(errors_of(trial).mean()) + early_min,
        median_error_min=float(errors_of(median).mean()) + early_min,
    )
    if trial.smoother:
        trial = _with_smoother(trial, columns, target, seed)
    return trial if trial.estimator is None else replace(trial, estimator=learner.fit_all())


def error_of_trees(columns: Columns, names: list[str], actual: Floats, train_rows: int) -> float:
    """The mean error on the other cases of trees that learn the first `train_rows` from these inputs alone."""
    import lightgbm

    table, unit = matrix(columns, names), columns["usual_at_hospital"] + 1e-3
    rows = lightgbm.Dataset(table[:train_rows], np.sqrt(actual / unit)[:train_rows])
    roots = lightgbm.train(_TREES | _PRESENT, rows, 100).predict(table[train_rows:], num_threads=1)
    return float(np.abs(np.maximum(roots, 0) ** 2 * unit[train_rows:] - actual[train_rows:]).mean())


def _settings(moment: Moment, cases: int) -> dict[str, Any]:
    if moment == "booking":
        return _TREES | _AHEAD
    if moment == "walk_in":
        return _TREES | _AHEAD | _WALK_IN | {"min_data_in_leaf": min(150, cases // 20)}
    slowly = moment == "arrival" and cases <= _FEW_VISITS
    return _TREES | _PRESENT | ({"learning_rate": 0.05} if slowly else {})


class _Learner:
    """One learner on one table: first on its early rows, then on all with the number of trees that did best."""

    def __init__(
        self, model: ModelName, table: np.ndarray, target: Floats, weight: Floats, settings: dict[str, Any]
    ) -> None:
        self._model, self._table, self._target, self._weight = model, table, target, weight
        self._settings, self._seed = settings, settings["seed"]
        self._rounds = round(30 / settings["learning_rate"])

    def fit_early(self, early: slice, late: slice) -> Any:
        if self._model != "auto":
            return self._fit_estimator(early)
        import lightgbm

        train_set = self._dataset(early)
        booster = lightgbm.train(
            self._settings,
            train_set,
            self._rounds,
            valid_sets=[train_set.create_valid(self._table[late], self._target[late])],
            callbacks=[lightgbm.early_stopping(self._rounds // 20, verbose=False)],
        )
        self._rounds = max(1, round(1.2 * booster.best_iteration))
        return learn.compile_forest(booster)

    def fit_all(self) -> Any:
        if self._model != "auto":
            return self._fit_estimator(slice(None))
        import lightgbm

        return learn.compile_forest(lightgbm.train(self._settings, self._dataset(slice(None)), self._rounds))

    def _dataset(self, rows: slice) -> Any:
        import lightgbm

        table, target, weight = (
            np.ascontiguousarray(a[rows]) for a in (self._table, self._target, self._weight)
        )
        return lightgbm.Dataset(table, target, weight=weight if weight[0] < 1 else None)

    def _fit_estimator(self, rows: slice) -> Any:
        if self._model == "compact-forest":
            from sklearn.ensemble import RandomForestRegressor

            # The default parent, 500 full trees on every input, takes minutes to memorise the noise in waits.
            parent = RandomForestRegressor(50, min_samples_leaf=10, max_features=0.25)
            forest = learn.CompactForestRegressor(method="distill", parent=parent, random_state=self._seed)
            return learn.compile_forest(forest.fit(self._table[rows], self._target[rows]))
        return learn.BoostedSVR(random_state=self._seed).fit(self._table[rows], self._target[rows])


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


def _with_smoother(trial: Predictor, columns: Columns, target: Floats, seed: int) -> Predictor:
    """Trees answer in steps and a kernel answers smoothly, so on noisy waits their mean often beats both."""
    names = _feature_names("boosted-svr", columns, long_log=False)
    svr = learn.BoostedSVR(random_state=seed).fit(learner_input("boosted-svr", columns, names), target)
    return replace(trial, smoother=svr.ensemble_).amended(smoother_features=names)


def _with_margins(trial: Predictor, columns: Columns, actual: Floats, seed: int) -> Predictor:
    import lightgbm

    middle = trial.middle(columns)
    learned = trial.spec.features if trial.spec.model != "paper" else []
    names = ["middle", *(name for name in learned or ("lead", "usual_wait") if name != "date")]
    rows = lightgbm.Dataset(matrix(columns | {"middle": middle}, names), actual - middle, free_raw_data=False)
    settings = _TREES | {"objective": "quantile", "learning_rate": 0.15, "num_leaves": 12, "seed": seed}
    settings["feature_fraction"] = 0.5 if learned else 1.0
    margins = (
        learn.compile_forest(lightgbm.train(settings | {"alpha": side}, rows, 50)) for side in (0.1, 0.9)
    )
    return replace(trial, margins=tuple(margins)).amended(range_features=names)


def _calibrated(
    trial: Predictor, queues: QueueHistory, cases: Cases, columns: Columns, actual: Floats
) -> Predictor:
    """Set where the ranges and the drift correction start from, on cases that `trial` has not learned."""
    raw = trial.raw_of(columns)
    scores = WaitRange(raw.middle, raw.down, raw.up).scores(actual)
    if trial.spec.learns_root:
        covariates = drift.measured_covariates(columns, raw.middle)
        centre, scale = covariates.mean(axis=0), np.maximum(covariates.std(axis=0), 0.05)
        trial = trial.amended(covariate_centre=centre.tolist(), covariate_scale=scale.tolist())
    overall = stretch_for(scores[:: 1 + len(scores) // 1000], 1.0)
    by_hospital = {
        queues.kinds[code].hospital: stretch_for(scores[own], overall)
        for code, own in groups(queues.levels[0][cases.kind])
    }
    return trial.amended(stretch=overall, stretch_by_hospital=by_hospital)


def _clearly_better(errors: Floats, rival_errors: Floats) -> bool:
    gain = rival_errors - errors
    return bool(gain.mean() > max(0.005 * rival_errors.mean(), 1.5 * gain.std() / np.sqrt(len(gain))))


def _rows_of(columns: Columns, rows: slice | Ints) -> Columns:
    return {name: values[rows] for name, values in columns.items()}

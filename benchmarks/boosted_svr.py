"""BoostedSVR against a tuned single SVR for error, and against stock AdaBoost over SVRs for speed."""

import argparse
import time
import timeit
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.ensemble import AdaBoostRegressor
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits

from benchmarks.learner_tasks import load_tasks
from benchmarks.timing import print_table
from carecast import BoostedSVR

PAPER_ROWS = 7300
TUNING_ROWS = 3000
RUNS, RUNS_BY_PERSON = 10, 5
"""Sets of over 1,000 rows have one run, unless they are split by person: then errors vary widely."""


def mgh(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Clock features, the wait in minutes, and whether each visit is in the first three quarters of days."""
    log = pd.read_csv(path, parse_dates=["scheduled_at", "arrived_at", "started_at"]).dropna()
    log = log[log["started_at"] >= log["arrived_at"]].sort_values("arrived_at")
    day = log["arrived_at"].dt.normalize()
    arrived, due, started = (
        (log[name] - day).dt.total_seconds() / 60 for name in ("arrived_at", "scheduled_at", "started_at")
    )
    X = np.column_stack([arrived, due, due - arrived, arrived % 60, due % 60, day.dt.day_of_week])
    return X, (started - arrived).to_numpy(), (day < day.unique()[day.nunique() * 3 // 4]).to_numpy()


def problems(data: Path, run: int) -> Iterator[tuple]:
    """Name, scoring, splitter for tuning, groups, and the training and test arrays."""
    for site in ("f1", "f2") if run == 0 else ():
        X, y, early = mgh(data / "mgh" / f"{site}.csv")
        arrays = X[early][-PAPER_ROWS:], y[early][-PAPER_ROWS:], X[~early], y[~early]
        yield f"MGH {site.upper()}", "mae", TimeSeriesSplit(3), None, *arrays
    for name, task in load_tasks(data).items():
        runs = RUNS if len(task.y) < 1000 else 1 if task.people is None else RUNS_BY_PERSON
        if len(task.y) <= 500 or run >= runs:
            continue
        train, test = task.split(run)
        arrays = task.X[train], task.y[train], task.X[test], task.y[test]
        by_row, by_person = (kind(3, shuffle=True, random_state=run) for kind in (KFold, GroupKFold))
        if task.people is None:
            yield name, "rmse", by_row, None, *arrays
        else:
            yield f"{name}, all given groups", "rmse", by_person, task.people[train], *arrays
            yield f"{name}, none given groups", "rmse", by_row, None, *arrays


def error(predicted: np.ndarray, y: np.ndarray, scoring: str) -> float:
    return float(np.abs(predicted - y).mean() if scoring == "mae" else np.sqrt(np.mean((predicted - y) ** 2)))


def tuned_svr(
    scoring: str, folds: object, groups: object, X: np.ndarray, y: np.ndarray, later: np.ndarray
) -> np.ndarray:
    """Predictions of the best of 12 settings. Large sets are tuned on one fold, to keep this to minutes."""

    def fitted(C: float, gamma: float, rows: np.ndarray) -> object:
        model = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler(), SVR(C=C, gamma=gamma))
        return model.fit(X[rows], scaled[rows])

    def validation_error(setting: tuple[float, float]) -> float:
        return sum(
            error(fitted(*setting, train[-TUNING_ROWS:]).predict(X[held]), scaled[held], scoring)
            for train, held in splits
        )

    scaled, splits = (y - y.mean()) / y.std(), list(folds.split(X, y, groups))[-1 if len(y) > 1000 else 0 :]
    best = min(product((0.1, 1, 10), np.array([0.05, 0.25, 1, 4]) / X.shape[1]), key=validation_error)
    return fitted(*best, np.arange(len(y))).predict(later) * y.std() + y.mean()


def errors(problem: list, run: int, cache: Path | None) -> list[float]:
    """Of the tuned SVR, then of each form of BoostedSVR. All are told the same."""
    scoring, folds, groups, X, y, later, truth = problem
    predictions = [Memory(cache, verbose=0).cache(tuned_svr)(scoring, folds, groups, X, y, later)]
    for settings in ({}, {"search": True}, {"members": "exact"}, {"n_estimators": 1}):
        model = BoostedSVR(cv=folds, scoring=scoring, random_state=run, **settings)
        predictions.append(model.fit(X, y, groups).predict(later))
    return [error(one, truth, scoring) for one in predictions]


def accuracy(data: Path, cache: Path | None) -> None:
    found: dict[tuple[str, str], list] = {}
    for run in range(RUNS):
        for name, *problem in problems(data, run):
            found.setdefault((name, problem[0]), []).append(errors(problem, run, cache))
    rows = []
    for (name, scoring), runs in found.items():
        single, *others = np.mean(runs, axis=0)
        rows.append(
            [name, scoring.upper(), len(runs), f"{single:.4g}", *(f"{e / single - 1:+.1%}" for e in others)]
        )
    print_table(
        ["Task", "Error", "Runs", "Tuned SVR", "Default", "With search", "Exact members", "One member"], rows
    )


def cpu_seconds(work: object, repeats: int) -> float:
    return min(timeit.repeat(work, number=1, repeat=repeats, timer=time.process_time))


def speed(data: Path) -> None:
    X, y, _ = mgh(data / "mgh" / "f1.csv")
    X, y = StandardScaler().fit_transform(X), (y - y.mean()) / y.std()
    fixed = {"C": 1.0, "gamma": 1 / X.shape[1], "epsilon": 0.1}
    BoostedSVR().fit(X[:100], y[:100]).predict(X[:2])
    entrants = {
        "AdaBoostRegressor(SVR()), 10 rounds": AdaBoostRegressor(SVR(), n_estimators=10, random_state=0),
        "One SVR": SVR(),
        "BoostedSVR, the same fixed settings": BoostedSVR(n_jobs=1, **fixed),
        "BoostedSVR()": BoostedSVR(n_jobs=1),
    }
    # The log has fewer than 73,000 visits, so they are drawn with replacement and jittered.
    rng = np.random.default_rng(0)
    drawn = rng.integers(len(y), size=10 * PAPER_ROWS)
    large = X[drawn] + rng.normal(0, 0.01, (len(drawn), X.shape[1])), y[drawn]
    times = {}
    for name, model in entrants.items():
        ours = isinstance(model, BoostedSVR)
        later = X[PAPER_ROWS:][: 10_000 if ours else 1000]
        fit = cpu_seconds(partial(model.fit, X[:PAPER_ROWS], y[:PAPER_ROWS]), 3 if ours else 1)
        predict = cpu_seconds(partial(model.predict, later), 3) / len(later)
        growth = f"{cpu_seconds(partial(model.fit, *large), 2) / fit:.1f}×" if ours else ""
        times[name] = fit, predict, growth
    stock, single = list(times.values())[:2]
    print_table(
        ["Model", "Fit, s", "Predict, µs a row", "Against AdaBoost", "Against one SVR", "Fit of 73,000 rows"],
        (
            [
                name,
                fit,
                predict * 1e6,
                *(
                    f"{peer[0] / fit:,.0f}× and {peer[1] / predict:,.0f}×" if growth else ""
                    for peer in (stock, single)
                ),
                growth,
            ]
            for name, (fit, predict, growth) in times.items()
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real data")
    parser.add_argument("--only", choices=["accuracy", "speed"])
    parser.add_argument("--cache", type=Path, help="keep the tuned SVR's predictions here")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        if arguments.only != "speed":
            accuracy(arguments.data, arguments.cache)
        if arguments.only != "accuracy":
            speed(arguments.data)


if __name__ == "__main__":
    main()

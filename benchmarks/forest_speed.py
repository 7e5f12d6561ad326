"""Race the forest engine against its source, ONNX Runtime and compiled Treelite, on the same forests."""

import argparse
import copy
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from joblib import Memory
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor

from benchmarks.learner_tasks import grow_parent, load_tasks
from benchmarks.timing import print_table
from carecast import compile_forest

TREELITE_NODES = 150_000
"""The C code of a larger forest takes many minutes to compile."""
FORESTS = ("shallow", "full", "lightgbm", "parent")


def fit(name: str, X: np.ndarray, y: np.ndarray, cache: Path | None) -> tuple[str, object]:
    if name == "shallow":
        return "25 trees of depth 8", RandomForestRegressor(25, max_depth=8, random_state=0).fit(X, y)
    if name == "lightgbm":
        return "LightGBM, 300 trees", LGBMRegressor(n_estimators=300, n_jobs=1, verbose=-1).fit(X, y)
    parent = copy.copy(Memory(cache, verbose=0).cache(grow_parent)(X, y, 0))
    parent.n_estimators = 500 if name == "parent" else 25
    parent.estimators_ = parent.estimators_[: parent.n_estimators]
    return f"{parent.n_estimators} full trees", parent


def onnx_predictor(path: Path, threads: int) -> Callable:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its idle threads would otherwise spin through the next entrant's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda X: session.run(None, {"X": X})[0]


def treelite_predictor(fitted: object, library: Path, threads: int) -> Callable:
    import tl2cgen
    import treelite

    if not library.exists():
        is_lightgbm = isinstance(fitted, LGBMRegressor)
        model = (
            treelite.frontend.from_lightgbm(fitted.booster_)
            if is_lightgbm
            else treelite.sklearn.import_model(fitted)
        )
        tl2cgen.export_lib(model, "gcc", library, params={"parallel_comp": 8}, nthread=1)
    predictor = tl2cgen.Predictor(library, nthread=threads)
    return lambda X: predictor.predict(tl2cgen.DMatrix(X))


def best_times(entrants: dict[str, Callable], rounds: int, clock: Callable) -> dict[str, float]:
    # OpenMP's idle threads spin for some milliseconds, and would take a core from the next entrant.
    pause = partial(time.sleep, 0.05 if clock is time.perf_counter else 0)
    turns = [[timeit.timeit(run, pause, clock, number=1) for run in entrants.values()] for _ in range(rounds)]
    return dict(zip(entrants, np.min(turns, axis=0).tolist(), strict=True))


def each_row(predict: Callable, rows: list[np.ndarray]) -> None:
    for row in rows:
        predict(row)


def measure(
    label: str, fitted: object, X: np.ndarray, stem: Path, treelite: bool, threads: int
) -> list[list]:
    is_lightgbm = isinstance(fitted, LGBMRegressor)
    X = X.astype(np.float64 if is_lightgbm else np.float32)
    forest = compile_forest(fitted, threads)
    if not stem.with_suffix(".onnx").exists():
        forest.export_onnx(stem.with_suffix(".onnx"))
    source = (
        partial(fitted.booster_.predict, num_threads=threads)
        if is_lightgbm
        else fitted.set_params(n_jobs=threads).predict
    )
    peers = {"source": source, "onnx": onnx_predictor(stem.with_suffix(".onnx"), threads)}
    if treelite and forest.n_nodes <= TREELITE_NODES:
        peers["treelite"] = treelite_predictor(fitted, stem.with_suffix(".so"), threads)
    gap = np.abs(forest.predict(X) - source(X)).max()
    for name, peer in peers.items():
        np.testing.assert_allclose(peer(X).ravel(), forest.predict(X), atol=1e-4, err_msg=name)

    def line(work: str, seconds: dict[str, float]) -> list:
        times = [
            seconds[name] * 1e6 if name in seconds else ""
            for name in ("carecast", "source", "onnx", "treelite")
        ]
        ahead = min(seconds["source"], seconds["onnx"]) / seconds["carecast"]
        return [
            label,
            work,
            *(f"{t:,.0f}" if t and t > 999 else t for t in times),
            f"{ahead:.1f}×",
            f"{gap:.0e}",
        ]

    # One thread's processor time is its wall time without the turns of other programs.
    clock = time.process_time if threads == 1 else time.perf_counter
    batch = X[np.random.default_rng(0).integers(len(X), size=20_000 if forest.n_trees < 100 else 5_000)]
    seconds = best_times(
        {name: partial(run, batch) for name, run in {"carecast": forest.predict, **peers}.items()}, 3, clock
    )
    lines = [
        line(
            f"{len(batch):,} rows, {threads} thread{'s' * (threads > 1)}",
            {name: s / len(batch) for name, s in seconds.items()},
        )
    ]
    if threads == 1:
        # Different rows in turn, so that no entrant finds one row's path waiting in the cache.
        singles = {
            name: (run, list(X[: 10 if name == "source" and not is_lightgbm else 1000, None]))
            for name, run in peers.items()
        }
        singles["carecast"] = (forest.predict_one, list(X[:1000]))
        seconds = best_times({name: partial(each_row, *single) for name, single in singles.items()}, 5, clock)
        lines.append(line("One row", {name: s / len(singles[name][1]) for name, s in seconds.items()}))
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real data")
    parser.add_argument("--forests", nargs="+", choices=FORESTS, default=FORESTS)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument(
        "--treelite", action="store_true", help="needs benchmarks/requirements/learners.txt and gcc"
    )
    parser.add_argument("--cache", type=Path, help="keep the parent and the peers' compiled models here")
    arguments = parser.parse_args()
    task = load_tasks(arguments.data)["SUPPORT2"]
    train, test = task.split(0)
    lines = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.forests:
            label, fitted = fit(name, task.X[train], task.y[train], arguments.cache)
            for threads in arguments.threads:
                stem = Path(arguments.cache or scratch) / name
                lines += measure(label, fitted, task.X[test], stem, arguments.treelite, threads)
    print("Microseconds a row, on SUPPORT2 with its gaps")
    header = ["Forest", "Work", "carecast", "Source", "ONNX Runtime", "Treelite", "Lead", "Largest gap"]
    print_table(header, lines)


if __name__ == "__main__":
    main()

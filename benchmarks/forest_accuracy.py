"""Repeat the CLUB-DRF paper's experiment, with the other methods and a small LightGBM beside it."""

import argparse
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
from joblib import Memory
from lightgbm import LGBMRegressor

from benchmarks.learner_tasks import Task, grow_parent, load_tasks
from benchmarks.timing import print_table
from carecast import CompactForestRegressor
from carecast.learn.selection import REPRESENTATIVES, club

SIZES = tuple(range(5, 51, 5))
METRICS = ("MAE", "MSE", "RMSE", "R²")


def run_once(task: Task, run: int, distilled_sizes: tuple[int, ...], cache: Path | None) -> dict:
    """(method, trees) to the metrics on the test rows, then the nodes, then 1 if "auto" selected trees."""
    train, test = task.split(run)
    X, y, unseen = task.X[train], task.y[train], task.X[test]
    parent = Memory(cache, verbose=0).cache(grow_parent)(X, y, run)
    compactor = CompactForestRegressor(parent=parent, random_state=run, n_jobs=1).compactor(X, y)
    results = {}

    def note(method: str, size: int, predicted: np.ndarray, nodes: int, selected: bool = False) -> None:
        errors = predicted - task.y[test]
        mse = np.mean(errors**2)
        results[method, size] = [
            np.abs(errors).mean(),
            mse,
            mse**0.5,
            1 - mse / task.y[test].var(),
            nodes,
            selected,
        ]

    whole = compactor.parent.forest
    answers = whole.trees.values[whole.leaves(unseen), 0]
    note("parent", 500, answers.mean(axis=0), whole.n_nodes)
    for size in SIZES:
        for rule in REPRESENTATIVES:
            chosen = club(compactor.parent, y[compactor.parent.judged, None], size, rule, run)
            note(f"club, {rule}", size, answers[chosen].mean(axis=0), whole.trees.sizes[chosen].sum())
        for method in ("plain", "greedy", *(("distill", "auto") if size in distilled_sizes else ())):
            forest = compactor.build(method, size)
            selected = forest is compactor.build("greedy", size)
            note(method, size, forest.predict(unseen), forest.n_nodes, selected)
        if size in distilled_sizes:
            small = LGBMRegressor(n_estimators=size, learning_rate=min(3 / size, 0.5), n_jobs=1, verbose=-1)
            small.set_params(min_child_samples=min(20, len(y) // 8)).fit(X, y)
            nodes = sum(2 * tree["num_leaves"] - 1 for tree in small.booster_.dump_model()["tree_info"])
            note("LightGBM", size, small.booster_.predict(unseen), nodes)
    return results


def report(means: dict[str, dict], full: bool) -> None:
    def change(task: str, key: tuple[str, int], metric: str) -> float:
        position = METRICS.index(metric)
        return means[task][key][position] / means[task]["parent", 500][position] - 1

    keys = list(next(iter(means.values())))
    print("The parent")
    print_table(
        ["Task", *METRICS, "Nodes"],
        ([task, *own["parent", 500][:4], f"{own['parent', 500][4]:,.0f}"] for task, own in means.items()),
    )
    for metric, size in (("RMSE", 25), ("RMSE", 10), ("MAE", 25)):
        print(f"Change in mean {metric} against the parent, at {size} trees")
        print_table(
            ["Method", *means],
            (
                [key[0], *(f"{change(task, key, metric):+.1%}" for task in means)]
                for key in keys
                if key[1] == size
            ),
        )
    print("The default")
    rows = [
        [f"RMSE at {key[1]} trees", *(f"{change(task, key, 'RMSE'):+.1%}" for task in means)]
        for key in keys
        if key[0] == "auto"
    ]
    rows.append(["Runs that chose greedy, at 25", *(f"{own['auto', 25][5]:.0%}" for own in means.values())])
    ratios = (own["parent", 500][4] / own["distill", 25][4] for own in means.values())
    print_table(
        ["", *means], [*rows, ["Parent's nodes over the student's, at 25", *(f"{r:.0f}" for r in ratios)]]
    )

    print(f"Sizes, of {len(SIZES)}, at which CLUB-DRF has the lower mean MAE")
    rows = []
    for rule, rival in product(REPRESENTATIVES, ("parent", "plain")):
        wins = (
            sum(
                own[f"club, {rule}", size][0] < own[rival, 500 if rival == "parent" else size][0]
                for size in SIZES
            )
            for own in means.values()
        )
        rows.append([rule, rival, *wins])
    print_table(["Representative", "Against", *means], rows)
    for task, own in means.items() if full else ():
        print(task)
        print_table(
            ["Method", "Trees", *METRICS, "Nodes"],
            ([*key, *own[key][:4], round(own[key][4])] for key in sorted(own)),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real data")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--large-runs", type=int, help="fewer runs for the sets of over 4,000 rows")
    parser.add_argument("--quick", action="store_true", help="distill at 10 and 25 trees only")
    parser.add_argument("--full", action="store_true", help="print every metric of every method and size")
    parser.add_argument(
        "--cache", type=Path, help="keep the parents (6 GB) and each run's results here, to resume"
    )
    arguments = parser.parse_args()
    sizes, runs = (10, 25) if arguments.quick else SIZES, defaultdict(list)
    resumable = Memory(arguments.cache, verbose=0).cache(run_once)
    for run, (name, task) in product(range(arguments.runs), load_tasks(arguments.data).items()):
        if len(task.y) <= 4000 or run < (arguments.large_runs or arguments.runs):
            runs[name].append(resumable(task, run, sizes, arguments.cache))
    report(
        {
            name: {key: np.mean([one[key] for one in own], axis=0) for key in own[0]}
            for name, own in runs.items()
        },
        arguments.full,
    )


if __name__ == "__main__":
    main()

"""Simulated patients choose a hospital by three policies, and the queues answer.

python -m benchmarks.closed_loop [--seeds 20] [--feed-min 60]
"""

import argparse
from itertools import product

import numpy as np
from scipy.stats import t as student

from benchmarks.timing import print_table
from carecast.simulate.closed_loop import Outcome, make_city, run

DAYS = 4
SHARES = (0.1, 0.3, 1.0)
POLICIES = ("nearest", "current_wait", "carecast")
CLEARLY_WORSE_MIN = 30


def figures(outcome: Outcome) -> tuple[float, float, float]:
    worse = (outcome.seen_min > outcome.at_nearest_min + CLEARLY_WORSE_MIN)[outcome.followed]
    return outcome.seen_min.mean(), np.quantile(outcome.seen_min, 0.9), 100 * worse.mean()


def interval(values: np.ndarray, sign: str = "") -> str:
    """The mean over seeds, and its 95% interval."""
    half = student.ppf(0.975, len(values) - 1) * values.std(ddof=1) / np.sqrt(len(values))
    return f"{values.mean():{sign}.1f} ± {half:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--feed-min", type=float, default=60, help="minutes between posted waits")
    arguments = parser.parse_args()
    cases = list(product(("even", "uneven"), SHARES))
    found = np.zeros((len(cases), len(POLICIES), 3, arguments.seeds))
    for seed in range(arguments.seeds):
        cities = {
            kind: make_city(kind == "uneven", DAYS, np.random.default_rng(seed))
            for kind in ("even", "uneven")
        }
        for (case, (kind, share)), (column, policy) in product(enumerate(cases), enumerate(POLICIES)):
            found[case, column, :, seed] = figures(run(cities[kind], policy, share, arguments.feed_min))

    labels = [(kind, f"{share:.0%}") for kind, share in cases]
    header = (
        "City",
        "Following",
        "Nearest",
        "Current wait",
        "carecast",
        "Against nearest",
        "Against current wait",
    )
    for figure, title in enumerate(("Mean", "90th percentile")):
        print(f"Simulated. {title} of minutes until seen, over all patients:\n")
        rows = [
            (*label, *map(interval, case), *(interval(case[2] - rival, "+") for rival in case[:2]))
            for label, case in zip(labels, found[:, :, figure], strict=True)
        ]
        print_table(header, rows)
    print(
        f"Percent of followers seen over {CLEARLY_WORSE_MIN} minutes later than at their nearest hospital:\n"
    )
    rows = [(*label, *map(interval, case[1:])) for label, case in zip(labels, found[:, :, 2], strict=True)]
    print_table(("City", "Following", "Current wait", "carecast"), rows)
    nearest, _, ours = found[cases.index(("uneven", 0.3)), :, 0]
    print(
        f"Cut in the mean against nearest, uneven city, 30% following: {interval(100 * (1 - ours / nearest))}%"
    )


if __name__ == "__main__":
    main()

"""Timing and printing that the benchmarks share."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain


def race(
    entrants: Mapping[str, Callable[[], object]],
    rounds: int = 5,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, float]:
    """Each entrant's best time in seconds, after a warm-up. They take turns, to share the noise."""
    best = dict.fromkeys(entrants, float("inf"))
    for round_ in range(rounds + 1):
        for name, run in entrants.items():
            started = clock()
            run()
            if round_:
                best[name] = min(best[name], clock() - started)
    return best


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print Markdown, ready for the docs. Each row is printed as it comes."""
    for row in chain([header, ["---"] * len(header)], rows):
        print(
            "| "
            + " | ".join(f"{value:.3g}" if isinstance(value, float) else str(value) for value in row)
            + " |",
            flush=True,
        )
    print(flush=True)

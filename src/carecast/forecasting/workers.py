"""Share work that holds the interpreter lock between this process and worker processes.

A forecast is hundreds of small array operations, and threads spend all that they gain on passing the lock.
A worker takes a while to start, so this process never waits for one: it works through the items from the
front while the workers do so from the back, and does whatever they have not finished when it gets there.
"""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from functools import cache
from typing import TypeVar

from carecast.parallel import cores

Item = TypeVar("Item")
Result = TypeVar("Result")

_START_S = 0.4
"""Workers start once there has been this much work to share, which is about what starting one costs."""
_LEAST_S = 0.02
_IDLE_S = 30
_MOST_WORKERS = 7
_ONE_THREAD = dict.fromkeys(["OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1")

_shareable_s = 0.0


def process_map(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` of each item, in order. It must have no side effects, since an item may be done twice."""
    global _shareable_s
    results, quickest_s = [], float("inf")
    for item in items[:2]:  # The first may pay for imports.
        started = time.thread_time()
        results.append(work(item))
        quickest_s = min(quickest_s, time.thread_time() - started)
    rest = items[2:]
    if rest and cores() > 1 and (rest_s := quickest_s * len(rest)) >= _LEAST_S:
        _shareable_s += rest_s
        if _shareable_s >= _START_S:
            return results + _shared(work, rest)
    return results + [work(item) for item in rest]


def _shared(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    futures: list[Future[Result]] = []
    try:
        for item in reversed(items):
            futures.append(_workers().submit(work, item))
    except (OSError, RuntimeError, AssertionError):
        # A worker was killed, or none can start here: a daemon process asserts that it has no children.
        _workers.cache_clear()
        return [work(item) for item in items]
    try:
        return [
            future.result()
            if not future.cancel() and future.done() and future.exception() is None
            else work(item)
            for item, future in zip(items, reversed(futures), strict=True)
        ]
    finally:
        for future in futures:
            future.cancel()


@cache
def _workers() -> Executor:
    # The standard pool either forks, which is unsafe beside Polars' threads, or runs the user's script again.
    from joblib.externals.loky import ProcessPoolExecutor

    return ProcessPoolExecutor(min(cores() - 1, _MOST_WORKERS), timeout=_IDLE_S, env=_ONE_THREAD)

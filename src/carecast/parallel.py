"""Run kernels that release the interpreter lock on every core.

Plain threads are used, not Numba's `parallel=True`: its default threading layer aborts the process when
two callers enter it at once, as a server's handlers and Polars' workers do.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_map(work: Callable[[Item], Result], items: Iterable[Item], threads: int = 0) -> list[Result]:
    """`work` of each item, in order, on `threads` threads (0 for all cores)."""
    listed = list(items)
    threads = min(threads or cores(), len(listed))
    if threads <= 1:
        return [work(item) for item in listed]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, listed))


def spans(length: int, at_least: int, threads: int = 0) -> list[slice]:
    """Cut `length` rows into one span a thread, or fewer so that each has `at_least` rows."""
    parts = max(1, min(threads or cores(), length // at_least))
    return [slice(length * part // parts, length * (part + 1) // parts) for part in range(parts)]

"""Run kernels that release the interpreter lock on every core, and whole jobs on a cluster if one is in use.

Plain threads are used, not Numba's `parallel=True`: its default threading layer aborts the process when
two callers enter it at once, as a server's handlers and Polars' workers do.
"""

import operator
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache, reduce
from typing import Any, Generic, Protocol, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES_VARIABLE = "CARECAST_CORES"
_NICENESS = 15


def cores() -> int:
    if (given := os.environ.get(CORES_VARIABLE, "")).isdecimal():
        return max(int(given), 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def give_way() -> None:
    """Let a server on this machine answer patients first. Call it before any thread is started."""
    if hasattr(os, "nice"):
        os.nice(max(_NICENESS - os.nice(0), 0))


def take_turns_quickly() -> None:
    """While data loads, a request or a message would wait 5 ms each time that it gives up the interpreter lock."""
    sys.setswitchinterval(0.0005)


def one_blas_thread() -> AbstractContextManager[Any]:
    """For small matrices, on which the threads of NumPy's and SciPy's BLAS would only spin."""
    return _thread_pools("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas")


@cache
def _thread_pools(_with_scipy: bool) -> Any:
    """It knows the libraries that were loaded when it was made."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def thread_map(work: Callable[[Item], Result], items: Iterable[Item], threads: int = 0) -> list[Result]:
    """`work` of each item, in order, on `threads` threads (0 for all cores)."""
    listed = list(items)
    threads = min(threads or cores(), len(listed))
    if threads <= 1:
        return [work(item) for item in listed]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, listed))


def ahead(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`work` of each item, in order, on all cores but only a few items ahead, so that memory stays bounded."""
    threads = min(cores(), 8)
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def in_background(work: Callable[[], Result], name: str) -> Future[Result]:
    """On a thread that the program does not wait for when it ends, as it would for a pool's."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return outcome


def spans(length: int, at_least: int, threads: int = 0) -> list[slice]:
    """Cut `length` rows into one span a thread, or fewer so that each has `at_least` rows."""
    parts = max(1, min(threads or cores(), length // at_least))
    return [slice(length * part // parts, length * (part + 1) // parts) for part in range(parts)]


class Shards(Generic[Item]):
    """Parts of a job's data, which stay where they were made: in this process, or in a subclass on a cluster.

    Here, a few parts are worked on at a time, on threads. There, `work` is pickled, and may be done twice.
    """

    def __init__(self, items: Sequence[Item]) -> None:
        self._items = items

    def map(self, work: Callable[[Item], Result]) -> "Shards[Result]":
        return Shards(self.collect(work))

    def collect(self, work: Callable[[Item], Result]) -> list[Result]:
        """Bring each part's result here, in order."""
        return thread_map(work, self._items)

    def total(self, work: Callable[[Item], Sequence[Any]]) -> Sequence[Any]:
        """`work` gives a few numbers or arrays. Bring here the sum of each over all the parts."""
        return reduce(added, self.collect(work))

    def shuffle(self, split: Callable[[Item], dict[int, Result]], parts: int) -> "Shards[list[Result]]":
        """`split` says what each part sends to which of the new `parts`."""
        sent = self.collect(split)
        return Shards([[each[part] for each in sent if part in each] for part in range(parts)])


def added(first: Sequence[Any], second: Sequence[Any]) -> Sequence[Any]:
    return list(map(operator.add, first, second))


class Cluster(Protocol):
    @property
    def slots(self) -> int:
        """How many tasks it runs at once."""

    @property
    def private(self) -> bool:
        """Whether what is sent to its workers stays on this machine, or is encrypted."""

    def spread(self, items: Sequence[Item]) -> Shards[Item]: ...

    def release(self) -> None:
        """Let go of all the shards so far."""


cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)
"""Set while an engine other than this process is in use. A new thread starts without it."""


def slots() -> int:
    """How many shards are worked on at once."""
    used = cluster.get()
    return used.slots if used else cores()


def spread(items: Sequence[Item]) -> Shards[Item]:
    used = cluster.get()
    return used.spread(items) if used else Shards(items)


def job_map(work: Callable[[Item], Result], items: Sequence[Item], threads: int = 0) -> list[Result]:
    """`work` of each item, in order, on the cluster or else on `threads` threads. It must have no side effects."""
    return spread(items).collect(work) if cluster.get() and items else thread_map(work, items, threads)

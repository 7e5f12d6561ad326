"""Run a command in a process that is forked with everything imported, so that no time goes on its start."""

import io
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from multiprocessing.connection import Connection
from typing import Any
from unittest.mock import patch

from carecast import cli
from carecast.store.database import Transaction

_PRELOADED = (
    "benchmarks",
    "carecast",
    "numba",
    "lightgbm",
    "psycopg",
    "polars",
    "pyarrow",
    "scipy",
)


def run(arguments: list[str]) -> str | None:
    """Run a command in this process. Returns what it said if it failed."""
    said = io.StringIO()
    with patch.object(sys, "argv", ["carecast", *arguments]), redirect_stdout(said), redirect_stderr(said):
        try:
            cli.main()
        except SystemExit as stop:
            return said.getvalue() if stop.code else None
    return None


def child(arguments: list[str], pipe: Connection, step: int | None, file_limit: int | None) -> None:
    """Tells the parent when it reaches `step`. At the end it sends its failure, if any, and its steps.

    A step is an SQL statement, a commit or the end: when it came, and its first word.
    """
    steps: list[tuple[float, str]] = []

    def stepping(method: Callable, word: str | None = None) -> Callable:
        def take_step(transaction: Transaction, first: str, *more: Any) -> Any:
            if len(steps) == step:
                pipe.send(None)
            steps.append((time.perf_counter(), word or first.split()[0]))
            return method(transaction, first, *more)

        return take_step

    Transaction.execute = stepping(Transaction.execute)
    Transaction.change = stepping(Transaction.change, "INSERT")
    if file_limit is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
    pipe.send((run(arguments), [*steps, (time.perf_counter(), "END")]))


def forks() -> Any:
    """Its processes have the modules that the first caller had."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([name for name in sys.modules if name.startswith(_PRELOADED)])
    return context


@contextmanager
def started(arguments: list[str], step: int | None = None, file_limit: int | None = None) -> Iterator[tuple]:
    """Yields the process and its pipe, and kills it afterwards."""
    ours, theirs = forks().Pipe(duplex=False)
    process = forks().Process(target=child, args=(arguments, theirs, step, file_limit))
    process.start()
    theirs.close()
    try:
        yield process, ours
    finally:
        process.kill()
        process.join()

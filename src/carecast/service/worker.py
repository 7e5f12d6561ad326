"""Jobs run in a child process, so that one that crashes, hangs or eats all memory cannot take the site with it."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, TypeVar

from carecast import logs
from carecast.actors import acting
from carecast.errors import CarecastError, InputError
from carecast.parallel import give_way

Result = TypeVar("Result")

OUT_OF_TIME, OUT_OF_MEMORY = "out of time", "out of memory"
_MEMORY_SHARE = 0.7
_WATCH_S = 0.02
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


class JobError(Exception):
    """`details` may be logged."""

    def __init__(self, details: dict[str, Any]) -> None:
        super().__init__(details)
        self.details = details


class RefusedError(JobError):
    """The input is bad."""


class OutageError(JobError):
    """The workspace or the machine is at fault. The same job may well succeed later."""


class CrashError(JobError):
    """The job died, ran out of time or memory, or failed in a way that nobody foresaw."""


class Worker:
    """Its process starts with the first job and ends with `close`, which gives all of its memory back."""

    def __init__(self, limit_s: float) -> None:
        self._limit_s = limit_s
        self.memory_bytes = int(_MEMORY_SHARE * os.sysconf("SC_PHYS_PAGES") * _PAGE_BYTES)
        """A job that holds more is killed. Address space is no measure: Polars reserves far more than it uses."""
        self._child: tuple[BaseProcess, Connection] | None = None

    @property
    def started(self) -> bool:
        return self._child is not None and self._child[0].is_alive()

    def resident_bytes(self) -> int:
        """0 where there is no /proc to tell."""
        with suppress(OSError):
            if child := self._child:
                return int(Path(f"/proc/{child[0].pid}/statm").read_text().split()[1]) * _PAGE_BYTES
        return 0

    def run(self, job: Callable[..., Result], *arguments: Any) -> Result:
        process, pipe = self._child or self._start()
        try:
            pipe.send(partial(job, *arguments))
            outcome = self._wait(pipe)
        except (EOFError, OSError):
            process.join()
            # SIGTERM is somebody stopping the service, and says nothing of the input.
            kind = OutageError if process.exitcode == -signal.SIGTERM else CrashError
            outcome = kind({"error": "process died", "exit_code": process.exitcode})
        if isinstance(outcome, CrashError | OutageError):
            self.close()
        if isinstance(outcome, JobError):
            raise outcome
        return outcome

    def interrupt(self) -> None:
        """From another thread: make the job that is under way fail as an outage."""
        if child := self._child:
            child[0].terminate()

    def close(self) -> None:
        """A job that is cut short stores nothing, since each is a transaction."""
        if self._child:
            (process, pipe), self._child = self._child, None
            process.kill()
            process.join()
            pipe.close()

    def _wait(self, pipe: Connection) -> Any:
        due_s = time.monotonic() + self._limit_s
        while not pipe.poll(_WATCH_S):
            if self.resident_bytes() > self.memory_bytes:
                return CrashError({"error": OUT_OF_MEMORY})
            if time.monotonic() > due_s:
                return CrashError({"error": OUT_OF_TIME})
        return pipe.recv()

    def _start(self) -> tuple[BaseProcess, Connection]:
        context = multiprocessing.get_context("spawn")  # A fork would copy the server's threads' locks.
        pipe, far_end = context.Pipe()
        process = context.Process(target=_work, args=(far_end,), daemon=True)
        process.start()
        far_end.close()
        self._child = process, pipe
        try:
            pipe.recv()
        except EOFError:
            self.close()
            raise OutageError({"error": "the worker did not start"}) from None
        return process, pipe


def _work(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the parent sees to it.
    # Native libraries print their panics, values included. So only the log keeps standard error.
    logs.configure(logging.StreamHandler(os.fdopen(os.dup(2), "w")))
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    give_way()
    with suppress(OSError):  # When memory runs out, Linux should kill this and not the server.
        Path("/proc/self/oom_score_adj").write_text("1000")
    threading.Thread(target=_end_with_parent, daemon=True).start()
    pipe.send(None)
    with acting("service"), suppress(BrokenPipeError):
        while True:
            pipe.send(_outcome(lambda: pipe.recv()()))


def _outcome(job: Callable[[], Any]) -> Any:
    try:
        return job()
    except InputError as error:
        return RefusedError(logs.describe(error))
    except BaseException as error:  # A panic in Polars is no Exception.
        # Parsers raise OSError too, but with no number.
        outage = isinstance(error, CarecastError | ImportError) or getattr(error, "errno", None)
        return (OutageError if outage else CrashError)(logs.describe(error))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)

"""Shards as an RDD. Each record is one whole part, such as some devices' sightings, so Java only moves bytes.

No task changes a file or uses an accumulator, so one that Spark runs again counts nothing twice.
"""

import gc
import json
import re
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JError, Py4JJavaError
from pyspark import RDD, SparkContext, StorageLevel

from carecast.errors import CarecastError, InputError, Option, Part, Private
from carecast.parallel import Item, Result, Shards, added

_TASKS_A_SLOT = 4
_TOLD = re.compile(r"^RuntimeError: carecast (\[.*\])$", re.MULTILINE)


def is_private(settings: Mapping[str, str]) -> bool:
    """A driver that listens only on loopback can have no worker elsewhere."""

    def is_on(name: str) -> bool:
        return settings.get(f"spark.{name}", "").strip().lower() == "true"

    listens_on = settings.get("spark.driver.bindAddress") or settings.get("spark.driver.host")
    if settings.get("spark.master", "").startswith("local") or listens_on in (
        "127.0.0.1",
        "localhost",
        "::1",
    ):
        return True
    ciphers = ("network.crypto.enabled", "ssl.rpc.enabled", "authenticate.enableSaslEncryption")
    return is_on("authenticate") and any(map(is_on, ciphers))


class SparkCluster:
    def __init__(self, context: SparkContext) -> None:
        self._context = context
        self.kept: list[RDD] = []

    @property
    def slots(self) -> int:
        return self._context.defaultParallelism

    @property
    def private(self) -> bool:
        return is_private(dict(self._context.getConf().getAll()))

    def spread(self, items: Sequence[Item]) -> Shards[Item]:
        with _plain_errors():
            rdd = self._context.parallelize(items, min(len(items), _TASKS_A_SLOT * self.slots))
        return SparkShards(rdd, self, computed=False)

    def release(self) -> None:
        """Delete the cached parts and the shuffle files, since the context may go on running."""
        with suppress(Py4JError, OSError):  # Java has gone.
            for rdd in self.kept:
                rdd.unpersist(blocking=True)
                rdd.cleanShuffleDependencies(blocking=True)
        self.kept.clear()


class SparkShards(Shards[Item]):
    def __init__(self, rdd: RDD, cluster: SparkCluster, computed: bool = True) -> None:
        self._rdd, self._cluster, self._computed = rdd, cluster, computed

    def map(self, work: Callable[[Item], Result]) -> Shards[Result]:
        return SparkShards(self._rdd.map(_Task(work)), self._cluster)

    def collect(self, work: Callable[[Item], Result]) -> list[Result]:
        with _plain_errors():
            return self._kept().map(_Task(work)).collect()

    def total(self, work: Callable[[Item], Sequence[Any]]) -> Sequence[Any]:
        with _plain_errors():
            return self._kept().map(_Task(work)).treeReduce(added)

    def shuffle(self, split: Callable[[Item], dict[int, Result]], parts: int) -> Shards[list[Result]]:
        with _plain_errors():
            sent = self._rdd.map(_Task(split)).flatMap(dict.items).partitionBy(parts, int)
        # Not groupByKey, which spills to disk from Python, where Spark's encryption does not reach.
        return SparkShards(sent.mapPartitions(lambda pairs: [[value for _, value in pairs]]), self._cluster)

    def _kept(self) -> RDD:
        """Parts that are asked one question are asked more."""
        if self._computed and not self._rdd.is_cached:
            self._cluster.kept.append(self._rdd.persist(StorageLevel.MEMORY_AND_DISK))
        return self._rdd


class _Task:
    """`work` on a worker. A failure goes into Spark's logs, and a library's message may quote a device's id."""

    def __init__(self, work: Callable[[Any], Any]) -> None:
        self._work, self._releases = work, _releases()

    def __call__(self, item: Any) -> Any:
        _freeze_imports()
        try:
            if _releases() != self._releases:
                raise CarecastError(
                    f"A worker has {_releases()}, and the driver {self._releases}. Install the same."
                )
            return self._work(item)
        except CarecastError as error:
            failure = error
        except OSError as error:
            unseen = isinstance(error, FileNotFoundError | PermissionError)
            remedy = " Every worker must see each input at the same path." if unseen else ""
            file = Private(str(error.filename or "a file"), "a file")
            failure = CarecastError("On a worker, ", file, f": {error.strerror}.{remedy}")
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            failure = CarecastError(
                f"A task failed with {type(error).__name__} at {Path(place.filename).name}:{place.lineno}."
            )
        raise RuntimeError(f"carecast {_error_to_json(failure)}")


def _error_to_json(error: CarecastError) -> str:
    """Only text comes back from a failed task."""
    parts = [
        part if isinstance(part, str) else [isinstance(part, Option), *astuple(part)]
        for part in error.cause.parts
    ]
    source = None if error.source is None else str(error.source)
    return json.dumps([isinstance(error, InputError), parts, source, error.row, error.column])


def _error_from_json(text: str) -> CarecastError:
    is_input, written, source, row, column = json.loads(text)
    parts: list[Part] = [
        part if isinstance(part, str) else (Option if part[0] else Private)(*part[1:]) for part in written
    ]
    return (InputError if is_input else CarecastError)(*parts, source=source, row=row, column=column)


@cache
def _freeze_imports() -> None:
    """PySpark collects garbage after each task, and a walk through Numba's objects takes longer than most tasks."""
    gc.freeze()


@cache
def _releases() -> str:
    """Polars' hash of an id, by which a device is known across workers, changes between its releases."""
    return " and ".join(f"{name} {version(name)}" for name in ("carecast", "polars"))


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except Py4JJavaError as error:
        text = str(error)
        if told := _TOLD.search(text):
            raise _error_from_json(told[1]) from None
        if lacking := re.search(
            r"No module named '.*?'|Cannot run program \".*?\"|PYTHON_VERSION_MISMATCH", text
        ):
            raise CarecastError(
                f"A worker's Python is not like the driver's ({lacking[0]}). Install carecast on every worker, and "
                "set PYSPARK_PYTHON if it is at another path there."
            ) from None
        causes = re.findall(r"\b\w+(?:Error|Exception|Failure)\b", text)
        raise CarecastError(
            f"Spark gave up on a task ({', '.join(dict.fromkeys(causes[:4]))}). See the workers' memory and logs."
        ) from None
    except Py4JError:
        raise CarecastError(
            "Spark's Java process has stopped. Check this machine's memory, and run it again."
        ) from None

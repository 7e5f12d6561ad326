"""Read ping sources in this process, or on a cluster in pieces, with the same result.

A large text or Parquet file is cut into spans on the assumption that they can be read apart. Each task reports what
would make that wrong, and such a source is read again in one piece, just as this process would read it.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

import polars as pl

from carecast.errors import CarecastError, InputError
from carecast.parallel import Shards, cluster, job_map, spread
from carecast.readers.pings.rows import Near
from carecast.readers.pings.scan import SAMPLE_ROWS, PartialScan, PingScanner, Progress, opened
from carecast.readers.pings.source import PingSource
from carecast.tabular.date_order import Order
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import Report
from carecast.tabular.sources import File, FrameSource, Origin

LEAST_PIECE_BYTES = 8 << 20
MOST_PIECE_BYTES = 128 << 20


class Reported(Protocol):
    report: Report


Kept = TypeVar("Kept")
Summary = TypeVar("Summary", bound=Reported)
Kept_co = TypeVar("Kept_co", covariant=True)
Summary_co = TypeVar("Summary_co", bound=Reported, covariant=True)


class Reducer(Protocol[Kept_co, Summary_co]):
    """Takes in the pings of one task."""

    @property
    def near(self) -> Near: ...

    def reduce(self, pings: pl.DataFrame) -> pl.DataFrame: ...

    def finish(self, scanned: PartialScan) -> tuple[Kept_co, Summary_co]:
        """What stays where it was read, and a small summary."""


@dataclass(frozen=True)
class _Piece:
    source: int
    origin: Origin
    date_order: Order | None
    span: range | None


@dataclass
class _Outcome(Generic[Summary]):
    summary: Summary | None = None
    error: InputError | None = None
    rows: int = 0
    torn: bool = False
    encoding: str | None = None
    met_autumn: bool = False


def read_sources(
    found: Sequence[Origin],
    options: ReadOptions,
    reducer: Callable[[], Reducer[Kept, Summary]],
    on_progress: Progress | None = None,
) -> tuple[Shards[Kept], list[Summary]]:
    """A frame or a pipe is in this process already. It is read here, so that no raw id is written to be sent."""
    used = cluster.get()
    if used and not used.private:
        raise CarecastError(
            "This cluster's traffic is not encrypted, and would carry devices' hashes and their key. In "
            "spark-defaults.conf, here and on the cluster, set spark.authenticate and spark.network.crypto.enabled "
            "to true, and spark.authenticate.secret to a shared secret."
        )
    if used:
        used.release()  # Or a program that ingests hour after hour would keep every hour's.
    if not used or any(isinstance(o, FrameSource) or (isinstance(o, File) and o.spool) for o in found):
        own = reducer()
        scan = PingScanner(options, own.near, own.reduce)
        scan.read_all(found, on_progress)
        kept, summary = own.finish(scan.finish())
        return spread([kept]), [summary]

    found = [replace(o, path=o.path.resolve()) if isinstance(o, File) else o for o in found]
    size = sum(origin.size for origin in found if isinstance(origin, File))
    piece_bytes = min(max(size // used.slots, LEAST_PIECE_BYTES), MOST_PIECE_BYTES)
    ((pieces, refusal),) = job_map(partial(_plan, options, piece_bytes), [found])
    tasks: list[list[_Piece]] = []
    read = [[piece] for piece in pieces]
    while read and read != tasks:
        tasks = read
        sample_rows = max(64, SAMPLE_ROWS // len(tasks))
        results = spread(tasks).map(partial(_read, options, reducer, sample_rows))
        outcomes = results.collect(lambda result: result[1])
        read = _regrouped(tasks, outcomes)
    summaries = _in_order(tasks, outcomes) if tasks else []
    if refusal:
        raise refusal
    return results.map(lambda result: result[0]), summaries


def _plan(
    options: ReadOptions, piece_bytes: int, found: Sequence[Origin]
) -> tuple[list[_Piece], InputError | None]:
    """The pieces up to the first source that is refused. A fault further into an earlier one is named before it."""
    pieces: list[_Piece] = []
    try:
        for number, (source, order) in enumerate(opened(found, options)):
            spans = source.spans(piece_bytes)
            pieces += [
                _Piece(number, source.origin, order, span) for span in (spans if spans[1:] else [None])
            ]
    except InputError as error:
        return pieces, error
    return pieces, None


def _read(
    options: ReadOptions,
    reducer: Callable[[], Reducer[Any, Summary]],
    sample_rows: int,
    task: list[_Piece],
) -> tuple[Any, _Outcome[Summary]]:
    own = reducer()
    scan = PingScanner(options, own.near, own.reduce)
    try:
        for piece in task:
            source = PingSource(piece.origin, options)
            if piece.span:
                source.narrow(piece.span)
            scan.read(source, piece.date_order)
    except InputError as error:
        return None, _Outcome(error=error, met_autumn=bool(scan.clock_changes))
    kept, summary = own.finish(scan.finish(sample_rows))
    torn, encoding = (source.text.torn, source.text.encoding) if source.text else (False, None)
    return kept, _Outcome(summary, None, source.rows, torn, encoding, bool(scan.clock_changes))


def _regrouped(tasks: list[list[_Piece]], outcomes: list[_Outcome[Summary]]) -> list[list[_Piece]]:
    """The same tasks, if they could all be read apart."""
    encodings: dict[int, str] = {}
    doubted, autumn = set(), []
    for task, outcome in zip(tasks, outcomes, strict=True):
        source = task[0].source
        mixed = outcome.encoding and encodings.setdefault(source, outcome.encoding) != outcome.encoding
        if task[0].span and (outcome.error or outcome.torn or mixed):
            doubted.add(source)
        if outcome.met_autumn:
            autumn.append(task)
    if not doubted and len(autumn) <= 1:
        return tasks
    # Which pass of the hour that repeats a row is in shows only in the rows before it.
    together = range(autumn[0][0].source, autumn[-1][-1].source + 1) if autumn else range(0)
    groups: dict[object, dict[int, _Piece]] = {}
    for piece in (piece for task in tasks for piece in task):
        piece = replace(piece, span=None) if piece.source in doubted or piece.source in together else piece
        key = "autumn" if piece.source in together else (piece.source, piece.span)
        groups.setdefault(key, {})[piece.source] = piece
    return [list(group.values()) for group in groups.values()]


def _in_order(tasks: list[list[_Piece]], outcomes: list[_Outcome[Summary]]) -> list[Summary]:
    """Raise the first error, and number each span's rows on from those before it."""
    summaries, rows_before = [], Counter[int]()
    for (piece, *_), outcome in zip(tasks, outcomes, strict=True):
        if outcome.error:
            raise outcome.error
        assert outcome.summary is not None
        if rows := rows_before[piece.source]:
            _renumber(outcome.summary.report, piece.origin.name, rows)
        rows_before[piece.source] += outcome.rows
        summaries.append(outcome.summary)
    return summaries


def _renumber(report: Report, name: str, rows: int) -> None:
    row = re.compile(f"(?<=^{re.escape(name)}, row )\\d+")
    report.examples = {
        reason: row.sub(lambda number: str(int(number[0]) + rows), place)
        for reason, place in report.examples.items()
    }
    report.faults = {reason: fault._replace(row=fault.row + rows) for reason, fault in report.faults.items()}

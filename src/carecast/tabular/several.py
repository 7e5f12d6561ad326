"""Several sources as one table, with one report."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec
import polars as pl

from carecast.errors import Private, some_of
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import ParsedTable, Report
from carecast.tabular.sheet import NoRowsError, check_any_left
from carecast.tabular.sources import Origin
from carecast.tabular.times import DateOrderError, mixed_clocks

Parsed = TypeVar("Parsed", bound=ParsedTable)


def read_each(
    found: Sequence[Origin], read: Callable[[Origin, ReadOptions], Parsed], options: ReadOptions
) -> tuple[list[Parsed], Report]:
    """`read` of each source, and one report. Dates that fit two orders take the one that the others all show.

    A source with no rows is skipped with a note, unless all are empty.
    """
    done: dict[int, Parsed] = {}
    waiting: dict[int, DateOrderError] = {}
    empty: list[str] = []
    for position, origin in enumerate(found):
        try:
            done[position] = read(origin, options)
        except DateOrderError as error:
            waiting[position] = error.with_traceback(None)
        except NoRowsError:
            empty.append(origin.name)
    shown = {table.report.date_order for table in done.values()} - {None}
    for position, undecided in waiting.items():
        if len(shown) != 1:
            raise undecided
        done[position] = read(found[position], msgspec.structs.replace(options, date_order=next(iter(shown))))
    tables = [done[position] for position in sorted(done)]
    if tables and empty:
        tables[0].report.note("There are no rows in ", Private(some_of(empty), "some of the files"), ".")
    report = Report.of(table.report for table in tables)
    check_any_left(report, found[0].name if len(found) == 1 else None)
    return tables, report


def stack(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """One table from several sources', whose times must be all instants or all clock times."""
    zones = [next(t.time_zone for t in frame.dtypes if isinstance(t, pl.Datetime)) for frame in frames]
    if None in zones and any(zones):
        raise mixed_clocks(None)
    if zones[0] and len(set(zones)) > 1:
        frames = [
            frame.with_columns(pl.selectors.datetime().dt.convert_time_zone(zones[0])) for frame in frames
        ]
    return pl.concat(frames)

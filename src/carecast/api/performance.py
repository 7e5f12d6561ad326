"""A department's standard measures, from a visit log."""

from collections.abc import Sequence
from datetime import date
from typing import Any, NamedTuple

import polars as pl

from carecast.api.frames import Frame, Table, like, warn_of
from carecast.api.visit_logs import read_log
from carecast.errors import InputError, Message, Option
from carecast.files import FilePath
from carecast.measures.durations import durations, explain_unplaced
from carecast.measures.standard import Interval, Split, check_choices
from carecast.measures.table import explain_left_out, performance_table
from carecast.measures.tallies import Tallies, tally
from carecast.tabular.names import naming
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import Report
from carecast.times import zone_of


class TalliedLog(NamedTuple):
    visits: pl.DataFrame
    tallies: Tallies
    report: Report
    timezone: str | None


def performance(
    visits: Table[Frame],
    by: Interval = "week",
    split: Split | None = None,
    *,
    report: FilePath | None = None,
    period: str | date | None = None,
    **reading: Any,
) -> Frame:
    """The standard measures of each hospital, for each day, week or month of arrival.

    `split` gives a row for each priority or service. A measure that the log cannot give is null, and a warning names
    the column that it needs. `report` is an .html file to write, on the last period to have ended, or on the one that
    holds the day `period`.

    >>> from datetime import datetime, timedelta
    >>> arrived = pl.datetime_range(datetime(2025, 1, 6), datetime(2025, 1, 13), "1h", closed="left", eager=True)
    >>> visits = pl.DataFrame({"arrived_at": arrived, "started_at": arrived + timedelta(minutes=20)})
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore"):
    ...     performance(visits).select("period", "visits", "wait_median_min", "within_4h").row(0)
    (datetime.date(2025, 1, 6), 168, 20.0, None)
    """
    check_choices(by, split)
    if period and not report:
        raise InputError(
            Option("period"), " chooses what a report is about. Pass ", Option("report"), " too."
        )
    log = read_tallies(visits, ReadOptions.parse(reading), [by, "day"] if report else [by], split)
    table = performance_table(log.tallies, by, split)
    if report:
        from carecast.measures.review import review
        from carecast.reports.performance import write_performance_report

        write_performance_report(report, review(log.tallies, by, split, period), log.timezone, log.report)
    log.report.notes += explain_left_out(table)
    warn_of(log.report)
    return like(table, visits)


def read_tallies(
    source: Table[Any], options: ReadOptions, steps: Sequence[str], split: str | None
) -> TalliedLog:
    log = read_log(source, options)
    visits, report = log.frame, log.report
    if split and not visits[split].count():
        raise InputError(
            f"Nothing in the log is known to hold the {split}. Name its column with ",
            naming(split),
            ".",
        )
    arrived, timezone = durations(visits), zone_of(visits["arrived_at"])
    report.notes += explain_unplaced(visits.height, arrived.height)
    if timezone == "UTC" and not options.timezone:
        report.notes.append(
            Message("Days run from midnight UTC. For the hospital's own days, pass ", Option("timezone"), ".")
        )
    tallies = tally(arrived, list(dict.fromkeys(steps)), [split] if split else [])
    return TalliedLog(visits, tallies, report, timezone)

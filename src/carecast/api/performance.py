"""A department's standard measures, from a visit log."""

from collections.abc import Sequence
from datetime import date
from typing import Any, NamedTuple

import polars as pl

from carecast.api.frames import Frame, Table, like, warn_of
from carecast.errors import InputError, Message, Option
from carecast.files import FilePath
from carecast.measures.durations import durations, explain_unplaced
from carecast.measures.standard import Interval, Split, check_choices
from carecast.measures.table import explain_left_out, performance_table
from carecast.measures.tallies import Tallies, tally
from carecast.readers.visits import read_visits
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import Report
from carecast.times import zone_of
from carecast.visits.exports import one_row_each
from carecast.visits.ids import explain_reused_ids


class Tallied(NamedTuple):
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
        from carecast.reports.performance import write_report

        write_report(report, review(log.tallies, by, split, period), log.timezone, log.report)
    log.report.notes += explain_left_out(table)
    warn_of(log.report)
    return like(table, visits)


def read_tallies(
    source: Table[Any], options: ReadOptions, steps: Sequence[str], split: str | None
) -> Tallied:
    reading = read_visits(source, options)
    visits, read, report = reading.frame, reading.frame, reading.report
    if read["visit_id"].count() and read["visit_id"].hash().n_unique() < read.height:
        visits = one_row_each(read)
        if repeats := read.height - visits.height:
            report.notes.append(f"{repeats:,} rows repeat a hospital and visit id, and update that visit.")
        report.notes += explain_reused_ids(visits)
    if split and not visits[split].count():
        raise InputError(
            f"Nothing in the log is known to hold the {split}. Name its column with ",
            Option("columns", {split: "THEIRS"}),
            ".",
        )
    arrived, timezone = durations(visits), zone_of(visits["arrived_at"])
    report.notes += explain_unplaced(visits.height, arrived.height)
    if timezone == "UTC" and not options.timezone:
        report.notes.append(
            Message("Days run from midnight UTC. For the hospital's own days, pass ", Option("timezone"), ".")
        )
    tallies = tally(arrived, list(dict.fromkeys(steps)), [split] if split else [])
    return Tallied(visits, tallies, report, timezone)

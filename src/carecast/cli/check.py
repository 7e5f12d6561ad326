"""`carecast check`: how a file is understood."""

from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from carecast.cli.console import cell, say, show_table
from carecast.cli.options import INGESTED_METRICS, Output
from carecast.cli.outputs import check_tables, save_table
from carecast.cli.reading import show_report, with_read_options
from carecast.errors import InputError, plural, some_of
from carecast.metrics import METRICS, Metric

if TYPE_CHECKING:
    import polars as pl

    from carecast.tabular.options import ReadOptions
    from carecast.tabular.report import ParsedTable
    from carecast.tabular.sources import Origin

app = typer.Typer()

Facts = dict[str, str]
_SHAPES = {
    "long": "one row a reading",
    "wide": "one column a hospital",
    "events": "one row an event",
    "messages": "from messages",
    "Encounters": "from Encounters",
    "arrivals": "counted from a list of arrivals",
}
_UNITS = {"wide": "Cells", "messages": "Messages", "Encounters": "Resources"}


@app.command()
@with_read_options(visits=True, features=True)
def check(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="FILE", help="Files, folders, globs, -, a web address or a database URL."),
    ],
    options: Any,
    kind: Annotated[
        str | None,
        typer.Option(
            metavar="pings|series|visits|hospitals|table", help="Read it as this, whatever it looks like."
        ),
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(metavar="|".join(INGESTED_METRICS), help="Read it as a series of this."),
    ] = None,
    output: Output = None,
) -> None:
    """Show how a file is understood: its kind, columns, time span, gaps and rejected rows.

    Nothing is stored. With -o, any table but pings is written as it was read.

    \b
    Examples:
      carecast check export.xlsx
      carecast check feed/ --column value=Patients --timezone America/Toronto
      carecast check sqlite:///ed.db --query "SELECT * FROM visits" -o visits.parquet
    """
    from carecast.readers.table_kind import kind_of
    from carecast.tabular.sources import origins

    if kind is not None and kind not in _READERS:
        raise InputError(f"--kind must be one of: {', '.join(_READERS)}.")
    if metric is not None and metric not in METRICS:
        raise InputError(f"--metric must be one of: {', '.join(METRICS)}.")
    check_tables([output], sources)
    found = origins(sources)
    facts: Facts = {}
    kind = kind or ("series" if metric else None) or kind_of(found[0], options)
    if kind == "pings" and output:
        raise InputError("Pings are checked as they stream by, and are not written out. Leave out -o.")
    if kind is None:
        kind, reading = _series_or_table(found, options, facts)
    elif kind == "series":
        reading = _series(found, options, facts, metric)
    else:
        reading = _READERS[kind](found, options, facts)
    report = reading.report
    used = f"{report.rows - report.rejected.total():,} of {report.rows:,} used"
    lines = {
        "Kind": kind + (f", {_SHAPES[report.shape]}" if report.shape else ""),
        "Source": found[0].name if len(found) == 1 else f"{len(found):,} files",
        "Saved as": "; ".join(report.forms),
        _UNITS.get(report.shape or "", "Rows"): used,
        **({"Date order": report.date_order} if report.date_order else {}),
    }
    for name, fact in (lines | facts).items():
        say(f"{name + ':':<12}{fact}")
    if kind == "table":
        say()
        show_table(
            ["Column", "Type", "Missing"], [(c.name, _type_name(c), c.null_count()) for c in reading.frame]
        )
    elif report.columns:
        say()
        show_table(["Read as", "Column"], report.columns.items())
    if "HL7 v2" in report.forms:
        _show_candidates(found, options)
    say()
    show_report(report)
    if not report.rejected:
        say("No rows were left out.")
    save_table(reading.frame, output)


def _series_or_table(
    found: "list[Origin]", options: "ReadOptions", facts: Facts
) -> "tuple[str, ParsedTable]":
    """No name gives it away, so it is a series if it reads as one and has times."""
    import polars as pl

    table = _table(found, options, facts)
    if not any(kind in (pl.Datetime, pl.Date) for kind in table.frame.dtypes):
        table.report.note(
            "Its columns are not those of pings, a series, visits or hospitals. "
            "To see what one of those would need, pass --kind."
        )
        return "table", table
    try:
        return "series", _series(found, options, facts)
    except InputError as error:
        table.report.note("It could not be read as a series. ", error.cause)
        return "table", table


def _series(
    found: "list[Origin]", options: "ReadOptions", facts: Facts, metric: Metric | None = None
) -> "ParsedTable":
    from carecast.readers.series import read_series

    reading = read_series(found, options, metric)
    frame = reading.frame
    facts["Hospitals"] = cell(frame["hospital_id"].n_unique())
    facts["Metric"] = reading.metric or "not shown"
    if (values := frame["value"]).count():
        facts["Values"] = "{:,g} to {:,g}, mean {:,.2f}".format(
            *(getattr(values, of)() for of in ("min", "max", "mean"))
        )
    if values.has_nulls():
        facts["Withdrawn"] = f"{values.null_count():,} readings give no wait"
    if bounded := frame["low"].count():
        facts["Ranges"] = f"{bounded:,}, of which {bounded - frame['high'].count():,} have no upper end"
    else:
        reading.frame = frame.drop("low", "high")
    facts |= _span(frame["time"]) | _gaps(frame, None, "reading")
    return reading


def _visits(found: "list[Origin]", options: "ReadOptions", facts: Facts) -> "ParsedTable":
    import polars as pl

    from carecast.readers.visits import read_visits

    reading = read_visits(found, options, strict=False)
    frame = reading.frame.with_columns(time=pl.coalesce("arrived_at", "scheduled_at"))
    if reading.report.shape or frame.is_empty():
        facts["Visits"] = cell(frame.height)
    if frame.is_empty():
        return reading
    facts["Hospitals"] = cell(frame["hospital_id"].n_unique())
    if reading.report.shape:
        facts["Hospitals"] += f" ({some_of(frame['hospital_id'].unique().sort().to_list(), 3)})"
    if frame["outcome"].count():
        counted = (
            frame["outcome"].fill_null("not known").value_counts().sort("count", "outcome", descending=True)
        )
        facts["Outcomes"] = ", ".join(f"{count:,} {outcome}" for outcome, count in counted.rows())
    early = (frame["started_at"] < frame["arrived_at"]).sum()
    facts["Starts"] = (
        f"{frame['started_at'].null_count():,} visits have none; {early:,} start before they arrive"
    )
    facts |= _span(frame["time"]) | _gaps(frame, timedelta(days=1), "visit")
    return reading


def _show_candidates(found: "list[Origin]", options: "ReadOptions") -> None:
    from carecast.readers.hl7_survey import candidates

    named = candidates(found, options)
    if (later := named.filter(named["later"] > 0)).height:
        say("\nThese come after the arrival, so each could stand for a time:")
        rows = [(name, visits, after, int(minutes)) for name, visits, after, minutes in later.head(40).rows()]
        show_table(["Event or field", "Visits", "After arrival", "Median minutes"], rows)
    if others := named.filter(named["later"] == 0)["name"].to_list():
        say(f"\nNot seen to come after the arrival: {some_of(others, 60)}.")
    if named.height and "started_at" not in options.columns:
        say(
            "\nNo standard field holds the time first seen. For waits, name yours, as in --column started_at=PV1-7."
        )


def _pings(found: "list[Origin]", options: "ReadOptions", facts: Facts) -> "ParsedTable":
    import numpy as np
    import polars as pl

    from carecast.readers.pings import scan_pings
    from carecast.tabular.report import ParsedTable
    from carecast.times import QUARTER_S

    scan = scan_pings(found, options, lambda lat, _: np.zeros(len(lat), np.bool_))
    quarters = scan.quarters.select(
        hospital_id=pl.lit(""),
        time=pl.from_epoch(pl.col("quarter") * QUARTER_S).dt.convert_time_zone(options.timezone or "UTC"),
    )
    facts |= _span(pl.Series([scan.first, scan.last])) | _gaps(quarters, timedelta(hours=1), "ping")
    # A whole degree is about 100 km: enough to show swapped columns, and no one's position.
    facts["Centred on"] = "latitude {:.0f}, longitude {:.0f}".format(*scan.sample.median().row(0))
    return ParsedTable(scan.pings, scan.report)


def _hospitals(found: "list[Origin]", options: "ReadOptions", facts: Facts) -> "ParsedTable":
    from carecast.readers.columns import HOSPITALS
    from carecast.readers.hospitals import as_table, read_hospitals
    from carecast.readers.unused import note_unused
    from carecast.tabular.report import ParsedTable

    hospitals, report = read_hospitals(found, options)
    outlined = sum(hospital.outline is not None for hospital in hospitals)
    facts["Hospitals"] = f"{len(hospitals):,}, of which {outlined:,} have an outline"
    note_unused(report, HOSPITALS)
    facts["Latitude"] = f"{hospitals.lat.min():.4f} to {hospitals.lat.max():.4f}"
    facts["Longitude"] = f"{hospitals.lon.min():.4f} to {hospitals.lon.max():.4f}"
    return ParsedTable(as_table(hospitals), report)


def _table(found: "list[Origin]", options: "ReadOptions", facts: Facts) -> "ParsedTable":
    from carecast.tabular.table import read_table

    return read_table(found, options)


_READERS: "dict[str, Callable[[list[Origin], ReadOptions, Facts], ParsedTable]]" = {
    "pings": _pings,
    "series": _series,
    "visits": _visits,
    "hospitals": _hospitals,
    "table": _table,
}


def _type_name(column: "pl.Series") -> str:
    return "number" if column.dtype.is_numeric() else "time" if column.dtype.is_temporal() else "text"


def _span(times: "pl.Series") -> Facts:
    from carecast.times import zone_of

    return {
        "Time span": f"{cell(times.min())} to {cell(times.max())}",
        "Time zone": zone_of(times) or "none, so times are plain clock times",
    }


def _gaps(rows: "pl.DataFrame", step: timedelta | None, what: str) -> Facts:
    from carecast.readers.gaps import gaps_of

    if (gaps := gaps_of(rows, step)) is None:
        return {"Gaps": "unknown, with only one time"}
    if not gaps.missing:
        return {"Gaps": f"none, at a step of {_length(gaps.step)}"}
    return {
        "Gaps": f"{gaps.missing:,} of {gaps.expected:,} steps of {_length(gaps.step)} have no {what}; "
        f"the longest gap is {_length(gaps.longest)}, after {cell(gaps.longest_from)}"
    }


def _length(span: timedelta) -> str:
    seconds = int(span.total_seconds())
    units = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
    unit = next(unit for unit, size in units.items() if seconds % size == 0)
    return plural(seconds // units[unit], unit)

"""carecast count"""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from carecast.cli.console import progress_bar, say, show_table
from carecast.cli.options import Engine, HospitalsDatum, HospitalsFile, Master, Output, Sources, Timezone
from carecast.cli.reading import show_report, with_read_options
from carecast.errors import InputError, plural

if TYPE_CHECKING:
    import polars as pl

    from carecast.hospitals import Hospitals

app = typer.Typer()

_SHOWN = 20
_READING = {"columns", "sheet", "encoding", "decimal"}


def _rule(text: str) -> Any:
    return typer.Option(metavar="N", help=text)


@app.command()
@with_read_options
def count(
    pings: Sources,
    hospitals: HospitalsFile,
    timezone: Timezone,
    options: Any,
    method: Annotated[Literal["presence", "paper"], typer.Option(help="How to count.")] = "presence",
    output: Output = None,
    hospitals_datum: HospitalsDatum = "wgs84",
    min_stay_min: Annotated[float | None, _rule("A passer-by stays no longer. [default: 20]")] = None,
    max_stay_h: Annotated[float | None, _rule("An inpatient stays longer. [default: 15]")] = None,
    max_days: Annotated[int | None, _rule("Staff are seen on more days in the window. [default: 3]")] = None,
    window_days: Annotated[int | None, _rule("The window's length. [default: 7]")] = None,
    forget_days: Annotated[int | None, _rule("Staff count again after this long away. [default: 10]")] = None,
    shift_h: Annotated[float | None, _rule("A stay this long may be a shift. [default: 6]")] = None,
    max_shifts: Annotated[int | None, _rule("Staff have more shifts in the window. [default: 2]")] = None,
    accuracy_sigmas: Annotated[
        float | None, _rule("Standard deviations in a ping's accuracy; Android's is 1.51. [default: 3]")
    ] = None,
    engine: Engine = "local",
    master: Master = None,
) -> None:
    """Count the outpatients' phones at each hospital, on each hour, from location pings.

    \b
    Examples:
      carecast count pings/ --hospitals campuses.geojson --timezone Asia/Manila -o counts.csv
      carecast count 'logs/*.csv.gz' --hospitals beijing.csv --timezone Asia/Shanghai --datum gcj02
    """
    given = {name: value for name, value in locals().items() if value is not None}

    from carecast.api.counting import count_log
    from carecast.crowd.rules import CountingRules, warm_up_note
    from carecast.reports.tables import check_writable, write_table
    from carecast.spark.engines import use_engine

    rules = CountingRules.parse(
        {name: given[name] for name in CountingRules.__struct_fields__ if name in given}
    )
    check_writable(output, hospitals, *pings)
    registry = load_hospitals(hospitals, timezone=timezone, datum=hospitals_datum)
    with use_engine(engine, master), progress_bar("Reading pings") as on_progress:
        counts, report = count_log(pings, registry, options, method, rules, on_progress)
    say(f"Read {plural(report.rows, 'ping')}.")
    show_report(report)
    if counts.is_empty():
        say("The pings do not reach an hour mark, so there is nothing to count.")
    else:
        _summarise(counts, registry)
        say(
            warm_up_note(counts["time"][0], rules) if method == "presence" else "Counted by the paper's rule."
        )
    if output:
        write_table(counts, output)
        say(f"Wrote {plural(counts.height, 'row')} to {output}.")


def load_hospitals(
    source: str, own_options: bool = False, unplaced: bool = False, **options: Any
) -> "Hospitals":
    """`own_options` says that the command's reading options are for this file."""
    from carecast.readers.hospitals import read_hospitals
    from carecast.tabular.options import ReadOptions

    reading = ReadOptions.parse(options)
    try:
        hospitals, report = read_hospitals(source, reading, unplaced)
    except InputError as error:
        if own_options or not {option.name for option in error.options} & _READING:
            raise
        raise InputError(
            error.message, " Give that to carecast check FILE -o clean.csv, and use clean.csv here."
        ) from None
    show_report(report)
    return hospitals


def _summarise(counts: "pl.DataFrame", hospitals: "Hospitals") -> None:
    import polars as pl

    settled = pl.col("outpatients")
    hours = counts.group_by("time").agg(silent=settled.is_null().all())
    say(
        f"{plural(hours.height, 'hour mark')} from {counts['time'][0]:%Y-%m-%d %H:%M} to "
        f"{counts['time'][-1]:%Y-%m-%d %H:%M}; {hours['silent'].sum():,} have too few pings to count.\n"
    )
    each = counts.group_by("hospital_id", maintain_order=True).agg(
        mean=settled.mean(), peak=settled.max(), live=pl.col("outpatients_live").last()
    )
    each = each.with_columns(hospital_id=pl.Series([hospital.name for hospital in hospitals]))
    busiest = each.sort("mean", descending=True, nulls_last=True, maintain_order=True).head(_SHOWN)
    show_table(["Outpatients' phones", "Mean", "Peak", "Latest live"], busiest.iter_rows())
    say(f"and {plural(each.height - _SHOWN, 'quieter hospital')}.\n" if each.height > _SHOWN else "")

"""carecast staff"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from carecast.cli.console import say, show_table, spinner, warn
from carecast.cli.forecast_options import Holidays, SpecialDayList, SpecialFile, read_calendar
from carecast.cli.outputs import check_tables, say_written
from carecast.cli.reading import show_report, with_read_options
from carecast.errors import InputError
from carecast.files import check_output

if TYPE_CHECKING:
    from carecast.staffing.planning import HospitalPlan
    from carecast.tabular.options import ReadOptions

app = typer.Typer()

_MOST_COLUMNS = 10


@app.command()
@with_read_options(without=("datum",), visits=True)
def staff(
    arrivals: Annotated[
        list[str],
        typer.Argument(metavar="ARRIVALS", help="Hourly counts, a list of arrival times, or a visit log."),
    ],
    options: "ReadOptions",
    minutes_per_patient: Annotated[
        float | None, typer.Option(metavar="MIN", help="A doctor's time for each patient, notes included.")
    ] = None,
    within_min: Annotated[float, typer.Option(metavar="MIN", help="The target: seen within this long.")] = 60,
    share: Annotated[
        float, typer.Option(metavar="0..1", help="The target: this share of each hour's patients.")
    ] = 0.8,
    shift_hours: Annotated[
        list[str] | None,
        typer.Option(metavar="H,H,...", help="The lengths that a shift may have. [default: 8]"),
    ] = None,
    start_hours: Annotated[
        list[str] | None,
        typer.Option(metavar="H,H,...", help="When a shift may start, as 7 or 7:30. [default: 7,15,23]"),
    ] = None,
    days: Annotated[
        int | None, typer.Option(metavar="N", help="Days to plan. [default: 7, or the roster's]")
    ] = None,
    start: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="The plan's first hour. [default: after the table ends]"),
    ] = None,
    budget_hours: Annotated[
        float | None, typer.Option(metavar="N", help="Place this many doctor-hours to best effect.")
    ] = None,
    roster: Annotated[
        str | None, typer.Option(metavar="FILE", help="Judge this roster, and plan none.")
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--change", metavar='"+1 16:00-24:00"', help="Try a change. Repeatable."),
    ] = None,
    past_roster: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="The roster worked during a visit log, to estimate the doctor's time."
        ),
    ] = None,
    priorities: Annotated[
        list[str] | None,
        typer.Option(
            "--priority",
            metavar="NAME[:KEY=N,...]",
            help="Most urgent first, with any of mix, within_min, share and minutes_per_patient. Repeatable.",
        ),
    ] = None,
    min_on_duty: Annotated[
        int | None,
        typer.Option(metavar="N", help="The fewest doctors at once. [default: 1 if patients come]"),
    ] = None,
    max_on_duty: Annotated[int | None, typer.Option(metavar="N", help="The most doctors at once.")] = None,
    wind_down_min: Annotated[
        float, typer.Option(metavar="MIN", help="The last part of a shift, with no new patients.")
    ] = 0,
    variation: Annotated[
        float, typer.Option(metavar="CV", help="The standard deviation of the doctor's time, over its mean.")
    ] = 0.8,
    holidays: Holidays = None,
    special_days: SpecialDayList = None,
    special_file: SpecialFile = None,
    uplift: Annotated[
        list[str] | None,
        typer.Option(metavar="DATE..[DATE]=+N%", help="A coming change in arrivals. Repeatable."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For the simulated patients.")] = 0,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Write the shifts: .csv, .parquet, .json or .xlsx."
        ),
    ] = None,
    hours: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write each hour's arrivals, doctors and simulated waits."),
    ] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw it: .png, .svg or .pdf.")] = None,
) -> None:
    """Plan a roster of doctors that meets a target for waits, or judge your own.

    \b
    carecast staff arrivals.csv --minutes-per-patient 30 --start-hours 7,8,15,23 -o roster.xlsx --plot roster.png
    carecast staff arrivals.csv --minutes-per-patient 30 --budget-hours 1400
    carecast staff arrivals.csv --minutes-per-patient 30 --roster ours.csv --change "+1 from 16:00"
    carecast staff visits.csv --past-roster ours.csv --priority urgent:mix=0.2,within_min=15 --priority others
    """
    from carecast.api.staff_job import StaffJob
    from carecast.api.staffing import plan_tables
    from carecast.reports.plots import PLOT_FORMATS
    from carecast.reports.staffing import write_staffing_plot
    from carecast.reports.tables import write_table
    from carecast.staffing.rules import ShiftRules

    check_tables([output, hours], [*arrivals, roster, past_roster, special_file])
    check_output(plot, endings=PLOT_FORMATS)
    lengths = _hours(shift_hours or ["8"], "--shift-hours")
    starts = _hours(start_hours or ["7,15,23"], "--start-hours")
    calendar = read_calendar(holidays, special_days, special_file, options, uplift)
    job = StaffJob(
        minutes_per_patient, within_min, share, _priorities(priorities or []), variation, wind_down_min,
        ShiftRules(lengths, starts, min_on_duty, max_on_duty, budget_hours),
        start, days, roster, changes or [], past_roster, calendar, seed,
    )  # fmt: skip
    with spinner("Simulating"):
        staffed = job.run(arrivals, options)
    for report in staffed.reports:
        show_report(report)
    tables = plan_tables(staffed)
    if output:
        write_table(tables.shifts, output)
    if hours:
        write_table(tables.hours, hours)
    if plot:
        write_staffing_plot(staffed.plans, plot, named=staffed.hospitals > 1)
    for plan in staffed.plans:
        if staffed.hospitals > 1:
            say(f"\n{plan.hospital_id}")
        _show(plan)
    say("The waits are simulated. Ranges hold in four runs out of five.")
    for sentence in staffed.warnings:
        warn(sentence)
    say_written(output, hours, plot)


def _hours(texts: list[str], flag: str) -> list[float]:
    try:
        parts = [each.partition(":") for text in texts for each in text.split(",")]
        return [float(hours) + int(minutes or 0) / 60 for hours, _, minutes in parts]
    except ValueError:
        raise InputError(
            f'{flag} takes hours with commas between them, such as 7,15:30, not "{texts[-1]}".'
        ) from None


def _priorities(texts: list[str]) -> dict[str, dict[str, float]]:
    found = {}
    for name, _, fields in (text.partition(":") for text in texts):
        try:
            pairs = [field.split("=") for field in fields.split(",") if field]
            found[name.strip()] = {key.strip().replace("-", "_"): float(value) for key, value in pairs}
        except ValueError:
            raise InputError("Write each --priority like urgent:mix=0.2,within_min=15.") from None
    if len(found) < len(texts):
        raise InputError("--priority is given twice for one name. Keep one.")
    return found


def _show(plan: "HospitalPlan") -> None:
    """The doctors on each shift, a row a day, and then the verdict."""
    import polars as pl

    from carecast.staffing.wording import verdict

    outcome = plan.outcome
    period, care = outcome.demand.period, outcome.care
    zone = f" ({period.timezone})" if period.timezone else ""
    say(f"Target: {care.target}, in every hour.")
    say(
        f"From {period.start:%a %d %b %Y %H:%M}{zone}, {period.days} d: {outcome.demand.mean.sum():,.0f} patients "
        f"expected, at {care.minutes_per_patient:.3g} min each.\n"
    )
    start, end = pl.col("start"), pl.col("end")
    shifts = outcome.roster.frame(period).select(
        "doctors",
        day=start.dt.strftime("%a %d %b"),
        shift=start.dt.strftime("%H:%M-") + end.dt.strftime("%H:%M"),
    )
    names = shifts["shift"].unique().sort().to_list()
    days = [
        (day, dict(own.select("shift", "doctors").iter_rows()))
        for (day,), own in shifts.group_by("day", maintain_order=True)
    ]
    if len(names) <= _MOST_COLUMNS:
        show_table(["Doctors", *names], ([day, *(own.get(name, 0) for name in names)] for day, own in days))
    else:
        rows = ([day, ", ".join(f"{count} at {name}" for name, count in own.items())] for day, own in days)
        show_table(["Day", "Doctors"], rows)
    say()
    for sentence in verdict(plan):
        say(sentence)

"""carecast waits: train, predict and evaluate."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from carecast.cli.console import cell, notes_said, say, show_table, spinner
from carecast.cli.options import Engine, Master, Now, Output
from carecast.cli.outputs import check_tables, save_table, say_written
from carecast.cli.reading import with_read_options
from carecast.errors import InputError, plural
from carecast.files import check_output

if TYPE_CHECKING:
    from carecast.tabular.options import ReadOptions

app = typer.Typer()
waits = typer.Typer(help="Predict each patient's wait from a visit log.", no_args_is_help=True)
app.add_typer(waits, name="waits")

Visits = Annotated[
    list[str], typer.Argument(metavar="VISITS", help="Visit logs: files, folders, or - for stdin.")
]
WaitModelName = Annotated[
    str,
    typer.Option(metavar="NAME", help="auto, boosted-svr, paper, compact-forest, median or rolling-mean."),
]
_SHOWN = 12
_NOT_SHOWN = ("left_min_q10", "left_min_q90", "as_of", "added_min", "rolling_mean_min")
_NOBODY = {
    "arrival": "Predicted no waits",
    "waiting": "Nobody is waiting",
    "booked": "No appointment is still to come",
    "walk-in": "No walk-in is expected in the next day",
}
_MOMENTS = {
    "arrival": "at arrival",
    "waiting": "while waiting",
    "walk_in": "walk-in, ahead",
    "booking": "booking, ahead",
}


@waits.command()
@with_read_options(without=("datum",), visits=True, features=True)
def train(
    visits: Visits,
    options: "ReadOptions",
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="Where to save the model.")],
    model: WaitModelName = "auto",
    engine: Engine = "local",
    master: Master = None,
) -> None:
    """Learn waits from a visit log, and save the model.

    \b
    Example:
      carecast waits train visits.csv -o waits.model --feature age
    """
    from carecast.api.waits import WaitModel
    from carecast.reports.waits import minutes

    check_output(output, *visits)
    with notes_said(), spinner("Training"):
        fitted = WaitModel(model).fit(visits, engine=engine, master=master, **options.keywords)
    fitted.save(output)
    say(f"Learned from {fitted.fitted_.profile.overall.waits:,} waits.")
    rows = [
        (_MOMENTS[when], name, minutes(own), minutes(median))
        for when, name, own, median in fitted.metrics_.rows()
    ]
    if fitted.metrics_["mae_min"].count():
        say("Mean error in minutes on the last fifth of them, before those were learned too:")
        show_table(["Moment", "Model", "Error", "Median's error"], rows)
        if model == "auto" and "median" in fitted.metrics_["model"]:
            say("The median is used where trees did no better.")
    say_written(output)


@waits.command()
@with_read_options(without=("datum",), remembers=True, visits=True)
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model that waits train saved.")],
    visits: Visits,
    options: "ReadOptions",
    moment: Annotated[
        Literal["arrival", "waiting", "booked", "walk-in"],
        typer.Option(
            help="Every visit at its arrival; or, as of --now, those waiting, bookings, or a walk-in."
        ),
    ] = "arrival",
    now: Now = None,
    output: Output = None,
) -> None:
    """Predict waits, each with a range that holds four in five.

    \b
    Examples:
      carecast waits predict waits.model visits.csv -o waits.csv
      carecast waits predict waits.model today.csv --moment waiting
      carecast waits predict waits.model visits.csv --moment walk-in --now 2025-04-30T14:00
    """
    from carecast.api.waits import WALK_IN_LEADS_MIN, WaitModel
    from carecast.reports.waits import minutes

    if now and moment == "arrival":
        raise InputError("Each visit is predicted at its own arrival. With --now, choose another --moment.")
    check_tables([output], [model, *visits])
    fitted = WaitModel.load(model)
    with notes_said() as notes:
        if moment == "arrival":
            table, when = fitted.predict(visits, **options.keywords), "each at its arrival"
            shown = table.tail(_SHOWN)
        else:
            queues = fitted.live(visits, now, **options.keywords)
            when = f"as of {cell(queues.now)}" + ("" if now else ", where the log ends")
            if moment == "walk-in":
                table = shown = queues.walk_ins(WALK_IN_LEADS_MIN)
            else:
                table = queues.waiting() if moment == "waiting" else queues.booked()
                notes += queues.explain_presumed_gone() if moment == "waiting" else []
                shown = table.sort("start_at", maintain_order=True)
            shown = shown.head(len(WALK_IN_LEADS_MIN))
    if table.height:
        shown = shown.select(
            c for c in shown if (c.count() or c.name == "wait_min") and c.name not in _NOT_SHOWN
        )
        cells = ([minutes(each) if isinstance(each, float) else each for each in row] for row in shown.rows())
        show_table(shown.columns, cells)
        say(f"Predicted {plural(table['wait_min'].count(), 'wait')}, {when}.")
    else:
        say(f"{_NOBODY[moment]}, {when}.")
    save_table(table, output)
    if not output and table.height > shown.height:
        say(f"{shown.height} are shown. Write them all with -o FILE.")


@waits.command()
@with_read_options(without=("datum",), visits=True, features=True)
def evaluate(
    visits: Visits,
    options: "ReadOptions",
    model: WaitModelName = "auto",
    train_share: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of days to learn from.")
    ] = 0.75,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Write a report of the errors, and of what drives the wait."),
    ] = None,
    output: Output = None,
    engine: Engine = "local",
    master: Master = None,
) -> None:
    """Train on a log's first days, and score the predictions for the rest against simple rules.

    \b
    Examples:
      carecast waits evaluate visits.csv --report waits.html -o scores.csv
      carecast waits evaluate visits.csv --model paper    (boosted SVR, beside a single one)
    """
    from carecast.api.waits import WaitModel
    from carecast.reports.pages import PAGE_FORMATS
    from carecast.reports.waits import score_table, verdict, write_waits_report

    check_output(report, endings=PAGE_FORMATS)
    check_tables([output], visits)
    with notes_said() as notes, spinner("Training and scoring"):
        found = WaitModel(model).evaluate(
            visits, train_share, engine=engine, master=master, **options.keywords
        )
    say(verdict(found))
    say()
    show_table(*score_table(found))
    save_table(found.scores, output)
    if report:
        write_waits_report(found, report, notes)
        say_written(report)

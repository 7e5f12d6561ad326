"""carecast beds: how many admissions the next hours will bring."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from carecast.cli.console import cell, notes_said, say, show_table, spinner
from carecast.cli.options import Now, Output, WorkspaceDir, numbers
from carecast.cli.outputs import check_tables, save_table, say_written
from carecast.cli.reading import with_read_options
from carecast.errors import InputError
from carecast.files import check_output

if TYPE_CHECKING:
    import polars as pl

    from carecast.tabular.options import ReadOptions

app = typer.Typer()


@app.command()
@with_read_options(without=("datum",), remembers=True, visits=True, features=True)
def beds(
    options: "ReadOptions",
    visits: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[VISITS]", help="Visit logs with outcomes. With none, the workspace answers."
        ),
    ] = None,
    now: Now = None,
    hours: Annotated[
        str | None, typer.Option(metavar="H,H", help="How far ahead, up to 24. [default: 4,8,12]")
    ] = None,
    by: Annotated[str | None, typer.Option(metavar="HH:MM", help="Until this time of day instead.")] = None,
    free_beds: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Give the chance of needing more beds than this.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Use this saved model, and train none.")
    ] = None,
    save_model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the model that is trained.")
    ] = None,
    evaluate: Annotated[
        bool, typer.Option("--evaluate", help="Also score a model on the last quarter of the log's days.")
    ] = False,
    output: Output = None,
    workspace: WorkspaceDir = Path(),
) -> None:
    """Predict the decisions to admit in the next hours, from those present and those yet to come.

    \b
    Examples:
      carecast beds visits.csv --feature age --evaluate
      carecast beds visits.csv --now 2025-04-30T06:00 --hours 4,8 -o beds.csv
      carecast beds -w city --by 12:00 --free-beds 15
    """

    if hours and by:
        raise InputError("Give --hours or --by, not both.")
    if model and (save_model or evaluate):
        raise InputError("With --model none is trained, so leave out --save-model and --evaluate.")
    check_tables([output], [model, *(visits or ())])
    check_output(save_model, *(visits or ()))
    asked = {"by": by, "free_beds": free_beds} | ({"hours": numbers(hours, "--hours")} if hours else {})
    if visits:
        table, scores = _from_logs(visits, options, now, asked, model, save_model, evaluate)
    elif model or save_model or evaluate or options.keywords:
        raise InputError(
            "Name a visit log. A workspace trains its own model, on the features that it ingested."
        )
    else:
        table, scores = _from_workspace(workspace, now, asked), None
    show_beds(table, free_beds)
    if scores is not None:
        _show_scores(scores)
    if output:
        from carecast.beds.model import public_columns

        save_table(public_columns(table), output)


def _from_logs(
    visits: list[str],
    options: "ReadOptions",
    now: str | None,
    asked: dict[str, Any],
    saved: Path | None,
    save_to: Path | None,
    evaluate: bool,
) -> tuple["pl.DataFrame", "pl.DataFrame | None"]:
    from carecast.api.beds import BedModel
    from carecast.beds.model import checked_hours
    from carecast.tabular.sources import origins

    checked_hours(asked.get("hours", [1]), asked["free_beds"])
    sources: Any = origins(visits)  # Standard input can be read only once.
    with notes_said(), spinner("Predicting"):
        model = BedModel.load(saved) if saved else BedModel().fit(sources, until=now, **options.keywords)
        table = model.outlook(sources, now, **asked, **options.keywords)
        hours = table["hours"].unique().sort().to_list()
        scores = model.evaluate(sources, hours, until=now, **options.keywords) if evaluate else None
    if save_to:
        model.save(save_to)
        say_written(save_to)
    return table, scores


def _from_workspace(folder: Path, now: str | None, asked: dict[str, Any]) -> "pl.DataFrame":
    from carecast.cli.opening import open_workspace

    workspace = open_workspace(folder)
    table = workspace.beds(now=now, **asked)
    if workspace.region.simulated:
        say("This workspace holds simulated data.")
    if table.is_empty():
        raise InputError(
            "The workspace has no bed model for that time. Ingest a week or more of visits with their outcomes, then "
            "run carecast update."
        )
    for hospital_id, reason in (
        table.drop_nulls("withheld").select("hospital_id", "withheld").unique().sort("*").rows()
    ):
        say(f"No figure is given for {hospital_id}. {reason}")
    return table


def show_beds(table: "pl.DataFrame", free_beds: int | None) -> None:
    if (given := table.drop_nulls("mean")).is_empty():
        return
    say(f"Decisions to admit after {cell(given['issued_at'][0])}:")
    header = ["Hospital", "By", "Expected", "80% range", "Of those here", "Of those to come", "Boarding"]
    rows = [
        [
            row["hospital_id"],
            f"{row['time']:%a %H:%M}",
            f"{row['mean']:.1f}",
            f"{row['q10']} to {row['q90']}",
            *(f"{row[name]:.1f}" for name in ("from_present", "from_arrivals")),
            row["boarding"],
            *([] if free_beds is None else [_chance(row["chance_over"])]),
        ]
        for row in given.rows(named=True)
    ]
    show_table(header + [f"Over {free_beds} beds"] * (free_beds is not None), rows)
    if given["boarding"].has_nulls():
        say(
            "Boarders need beds too, and are not counted where the log has no decided_at before its departures."
        )
    elif free_beds is not None:
        say("The chance counts those boarding too, and no bed that comes free meanwhile.")


def _chance(chance: float) -> str:
    return "<1%" if chance < 0.01 else ">99%" if chance > 0.99 else f"{chance:.0%}"


def _show_scores(scores: "pl.DataFrame") -> None:
    say()
    say("On the last quarter of the days, for a model that learned only from those before:")
    show_table(
        ["Hospital", "Hours", "Cases", "Admissions", "Error", "Six-week mean's", "In range"],
        [
            [hospital, f"{hours:.3g}", cases, f"{mean:.1f}", f"{error:.2f}", f"{usual:.2f}", f"{held:.0%}"]
            for hospital, hours, cases, mean, error, usual, _, held in scores.rows()
        ],
    )

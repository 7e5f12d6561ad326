"""carecast forest: train, predict and export."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from carecast.cli.console import say, show_table, spinner
from carecast.cli.options import Output
from carecast.cli.reading import show_report, with_read_options
from carecast.errors import InputError
from carecast.files import check_output, source_name

if TYPE_CHECKING:
    from carecast.tabular.options import ReadOptions

app = typer.Typer()
forest = typer.Typer(help="Train and use a small, fast forest on any table.", no_args_is_help=True)
app.add_typer(forest, name="forest")

Table = Annotated[
    str,
    typer.Argument(metavar="TABLE", help="A file, a web address, a database URL, or - for standard input."),
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved forest.")]
_SHOWN_ROWS = 20


def _column(flag: str, text: str) -> Any:
    return typer.Option(flag, metavar="COLUMN", help=text, show_default=False)


@forest.command()
@with_read_options(without=("datum",))
def train(
    table: Table,
    target: Annotated[str, _column("--target", "What to predict. Text is classified.")],
    options: "ReadOptions",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the model.")
    ] = None,
    trees: Annotated[
        int, typer.Option(min=1, max=500, help="Trees to keep; with --max-loss, the most.")
    ] = 25,
    method: Annotated[
        Literal["auto", "club", "greedy", "distill"], typer.Option(help="How to make the small forest.")
    ] = "auto",
    representative: Annotated[
        Literal["oob", "train", "random"], typer.Option(help="For club: which tree to keep from a cluster.")
    ] = "oob",
    max_loss: Annotated[
        float | None,
        typer.Option(
            min=0, max=1, help="Keep the fewest trees within this share of the parent's RMSE, as 0.01."
        ),
    ] = None,
    feature: Annotated[
        list[str] | None,
        _column("--feature", "Use only these columns. Repeat it, or put commas between them."),
    ] = None,
    drop: Annotated[
        list[str] | None,
        _column("--drop", "Leave out an id, or what is not known when the prediction is needed. Repeatable."),
    ] = None,
    group: Annotated[
        str | None,
        _column(
            "--group",
            "The patient, where patients have several rows. Without it, the errors reward recognising"
            " a patient.",
        ),
    ] = None,
    order_by: Annotated[
        str | None, _column("--order-by", "Hold out the latest rows, not random ones.")
    ] = None,
    classify: Annotated[bool, typer.Option("--classify", help="The target's numbers are labels.")] = False,
    holdout: Annotated[
        float,
        typer.Option(
            min=0,
            max=0.9,
            help="The share of rows to compare forests on. 0 skips that, which is over half of the work.",
        ),
    ] = 0.34,
    repeats: Annotated[
        int, typer.Option(min=1, max=100, help="Compare on this many splits, and show the means.")
    ] = 1,
    parent_trees: Annotated[int, typer.Option(min=1, max=2000, help="Trees in the parent.")] = 500,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same model.")] = 0,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Plot the comparison: .png, .svg or .pdf.")
    ] = None,
) -> None:
    """Compare small forests with their parent on held-out rows, then train one on all rows.

    \b
    carecast forest train stays.csv --target days --drop stay_id -o stays.model
    carecast forest train voice.csv --target score --group patient --max-loss 0.01 --plot sizes.png
    carecast forest train voice.csv --target score --method club --repeats 10
    """
    from carecast.forest import training
    from carecast.reports.plots import PLOT_FORMATS
    from carecast.tabular.table import read_table

    check_output(plot, endings=PLOT_FORMATS)
    if not holdout and (plot or repeats > 1 or not output):
        raise InputError(
            "--holdout 0 skips the comparison, so it needs -o MODEL and cannot have --plot or --repeats."
        )
    check_output(output, table)
    settings = {"n_trees": trees, "method": method, "representative": representative, "max_loss": max_loss}
    plan = training.ForestPlan(
        target=target,
        features=tuple(feature or ()),
        drop=tuple(drop or ()),
        group=group,
        order_by=order_by,
        classify=classify,
        holdout=holdout,
        repeats=repeats,
        settings=settings | {"parent": parent_trees, "random_state": seed},
    )
    reading = read_table(table, options)
    examples = training.set_up(reading, plan, source_name(table))
    show_report(reading.report)
    say(f'Learning "{examples.target}" from {len(examples.y):,} rows and {len(examples.columns)} columns.')

    comparison = None
    if holdout:
        with spinner(f"Growing a parent of {parent_trees:,} trees") as on_stage:
            comparison = training.compare(examples, plan, on_stage)
        say(f"{comparison.reason}\n\nOn {comparison.held_out}:")
        show_table(comparison.table.columns, ([*map(_figure, row)] for row in comparison.table.iter_rows()))
        if comparison.fails_to_learn:
            say("The small forest does no better on these rows than their mean. Do not rely on it.")
        say()
    if output:
        with spinner("Training on all rows") as on_stage:
            model = training.train(
                examples, plan, comparison, options.timezone, lambda stage: on_stage(f"On all rows: {stage}")
            )
        model.save(output)
        if not comparison:
            say(model.training["reason"])
        say(
            f"Saved {output}: {model.forest.n_trees} trees, {model.forest.n_nodes:,} nodes, "
            f"{output.stat().st_size / 1000:,.0f} kB, trained on all {len(examples.y):,} rows."
        )
    else:
        say("No model was saved. Pass -o MODEL to train one on all rows.")
    if comparison and plot:
        from carecast.reports.forest import plot_comparison

        plot_comparison(
            comparison.table, comparison.method, f"{examples.target}: {comparison.held_out}", plot
        )
        say(f"Wrote {plot}.")


@forest.command()
@with_read_options(without=("datum",))
def predict(model: Model, table: Table, options: "ReadOptions", output: Output = None) -> None:
    """Predict each row. -o writes the table with `prediction` added, and `probability_LABEL` for each class.

    \b
    carecast forest predict stays.model admissions.csv -o predicted.csv
    """
    from carecast.forest.model import TableModel
    from carecast.reports.tables import check_writable, write_table

    check_writable(output, table, model)
    opened = TableModel.open(model)
    reading, X = opened.read(table, options)
    answers = opened.answers(X)
    show_report(reading.report)
    first = answers.head(5 if output else _SHOWN_ROWS).with_row_index("record", 1)
    show_table(first.columns, ([*map(_figure, row)] for row in first.iter_rows()))
    if output:
        if replaced := [name for name in answers.columns if name in reading.frame]:
            say(f"The table's own {', '.join(replaced)} gave way to the new.")
        write_table(reading.frame.with_columns(answers), output)
        say(f"Wrote {len(X):,} predictions to {output}.")
    elif len(X) > len(first):
        say(f"These are the first {len(first)} of {len(X):,}. Pass -o FILE for all.")


@forest.command()
def export(
    model: Model,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.onnx", help="The file to write.")],
) -> None:
    """Write a saved forest as ONNX, for phones and other runtimes. Needs the extra "onnx".

    \b
    carecast forest export stays.model -o stays.onnx
    """
    from carecast.forest.model import TableModel

    check_output(output, model)
    opened = TableModel.open(model)
    opened.export_onnx(output)
    say(f"Wrote {output}. Its input X has {opened.forest.n_features_in_} features, which its metadata lists.")


def _figure(value: Any) -> Any:
    """Four significant figures, whatever the unit."""
    if not isinstance(value, float):
        return value
    return f"{value:,.0f}" if abs(value) >= 999.95 else f"{value:#.4g}"

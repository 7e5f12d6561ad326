"""The command line: a thin skin on the library. Commands import what they need when they run."""

import atexit
import gc
import sys
import warnings
from typing import Annotated

import typer

from carecast.actors import acting
from carecast.cli import (
    backtest,
    beds,
    board,
    check,
    compiling,
    count,
    demo,
    forecast,
    forest,
    hospitals,
    ingest,
    keys,
    performance,
    recommend,
    run,
    serve,
    simulate,
    staff,
    travel,
    upkeep,
    waits,
    workspace,
)
from carecast.cli.console import fail, say, show_warning
from carecast.errors import CarecastError, CarecastWarning

app = typer.Typer(
    help="Hospital crowding, forecasts, waits, and where a patient will be seen soonest.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 120},
)

for _module in (
    demo,
    check,
    count,
    forecast,
    backtest,
    waits,
    board,
    performance,
    beds,
    staff,
    forest,
    simulate,
    workspace,
    hospitals,
    ingest,
    recommend,
    serve,
    run,
    travel,
    keys,
    upkeep,
    compiling,
):
    app.add_typer(_module.app)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"carecast {version('carecast')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    pass


def main() -> None:
    # Python's last collections would walk every imported object, for a seventh of a short command's time.
    atexit.register(gc.freeze)
    gc.set_threshold(50_000)  # By default, imports alone set off hundreds.
    warnings.simplefilter("always", CarecastWarning)
    warnings.showwarning = show_warning
    try:
        with acting("command line"):
            app()
    except CarecastError as error:
        fail(error.message)
        sys.exit(1)
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        sys.exit(1)

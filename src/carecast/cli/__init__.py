"""The command line: a thin skin on the library. Commands import what they need when they run."""

import sys
import warnings
from importlib import import_module
from importlib.util import find_spec

import typer

from carecast.errors import CarecastError, CarecastWarning

app = typer.Typer(
    help="Hospital crowding, forecasts, waits, and where a patient will be seen soonest.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for _name in (
    "demo",
    "check",
    "count",
    "forecast",
    "waits",
    "forest",
    "simulate",
    "workspace",
    "ingest",
    "recommend",
    "travel",
):
    if find_spec(f"carecast.cli.{_name}"):
        try:
            app.add_typer(import_module(f"carecast.cli.{_name}").app)
        except Exception as error:
            print(f"cli.{_name} is broken: {error!r}", file=sys.stderr)  # noqa: T201


@app.callback()
def _root() -> None:
    pass


def main() -> None:
    from carecast.cli.console import fail, show_warning

    warnings.simplefilter("always", CarecastWarning)
    warnings.showwarning = show_warning
    try:
        app()
    except CarecastError as error:
        fail(str(error))
        sys.exit(1)
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        sys.exit(1)

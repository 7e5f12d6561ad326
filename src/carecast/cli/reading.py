"""The options of every command that reads a user's table, and the report on how it was read."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import TYPE_CHECKING, Annotated, Any

import typer

from carecast.cli.console import say
from carecast.errors import InputError

if TYPE_CHECKING:
    from carecast.tabular.report import Report


def _option(kind: Any, flag: str, metavar: str | None, text: str) -> Any:
    return Annotated[kind, typer.Option(flag, metavar=metavar, help=text, show_default=False)]


_OPTIONS = {
    "columns": _option(
        list[str] | None,
        "--column",
        "NAME=THEIRS",
        "Say which column is NAME, by its header or its position from 1. A time can be DATE+TIME."
        " Repeatable.",
    ),
    "where": _option(
        list[str] | None,
        "--where",
        "COLUMN=VALUE",
        "Read only these rows. Also takes != < <= > >=. Repeatable, and all must hold.",
    ),
    "timezone": _option(
        str | None,
        "--timezone",
        "ZONE",
        "The zone of times with no offset, and of the output, such as America/Toronto.",
    ),
    "date_order": _option(
        str | None, "--date-order", "dmy|mdy|ymd", "For dates that fit more than one order."
    ),
    "ignore_offset": _option(
        bool, "--ignore-offset", None, "Take times as local, whatever Z or offset they end in."
    ),
    "decimal": _option(str | None, "--decimal", ".|,", "The decimal mark, for numbers such as 1,234."),
    "encoding": _option(str | None, "--encoding", "NAME", "The text's encoding, such as cp1252 or gb18030."),
    "sheet": _option(str | None, "--sheet", "NAME", "The workbook's sheet, by name or by position from 1."),
    "query": _option(str | None, "--query", "SQL", "The rows to read, when the source is a database URL."),
    "records": _option(
        str | None, "--records", "PATH", "Where the rows are in nested JSON, such as data.sites (JMESPath)."
    ),
    "no_header": _option(
        bool, "--no-header", None, "The first row is data. Columns are column_1, column_2, ..."
    ),
    "datum": _option(
        str | None,
        "--datum",
        "wgs84|gcj02|bd09",
        "gcj02 for coordinates from Amap or Tencent, and bd09 for Baidu's. [default: wgs84]",
    ),
    "outcomes": _option(
        list[str] | None,
        "--outcome",
        "THEIRS=OURS",
        "What a word or code means: admitted, discharged, transferred, left or died. Repeatable.",
    ),
    "features": _option(
        list[str] | None, "--feature", "COLUMN", "A further column that is known at arrival. Repeatable."
    ),
    "afresh": _option(bool, "--afresh", None, "Use none of the options that were remembered."),
}
_CHOICES = {"date_order": ("dmy", "mdy", "ymd"), "decimal": (".", ","), "datum": ("wgs84", "gcj02", "bd09")}

Command = Callable[..., Any]


def with_read_options(
    command: Command | None = None,
    *,
    without: tuple[str, ...] = (),
    remembers: bool = False,
    visits: bool = False,
    features: bool = False,
) -> Any:
    """Replace a command's `options` parameter with the reading options, which it then gets as `ReadOptions`.

    An option that the command declares itself, such as a required `timezone`, is passed both ways.
    `@with_read_options(without=("datum",))` leaves out those that mean nothing to it.
    One that `remembers` options also takes --afresh, one that reads `visits` takes their options, and one that
    learns from `features` or stores them takes --feature.
    """
    if command is None:
        return partial(
            with_read_options, without=without, remembers=remembers, visits=visits, features=features
        )
    taken = {"afresh": remembers, "features": features, "outcomes": visits}
    left_out = (*without, *(name for name in taken if not taken[name]))
    own = {name: p for name, p in inspect.signature(command).parameters.items() if name != "options"}
    added = {name: kind for name, kind in _OPTIONS.items() if name not in own and name not in left_out}

    @wraps(command)
    def run(**arguments: Any) -> Any:
        given = {name: arguments.pop(name) if name in added else arguments.get(name) for name in _OPTIONS}
        return command(**arguments, options=_parsed(given))

    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in own.values()]
    for name, kind in added.items():
        default = False if kind.__origin__ is bool else None
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)
        )
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    del run.__wrapped__
    return run


def _parsed(given: dict[str, Any]) -> Any:
    from carecast.tabular.options import ReadOptions, named_pairs

    values = {name: value for name, value in given.items() if value}
    values["columns"] = named_pairs(values.get("columns"), "--column NAME=THEIRS")
    values["outcomes"] = named_pairs(values.get("outcomes"), "--outcome THEIRS=OURS")
    for name, choices in _CHOICES.items():
        if name in values:
            values[name] = values[name].lower().replace("-", "")
            if values[name] not in choices:
                raise InputError(f"--{name.replace('_', '-')} must be one of: {' '.join(choices)}")
    header = not values.pop("no_header", False)
    return ReadOptions.parse({**values, "header": header})


def show_report(report: "Report", err: bool = False) -> None:
    """Say what was left out and what deserves a look."""
    for sentence in report.left_out() + report.notes:
        say(sentence, err)

"""Conditions that pick rows, such as "outcome!=left" and "age>=18"."""

import operator
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from carecast.errors import InputError, Option, Private
from carecast.tabular.cells import as_text, composed
from carecast.tabular.date_order import Order, date_orders
from carecast.tabular.stamps import Stamps, read_stamps
from carecast.tabular.zones import localize
from carecast.times import DAY_US

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_EXPRESSION = re.compile(
    r"""\s*(?:"(?P<quoted_column>[^"]+)"|(?P<column>[^=<>]*[^\s=<>!~^*+:&|/-]))\s*(?P<operator>!=|<>|[<>=]=?)\s*"""
    r"""(?:(?P<quote>["'])(?P<quoted_value>(?:(?!(?P=quote)).)*)(?P=quote)|(?P<value>(?!~)[^=<>]*?))\s*"""
)
_DATE = r"\d{4}-\d\d-\d\d"


class Condition(NamedTuple):
    column: str
    operator: str
    value: str

    def __str__(self) -> str:
        """As `conditions_of` reads it."""
        column, value = (
            f'"{t}"' if re.search(r"[=<>]|^[~']|[!~^*+:&|/-]$", t) else t for t in (self.column, self.value)
        )
        return column + self.operator + value

    @property
    def number(self) -> float | None:
        return float(self.value) if re.fullmatch(r"[-+]?\d+(\.\d+)?", self.value) else None

    @property
    def is_period(self) -> bool:
        return re.match(_DATE, self.value) is not None

    def equal(self, column: pl.Series) -> pl.Series:
        """In any case. An empty value stands for an empty cell, and 3 and 3.0 for each other."""
        text = composed(as_text(column)).str.to_lowercase().fill_null("")
        wanted = composed(pl.Series([self.value])).item().lower()
        wanted = wanted if self.number is None else wanted.removesuffix(".0")
        return text.is_in([wanted, f"{wanted}.0"])

    def compare(self, values: pl.Series, bound: float) -> pl.Series:
        return _COMPARISONS[self.operator](values, bound)

    def compare_times(
        self, column: pl.Series, order: Order | None, zone: str | None, ignore_offset: bool
    ) -> tuple[pl.Series, pl.Series]:
        """Which rows meet it, and which cannot be read. A date with no time of day stands for its whole day."""
        if order is None and (orders := date_orders([column])).example is None:
            order = next(iter(orders.fitting), None)
        stamps = read_stamps(column, order, ignore_offset)
        bound = _stamps_of(self.value, ignore_offset)
        whole_day = re.fullmatch(_DATE, self.value) is not None and self.operator in ("<=", ">")
        if whole_day:
            bound = Stamps(bound.either() + DAY_US - 1)
        times, limit = (localize(each, zone or stamps.zone).time for each in (stamps, bound))
        unreadable = (
            pl.repeat(False, len(column), eager=True) if stamps.unreadable is None else stamps.unreadable
        )
        return self.compare(times, limit.item()), unreadable


def _stamps_of(value: str, ignore_offset: bool = False) -> Stamps:
    return read_stamps(pl.Series([value]), None, ignore_offset)


def conditions_of(where: Mapping[str, str] | Sequence[str] | str) -> list[Condition]:
    """From expressions, or from a mapping of columns to the values that they must have.

    >>> conditions_of(["age >= 18", 'band="<5"'])
    [Condition(column='age', operator='>=', value='18'), Condition(column='band', operator='=', value='<5')]
    """
    if not isinstance(where, Mapping):
        return [_parsed(text) for text in ([where] if isinstance(where, str) else where)]
    # An expression that was split at its equals sign leaves the rest of the operator on the column.
    return [
        _parsed(f"{name}={value}") if name.endswith(("!", "<", ">")) else Condition(name, "=", value.strip())
        for name, value in where.items()
    ]


def _parsed(text: str) -> Condition:
    if found := _EXPRESSION.fullmatch(text):
        sign = {"<>": "!=", "==": "="}.get(found["operator"], found["operator"])
        condition = Condition(
            found["quoted_column"] or found["column"], sign, found["quoted_value"] or found["value"] or ""
        )
        if sign not in _COMPARISONS or condition.number is not None:
            return condition
        if condition.is_period and _stamps_of(condition.value).either().count():
            return condition
    # Only the column is repeated, since the value may be a person's id.
    start = re.split(r"[=<>!~]", text)[0] if re.search(r"[=<>!~]", text) else ""
    raise InputError(
        "A condition",
        Private(f' on "{start.strip()}"' if start else ""),
        " is not understood. Give ",
        Option("where"),
        " one at a time: COLUMN=VALUE or COLUMN!=VALUE, or <, <=, > or >= with a number or a date such as 2025-04-30. "
        "Put double quotes round a name or value that holds one of those signs.",
    )

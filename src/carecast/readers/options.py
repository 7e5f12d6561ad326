"""What a user can say about how to read a source, and what a reader says back."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from carecast.settings import Section


class ReadOptions(Section, frozen=True, kw_only=True, omit_defaults=True):
    """The Python calls take these as keyword arguments, and the commands as options."""

    table = "reading"

    columns: dict[str, str] = {}  # noqa: RUF012 (msgspec copies an empty default)
    """Our name to theirs."""
    where: dict[str, str] = {}  # noqa: RUF012
    timezone: str | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    ignore_offset: bool = False
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None
    query: str | None = None
    header: bool = True
    datum: Literal["wgs84", "gcj02", "bd09"] = "wgs84"


@dataclass
class Report:
    """How the sources were understood."""

    rows: int = 0
    """Data rows found, rejected ones included."""
    columns: dict[str, str] = field(default_factory=dict)
    """Our name to theirs."""
    rejected: Counter[str] = field(default_factory=Counter)
    """Rows left out, by reason."""
    notes: list[str] = field(default_factory=list)
    """Sentences that the user should see."""


@dataclass
class Reading:
    frame: pl.DataFrame
    report: Report

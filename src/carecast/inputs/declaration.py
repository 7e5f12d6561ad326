"""What a kind of input declares, and what an ingest is given and gives back."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import polars as pl

from carecast.errors import NotAllowedError, Option, some_of
from carecast.inputs.sources import KnownSource
from carecast.settings import Section
from carecast.store.store import Session, Store
from carecast.store.tables import Table
from carecast.tabular.report import Report


@dataclass
class Ingest:
    """An ingest that is under way. The rows that it stores carry its `id`."""

    id: int
    source: KnownSource
    now: datetime
    only: Collection[str] | None = None
    """The hospitals that its sender may store for, if not all."""
    hospitals: set[str] = field(default_factory=set)
    """The hospitals claimed so far."""

    def claim(self, hospital_ids: Iterable[str]) -> None:
        """Call before anything of these registered hospitals is read or stored."""
        self.hospitals.update(hospital_ids)
        if self.only is not None and (others := sorted(self.hospitals.difference(self.only))):
            raise NotAllowedError(
                f"This key is only for {some_of(list(self.only))}, and there are rows of {some_of(others)}. "
                "Nothing was stored. Leave them out of the file, or pick rows with ",
                Option("where"),
                ".",
            )


@dataclass
class Ingested:
    """What one metric or one export came to. For pings, `added` and `updated` count hours."""

    subject: str
    """The metric, `visits` or `pings`."""
    report: Report
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    hospitals: int = 0
    newest: dict[str, datetime] = field(default_factory=dict)
    """The time of each hospital's newest reading or event in it."""


class Undone(NamedTuple):
    removed: int = 0
    restored: int = 0
    """Rows that have their earlier values again."""
    kept: int = 0
    """Rows that stay, since another ingest brought them too or has replaced them."""


class Export(NamedTuple):
    rows: Callable[[Session, datetime | None], pl.DataFrame]
    """Gives the rows from a time on, or all of them for None."""
    remedy: str
    """What to do if there are none."""


@dataclass(frozen=True, kw_only=True)
class Input:
    name: str
    ingest: Callable[..., list[Ingested]]
    """Takes a session, an `Ingest` and, as keywords, its `options`."""
    options: tuple[str, ...] = ()
    """Apart from the reading options."""
    tables: tuple[Table, ...] = ()
    settings: tuple[type[Section], ...] = ()
    exports: Mapping[str, Export] = field(default_factory=dict)
    undo: Callable[[Session, int], Undone] | None = None
    person: str | None = None
    """What its ids are of, as `forget` calls it. An input with one must have `expire` and `forget`."""
    expire: Callable[[Store, datetime], list[str]] | None = None
    """Erases what has been kept long enough. Returns sentences for the user."""
    forget: Callable[[Session, Sequence[str], str | None], int] | None = None
    """Deletes what is known of these ids, perhaps at one hospital. Returns how many it held."""

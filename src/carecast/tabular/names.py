"""Which of a table's columns is which, by the names that a kind of table is known to use."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, lru_cache

from carecast.errors import InputError, Message, Option, Private, some_of

_TIME_WORDS = re.compile(r"datetime|timestamp|dttm|date|time|heure|日期|时间|(?:at|dt|ts|utc|local)$")


@lru_cache(maxsize=16384)
def key(name: str) -> str:
    """A name without its case, accents, spaces and punctuation."""
    return "".join(c for c in unicodedata.normalize("NFKD", name).casefold() if c.isalnum())


@lru_cache(maxsize=16384)
def bare_key(name: str) -> str:
    """The key without a unit in brackets, as in "Accuracy (m)"."""
    return key(re.sub(r"[(\[（].*[)\]）]\s*$", "", name))


def stem(name: str) -> str:
    """What "Start date", "start_time" and "StartDateTime" share."""
    return _TIME_WORDS.sub("", bare_key(name))


@dataclass(frozen=True)
class Kind:
    """A kind of table. `aliases` gives other names for each of our columns, in tiers split by "|". The first wins."""

    name: str
    aliases: Mapping[str, str]
    times: tuple[str, ...] = ()
    """These may be split over a date column and a time column."""
    by_stem: bool = False
    optional: tuple[str, ...] = ("date",)
    """Where several columns could be one of these, none is taken."""

    @cached_property
    def tiers(self) -> dict[str, list[set[str]]]:
        return {
            ours: [{key(ours)}, *({key(word) for word in tier.split()} for tier in theirs.split("|"))]
            for ours, theirs in self.aliases.items()
        }

    def matches(self, ours: str, header: Iterable[str]) -> list[str]:
        """The columns in the best tier that has any."""
        forms: list[Callable[[str], str]] = [key] if ours.endswith("_id") else [key, bare_key]
        if self.by_stem and ours in self.times:
            forms.append(stem)
        for tier in self.tiers[ours]:
            if found := [name for name in header if any(form(name) in tier for form in forms)]:
                return found
        return []

    def recognised(self, header: Sequence[str]) -> int:
        """How many of our columns have a likely name in `header`."""
        forms = {form(name) for name in header for form in (key, bare_key)}
        stems = forms | set(map(stem, header)) if self.by_stem else forms
        return sum(
            any(tier & (stems if ours in self.times else forms) for tier in tiers)
            for ours, tiers in self.tiers.items()
        )


def listing(names: Sequence[str], most: int = 25) -> Private:
    """The user's columns, sheets or labels, in quotes."""
    return Private(some_of([f'"{name[:60]}"' for name in names], most), "(not shown)")


def naming(ours: str, theirs: str = "THEIRS") -> Option:
    """The option that says which column is `ours`."""
    return Option("columns", {ours: theirs})


def ambiguous_columns(names: Sequence[str], ours: str, source: str) -> InputError:
    choice = naming(ours, names[0])
    return InputError(
        listing(names), f" could each be {ours}. Choose one, as with ", choice, ".", source=source
    )


def lookup(name: str, header: Sequence[str]) -> str | None:
    """The column that a user means by a name, in any case and spacing, or by a position from 1."""
    if name in header:
        return name
    alike = [column for column in header if key(column) == key(name)]
    if len(alike) == 1:
        return alike[0]
    return header[int(name) - 1] if name.isdecimal() and 0 < int(name) <= len(header) else None


def find(name: str, header: Sequence[str], source: str | None = None) -> str:
    """As `lookup`, but the column must be there."""
    if (found := lookup(name, header)) is not None:
        return found
    close = get_close_matches(name, header, n=1)
    hint = Message("Did you mean ", listing(close), "?") if close else columns_are(header)
    raise InputError("There is no column ", listing([name]), ". ", hint, source=source)


def columns_are(header: Sequence[str]) -> Message:
    return Message("The columns are ", listing(header), ".")


def map_columns(
    kind: Kind, header: Sequence[str], given: Mapping[str, str], source: str
) -> dict[str, list[str]]:
    """Our names to theirs: one column, or for a time perhaps two. The user's choices come first."""
    mapping: dict[str, list[str]] = {}
    for name, theirs in given.items():
        ours = (
            name if name in kind.aliases else next((o for o in kind.aliases if kind.matches(o, [name])), None)
        )
        if ours is None:
            raise InputError(
                f"The {kind.name} table has no ",
                listing([name]),
                ". Write ",
                naming("NAME"),
                f", where NAME is one of: {', '.join(kind.aliases)}.",
            )
        split = ours in kind.times and lookup(theirs, header) is None
        mapping[ours] = [
            find(part.strip(), header, source) for part in (theirs.split("+", 1) if split else [theirs])
        ]
    for ours in kind.aliases:
        taken = {name for names in mapping.values() for name in names}
        if ours in mapping or not (found := kind.matches(ours, [n for n in header if n not in taken])):
            continue
        if len(found) > (2 if ours in kind.times else 1):
            if ours in kind.optional:
                continue
            raise ambiguous_columns(found, ours, source)
        mapping[ours] = found
    return mapping


def missing_column(ours: str, kind: Kind, header: Sequence[str], source: str) -> InputError:
    return InputError(
        f"The {kind.name} table needs a column for {ours}, and none has a usual name for it. ",
        columns_are(header),
        " Name it with ",
        naming(ours),
        ".",
        source=source,
    )

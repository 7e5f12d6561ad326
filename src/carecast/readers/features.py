"""The further columns of a visit log that the user names. No other is read, so no other can be stored."""

from collections.abc import Mapping

import polars as pl

from carecast.errors import InputError, Message, Option
from carecast.readers.remembered import names_a_person
from carecast.tabular.cells import NOTHING, as_text, composed, factorise
from carecast.tabular.names import find, listing
from carecast.tabular.sheet import Screen
from carecast.visits.features import feature_name, joined_features

MAX_FEATURES = 30
MAX_VALUE_CHARACTERS = 100
_ALWAYS_USED = ("hospital_id", "service", "priority", "arrived_at", "scheduled_at", "ordered_at")


def read_features(screen: Screen, taken: Mapping[str, str]) -> tuple[pl.Series, list[str]]:
    """Each row's `features`, and the columns that they came from. `taken` maps our names to theirs."""
    sheet, ours = screen.sheet, {theirs: name for name, theirs in taken.items()}
    if len(screen.options.features) > MAX_FEATURES:
        raise InputError(f"Name at most {MAX_FEATURES} columns with ", Option("features"), ".")
    columns: dict[str, pl.Series] = {}
    for given in screen.options.features:
        theirs = find(given, sheet.header, sheet.source)
        if ours.get(theirs) in _ALWAYS_USED:
            continue
        if ours.get(theirs) == "visit_id" or names_a_person(theirs):
            raise _refused(screen, theirs, "may identify a person", "Export an age or a group in its place")
        if theirs in ours:
            raise _refused(screen, theirs, "is not known when a patient arrives", "Name only what is")
        columns[feature_name(given)] = _values(screen, theirs)
    return joined_features(columns, sheet.frame.height), [column.name for column in columns.values()]


def _values(screen: Screen, theirs: str) -> pl.Series:
    """Text in which a number has one spelling, however the file was saved."""
    column = screen.sheet.frame[theirs]
    if column.dtype.is_numeric():
        return as_text(column)
    words, codes = factorise(column if column.dtype == pl.String else as_text(column))
    words, numeric = as_text(words), words.str.contains(r"^\W*\d").any()
    numbers = screen.numbers(theirs).values if numeric else column.clear(len(column))
    if len(words) >= 200 and len(words) > 0.9 * codes.count() > 2 * numbers.count():
        raise _refused(screen, theirs, "holds ids or free text", "Export a category in its place")
    words = composed(words).str.to_lowercase().str.head(MAX_VALUE_CHARACTERS)
    # "None" and "unknown" are answers, where the question is which drugs or what complaint.
    words = words.set(words.str.contains(NOTHING) & ~words.is_in(["none", "nil", "unknown"]), None)
    return as_text(numbers).fill_null(words.gather(codes)).alias(theirs)


def _refused(screen: Screen, theirs: str, why: str, remedy: str) -> InputError:
    cause = Message(listing([theirs]), f" {why}, so it cannot be one of ", Option("features"))
    return screen.sheet.error(cause, f". {remedy}.")

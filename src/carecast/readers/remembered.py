"""Which reading options may be kept with a source or a model, and the note that says when they are reused."""

import re

import msgspec

from carecast.errors import Message, Option, Part, joined
from carecast.readers.columns import PINGS, VISITS
from carecast.tabular.names import key
from carecast.tabular.options import ReadOptions, Report

_OF_A_PERSON = re.compile(
    r"(?:patient|pat|person|subject|client|case|visit|encounter|episode|stay|attendance|account|record|device|user)"
    r"(?:id|no|nr|num|number|key|ref|code|name|identifier)?$|mrn|ssn|nhs(?:no|num)|birth|dob$|^(?:first|last|sur|full)?name$"
    r"|^(?:id|csn|urn?|uuid|guid|column\d+|\d+)$|phone|email|postcode|address"
)


def storable(options: ReadOptions, report: Report) -> ReadOptions:
    """Without the query, which may hold anything, or a condition on a column that identifies a person.

    The date order that the dates showed is kept, since the next export's may fit two.
    """
    ids = {
        key(names[ours])
        for names in (options.columns, report.columns)
        for ours in ("uid", "visit_id")
        if ours in names
    }

    def identifies(column: str) -> bool:
        named = PINGS.matches("uid", [column]) or VISITS.matches("visit_id", [column])
        return bool(named or key(column) in ids or _OF_A_PERSON.search(key(column)))

    where = [str(condition) for condition in options.conditions if not identifies(condition.column)]
    order = options.date_order or report.date_order
    return msgspec.structs.replace(options, where=where or {}, query=None, date_order=order)


def reused(remembered: ReadOptions, given: ReadOptions) -> Message | None:
    """Names the options that `given.over(remembered)` takes from `remembered`, if there are any."""
    used, own = (msgspec.to_builtins(options) for options in (given.over(remembered), given))
    parts: list[Part] = []
    for name, value in used.items():
        if name == "columns":
            if columns := {ours: theirs for ours, theirs in value.items() if ours not in given.columns}:
                parts.append(Option(name, columns))
        elif name == "where" and not given.where:
            parts += [Option(name, str(condition)) for condition in remembered.conditions]
        elif name not in own:
            parts.append(Option(name, value))
    return Message("Read with remembered options: ", joined(parts, ", "), ".") if parts else None

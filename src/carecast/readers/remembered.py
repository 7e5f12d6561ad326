"""Which reading options may be kept with a source or a model, and the note that says when they are reused."""

import re
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from carecast.errors import InputError, Message, Option, Part, joined
from carecast.readers.columns import KINDS, PINGS, VISITS
from carecast.tabular.formats import header_signature
from carecast.tabular.names import key
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import Report
from carecast.tabular.sources import Origin

_OF_A_PERSON = re.compile(
    r"(?:patient|pat|person|subject|client|case|visit|encounter|episode|stay|attendance|account|record|device|user)"
    r"(?:id|no|nr|num|number|key|ref|code|name|identifier)?$|mrn|ssn|nhs(?:no|num)|birth|dob$|^(?:first|last|sur|full)?name$"
    r"|^(?:id|csn|urn?|uuid|guid|column\d+|\d+)$|phone|email|postcode|address"
    r"|^(?:hospitalnumber|(?:chart|ur|chi|nhi)(?:no|num|number))$|healthcard|medicare(?:no|num)"
)


def names_a_person(column: str) -> bool:
    """Whether a column, by its name, may identify someone."""
    named = PINGS.matches("uid", [column]) or VISITS.matches("visit_id", [column])
    return bool(named or _OF_A_PERSON.search(key(column)))


def storable(options: ReadOptions, report: Report) -> ReadOptions:
    """`options` without the query, which may hold anything, or any filter that may identify a person."""
    ids = {
        key(names[ours])
        for names in (options.columns, report.columns)
        for ours in ("uid", "visit_id")
        if ours in names
    }

    where = [
        str(each)
        for each in options.conditions
        if not (key(each.column) in ids or names_a_person(each.column))
    ]
    records = None if "[?" in (options.records or "") else options.records
    return msgspec.structs.replace(options, where=where or {}, query=None, records=records)


def to_remember(options: ReadOptions, report: Report) -> ReadOptions:
    """The options that also suit the source's next export. A filter on dates does not.

    A source whose columns were named also keeps the order that its dates showed, since the next may fit two.
    """
    kept = storable(options, report)
    where = [str(condition) for condition in kept.conditions if not condition.is_period]
    order = options.date_order or (report.date_order if options.columns else None)
    return msgspec.structs.replace(kept, where=where or {}, date_order=order, afresh=False)


def header_options(options: ReadOptions) -> ReadOptions:
    """The options that decide what a source's header is."""
    return ReadOptions(
        **{name: getattr(options, name) for name in ("sheet", "records", "header", "encoding")}
    )


def signature_under(sources: Sequence[Origin], given: ReadOptions, remembered: ReadOptions) -> str | None:
    """The header's signature if the source is opened as `remembered` says. None if it cannot be."""
    # Any two tables of one width look alike without their headers.
    if given.header and not remembered.header and signature_under(sources, given, ReadOptions()):
        return None
    with suppress(InputError):
        return header_signature(sources, given.over(header_options(remembered)), KINDS)
    return None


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

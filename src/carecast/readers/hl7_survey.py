"""Which events and fields of a site's messages could stand for a time that has no standard field."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import polars as pl

from carecast.readers import hl7
from carecast.readers.clock import EventClock
from carecast.readers.hl7_events import MessageReader
from carecast.readers.hl7_fields import first
from carecast.tabular.formats import format_of, wide_encoding
from carecast.tabular.options import ReadOptions
from carecast.tabular.sources import File, Origin
from carecast.times import MINUTE_MS
from carecast.visits.events import Event, EventType

_SAMPLE = 10_000
_OF_PROGRESS = re.compile(r"EVN|PV[12]|ORC|OBR|ROL|DG1|Z[A-Z\d]{2}")


def candidates(sources: Sequence[Origin], options: ReadOptions) -> pl.DataFrame:
    """From the first messages: each `name`, the `visits` that have it, in how many it comes `later` than the
    arrival's message, and the median `minutes` that it takes there. No value is kept."""
    reader, found = MessageReader(options, EventClock(options), str), []
    files = [each for each in sources if isinstance(each, File) and format_of(each) == "hl7"]
    messages = (message for file in files for message in hl7.messages_in(file, wide_encoding(file)))
    for message in islice(messages, _SAMPLE):
        with suppress(hl7.MalformedError):
            event = reader.read(message)
            if isinstance(event, Event) and event.type < EventType.CANCEL_BOOKING:
                arrived = event.at if event.type in (EventType.ARRIVAL, EventType.ADMISSION) else None
                found += [(name, event.visit, event.at, arrived) for name in _filled(message)]
    schema = {"name": pl.String, "visit": pl.String, "at": pl.Int64, "arrived": pl.Int64}
    rows = pl.DataFrame(found, schema, orient="row").with_columns(pl.col("arrived").min().over("visit"))
    firsts = rows.group_by("name", "visit").agg(after=(pl.col("at") - pl.col("arrived")).min() / MINUTE_MS)
    later = pl.col("after") > 0
    counted = firsts.group_by("name").agg(
        visits=pl.len(), later=later.sum(), minutes=pl.col("after").filter(later).median().round()
    )
    return counted.sort("minutes", "name", nulls_last=True)


def _filled(message: bytes) -> Iterator[str]:
    text, header = hl7.decoded(message, None), hl7.message_header(message)
    delimiters = hl7.delimiters_of(text)
    if header and re.fullmatch(r"[A-Z]\d\d", header.trigger):
        yield header.trigger
    for segment in text.split("\r"):
        name, *fields = segment.split(delimiters[0])
        if (
            name == "OBX"
            and len(fields) > 4
            and re.fullmatch(r"[\w.-]{1,20}", code := first(fields[2], delimiters))
        ):
            yield f"OBX:{code}"
        elif _OF_PROGRESS.fullmatch(name):
            yield from (
                f"{name}-{at}" for at, field in enumerate(fields[:99], 1) if field.strip(delimiters + '" ')
            )

"""JSON Lines, and JSON that is a list of records."""

import re
from collections.abc import Sequence
from contextlib import suppress

import msgspec
import polars as pl

from carecast.errors import InputError
from carecast.tabular.header import check_width
from carecast.tabular.sheet import OVERFLOW
from carecast.tabular.sources import refusing_damage, truncated

_NOT_FINITE = re.compile(rb'(": ?)(?:NaN|-?Infinity)(?= ?[,}])')


def json_lines(
    text: bytes, source: str, keys: Sequence[str] = (), numbers: Sequence[str] = ()
) -> pl.DataFrame:
    """Values as text, so that a long id never passes through a float. Broken lines are marked.

    With `keys`, only those are read, and those among `numbers` are floats if every line has them so.
    """

    def parse(lines: bytes, more: Sequence[str] = ()) -> pl.DataFrame:
        if keys:
            return pl.read_ndjson(lines, schema=dict.fromkeys([*keys, *more], pl.String))
        found = pl.scan_ndjson(lines, infer_schema_length=None).collect_schema()
        check_width(len(found), source)
        return pl.read_ndjson(
            lines, schema={k: t if t.is_nested() else pl.String() for k, t in found.items()}
        )

    if numbers:
        with suppress(pl.exceptions.PolarsError):
            return pl.read_ndjson(text, schema={k: pl.Float64 if k in numbers else pl.String for k in keys})
    with suppress(pl.exceptions.PolarsError):
        return parse(text)
    lines, broken = text.split(b"\n"), msgspec.json.encode({OVERFLOW: "broken"})
    decoder = msgspec.json.Decoder(dict[str, msgspec.Raw])
    for position, line in enumerate(lines):
        try:
            # Python's own json module writes NaN for a missing number.
            lines[position] = _NOT_FINITE.sub(rb"\1null", line)
            decoder.decode(lines[position].strip() or b"{}")
        except (msgspec.DecodeError, RecursionError):
            if position == len(lines) - 1:
                raise truncated(source) from None
            lines[position] = broken
    with refusing_damage(source, "JSON Lines"):
        return parse(b"\n".join(lines), [OVERFLOW])


def json_records(text: bytes, source: str) -> pl.DataFrame:
    with refusing_damage(source, "JSON"):
        records = msgspec.json.decode(text)
    if isinstance(records, dict):
        lists = [value for value in records.values() if isinstance(value, list)]
        records = lists[0] if len(lists) == 1 else None
    if not records or not all(isinstance(record, dict) for record in records):
        raise InputError(
            "The JSON is empty, or is not a list of records. Give one object a row.", source=source
        )
    return json_lines(msgspec.json.Encoder().encode_lines(records), source)

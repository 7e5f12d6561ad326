"""JSON Lines, and the records in JSON of any shape."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import polars as pl

from carecast.errors import InputError, Message, Option
from carecast.tabular.header import cell_type, check_width
from carecast.tabular.sheet import OVERFLOW
from carecast.tabular.sources import refusing_damage, truncated

_NOT_FINITE = re.compile(rb'(": ?)(?:NaN|-?Infinity)(?= ?[,}])')
_BETWEEN_VALUES = re.compile(r"(?:[\s\x1e]+|(?://|#|```).*)*")
"""Space, and the comment lines and code fences that come with pasted text."""
_LABEL = re.compile(r"(?i:time|date|stamp|updated|(?:^|_)(?:id|code|ts|at)$)|[a-z](?:Id|ID|At|Code)$")
KEY = "key"
"""The column for the names that records are filed under, as in {"North": [...], "South": [...]}."""


def is_json_lines(head: bytes) -> bool:
    """Whether there are several lines, most of which are a whole object."""
    lines = [line.strip() for line in head.splitlines()[:9] if line.strip()[:1] not in b"/#`"]
    whole = [line.startswith(b"{") and line.endswith(b"}") and b'}{"' not in line for line in lines]
    return len(lines) > 1 and not head.startswith(b"[") and sum(whole) * 2 >= len(lines)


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

    # Polars refuses a whole block for one quoted number, NaN or broken line. Each fallback is slower than the last.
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


def json_values(text: str) -> Iterator[Any]:
    """Each value of a text that holds one or more, with or without line ends between them."""
    decoder, end = json.JSONDecoder(), 0
    while (start := _BETWEEN_VALUES.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        value, end = decoder.raw_decode(text, start)
        yield value


def json_records(text: bytes, path: str | None, source: str) -> tuple[pl.DataFrame, str | None]:
    """The records at `path`, or else the plain ones and the path of any that lie deeper."""
    with refusing_damage(source, "JSON"):
        documents = list(json_values(text.decode()))
        tops = [top for each in documents for top in (each if isinstance(each, list) else [each])]
        inside = records_inside(tops[0]) if tops and path is None else None
        if inside and len(documents) == 1 and isinstance(documents[0], dict):
            lists = [name for name, value in documents[0].items() if isinstance(value, list)]
            if len(lists) != 1 or path_to(lists[0]) != inside:
                raise nested(inside, source)
            path, inside = inside, None
        records = tops if path is None else (row for each in documents for row in _found(each, path))
        lines = msgspec.json.Encoder().encode_lines(records)
        if not lines or re.search(rb"\n[^{]", b"\n" + lines):
            likely = records_inside(tops[0]) if tops else None
            hint = Message("Try ", Option("records", likely), ".") if likely else "Give one object a row."
            raise InputError("No records were found in the JSON. ", hint, source=source)
        return json_lines(lines, source), inside


def nested(path: str, source: str) -> InputError:
    return InputError(
        "The JSON is nested. Say where its records are, as with ", Option("records", path), ".", source=source
    )


def records_inside(value: Any) -> str | None:
    """The path to the largest collection of records or figures inside an object, if it has one."""
    if not isinstance(value, dict):
        return None
    if _is_map(value):
        return "*"
    parts = {name: part for name, part in value.items() if _holds_records(part)}
    if not parts:
        return None
    name = max(parts, key=lambda name: len(str(parts[name])))
    listed = isinstance(parts[name], list)
    deeper = records_inside(parts[name][0] if listed else parts[name])
    return path_to(name) + (f"{'[]' * listed}.{deeper}" if deeper and deeper != "*" else "")


def path_to(name: str) -> str:
    """A key as JMESPath writes it."""
    return name if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) else json.dumps(name)


def _holds_records(part: Any) -> bool:
    if isinstance(part, list):
        return bool(part) and isinstance(part[0], dict)
    if not isinstance(part, dict) or any(re.match(r"(?i)(lat|lon|lng)", name) for name in part):
        return False
    figures = sum(bool(re.match(r"\d", str(cell))) for cell in part.values())
    return figures > 1 or _is_map(part) or any(map(_holds_records, part.values()))


def _is_map(value: dict[str, Any]) -> bool:
    """Whether an object's keys are names, each with records of one shape."""
    firsts = [part[0] if isinstance(part, list) else part for part in value.values() if part]
    return len(firsts) > 1 and all(
        isinstance(first, dict) and first.keys() == firsts[0].keys() for first in firsts
    )


def _found(document: Any, path: str) -> Iterator[Any]:
    """The records at `path`. Each inherits its parents' times and labels, but not their figures, such as a total."""
    import jmespath

    try:
        found = jmespath.search(path, document)
        if not found and isinstance(document, list):
            found = [jmespath.search(path, each) for each in document]
    except jmespath.exceptions.JMESPathError:
        raise InputError(
            Option("records"), " takes a JMESPath expression, such as data.sites or sites[].readings."
        ) from None
    # The query returns the document's own objects, so each can be traced to its place.
    around: dict[int, dict[str, Any]] = {}
    spelled = {
        (quoted and json.loads(quoted)) or bare
        for quoted, bare in re.findall(r'("(?:[^"\\]|\\.)*")|(\w+)', path)
    }

    def trace(value: Any, labels: dict[str, Any]) -> None:
        if isinstance(value, list):
            for part in value:
                trace(part, labels)
        elif isinstance(value, dict):
            around[id(value)] = labels
            if parts := [name for name, part in value.items() if isinstance(part, dict | list)]:
                labels = labels | {name: cell for name, cell in value.items() if _is_label(name, cell)}
                for name in parts:
                    trace(value[name], labels if name in spelled else labels | {KEY: name})

    def records(value: Any) -> Iterator[Any]:
        if isinstance(value, dict) and not all(
            isinstance(part, dict | list | None) for part in value.values()
        ):
            yield around.get(id(value), {}) | value
        elif isinstance(value, dict | list):
            for part in value.values() if isinstance(value, dict) else value:
                yield from records(part)
        elif value is not None:
            yield value

    trace(document, {})
    return records(found)


def _is_label(name: str, cell: Any) -> bool:
    if isinstance(cell, str) and (cell_type(cell) == "time" or not re.match(r"\d", cell)):
        return True
    return isinstance(cell, str | int | float) and (
        _LABEL.search(name) is not None or (not isinstance(cell, str) and cell > 1e9)
    )

"""A ranking as a table."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, get_args

import msgspec
import polars as pl

from carecast.recommend.answers import Entry
from carecast.recommend.wording import as_json
from carecast.times import time_type


def as_frame(entries: Sequence[Entry], timezone: str) -> pl.DataFrame:
    """The fields of `as_json`, typed even where all are unknown. Each of the `reasons` is its JSON text."""
    types: dict[type, Any] = {
        int: pl.Int64,
        float: pl.Float64,
        bool: pl.Boolean,
        datetime: time_type(timezone),
    }
    fields = {
        field.name: (get_args(field.type) or [field.type])[0] for field in msgspec.structs.fields(Entry)
    }
    schema = {name: types.get(kind, pl.String) for name, kind in fields.items() if name != "reasons"}
    rows = []
    for entry in entries:
        worded = as_json(entry)
        reasons = [msgspec.json.encode(reason).decode() for reason in worded["reasons"]]
        rows.append([*(getattr(entry, name) for name in schema), worded["reason"], reasons])
    return pl.DataFrame(rows, {**schema, "reason": pl.String, "reasons": pl.List(pl.String)}, orient="row")

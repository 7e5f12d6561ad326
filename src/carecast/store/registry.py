"""The hospitals as a table. Its columns follow from the fields of `Hospital`."""

from collections.abc import Iterable
from typing import Any, get_args, get_origin

import msgspec
import polars as pl

from carecast.hospitals import Hospital, Hospitals
from carecast.store.tables import Table

_TYPES = {float: pl.Float64, bool: pl.Boolean}
_FIELDS = {field.name: field.type for field in msgspec.structs.fields(Hospital)}
_LISTS = [name for name, kind in _FIELDS.items() if get_origin(kind) is tuple]

HOSPITALS = Table(
    "hospitals",
    {
        "hospital_id": pl.String,
        **{
            name: _TYPES.get((get_args(kind) or [kind])[0], pl.String)
            for name, kind in _FIELDS.items()
            if name != "id"
        },
        "position": pl.Int64,
    },
    key=("position",),
)
"""The outline is hexadecimal WKB and a list is separated by semicolons, as in a table that carecast reads."""


def hospital_rows(hospitals: Iterable[Hospital]) -> pl.DataFrame:
    def cell(value: Any) -> Any:
        if isinstance(value, tuple):
            return ";".join(value)
        return value.hex() if isinstance(value, bytes) else value

    rows = [[*map(cell, msgspec.structs.astuple(each)), position] for position, each in enumerate(hospitals)]
    return pl.DataFrame(rows, dict(HOSPITALS.columns), orient="row")


def hospitals_of(rows: pl.DataFrame) -> Hospitals:
    rows = (
        rows.drop("position").rename({"hospital_id": "id"}).with_columns(pl.col("outline").str.decode("hex"))
    )
    lists = pl.col(_LISTS).str.split(";").list.filter(pl.element() != "")
    return Hospitals(msgspec.convert(rows.with_columns(lists).to_dicts(), list[Hospital]))

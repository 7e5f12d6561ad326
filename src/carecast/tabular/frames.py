"""A pandas, Polars or Arrow table as a Polars frame."""

from typing import Any

import polars as pl

from carecast.errors import InputError
from carecast.tabular.header import named


def as_polars(table: Any) -> pl.DataFrame:
    if isinstance(table, pl.LazyFrame):
        return table.collect()
    if isinstance(table, pl.DataFrame):
        return table
    if isinstance(table, pl.Series):
        return table.to_frame()
    if type(table).__module__.partition(".")[0] == "pandas" and hasattr(table, "index"):
        frame = table.to_frame("value" if table.name is None else table.name) if table.ndim == 1 else table
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        if levels:
            frame = frame.reset_index(levels)
        elif frame.index.dtype.kind == "M" and not any(kind.kind == "M" for kind in frame.dtypes):
            frame = frame.rename_axis("time").reset_index(drop="time" in frame.columns)
        names = named([str(name) for name in frame.columns]).names
        return pl.DataFrame([_from_pandas(frame.iloc[:, at]).alias(name) for at, name in enumerate(names)])
    if hasattr(table, "__arrow_c_stream__"):
        return pl.DataFrame(table)
    raise InputError(f"A {type(table).__name__} is not a table. Give a path, or a pandas or Polars frame.")


def _from_pandas(column: Any) -> pl.Series:
    if str(column.dtype).startswith("period"):
        column = column.dt.to_timestamp()
    try:
        return pl.from_pandas(column.rename(""))  # type: ignore[return-value]
    except (ValueError, TypeError, OverflowError, pl.exceptions.PolarsError):  # Objects of several types.
        return pl.Series(
            [None if gone else str(v) for v, gone in zip(column, column.isna(), strict=True)], dtype=pl.String
        )

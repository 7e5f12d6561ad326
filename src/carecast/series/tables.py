"""The tables that inputs put readings in, and that everything else reads them from."""

from typing import Literal

import polars as pl

from carecast.metrics import Metric
from carecast.store.store import Session
from carecast.store.tables import TIME, Rows, Table
from carecast.tables import counts_schema

Source = Literal["published", "visits"]

READINGS = Table(
    "readings",
    {
        "hospital_id": pl.String,
        "metric": pl.String,
        "time": TIME,
        "value": pl.Float64,
        "low": pl.Float64,
        "high": pl.Float64,
        "source": pl.String,
        "ingest": pl.Int64,
    },
    key=("metric", "source", "hospital_id", "time"),
)
"""Each as it came, at its own time. A null value was withdrawn. `low` and `high` bound one that is not exact."""

COUNTS = Table("counts", {**counts_schema("UTC"), "ingest": pl.Int64}, key=("hospital_id", "time"))


def readings_table(
    session: Session, metric: Metric, source: Source, only: list[str] | None = None, **where: int
) -> Rows:
    """Of the hospitals in `only`, or of all. Naming them is what lets the database find a range of time quickly."""
    ids = session.hospitals.ids if only is None else only
    return session.table(READINGS, metric=metric, source=source, hospital_id=ids, **where)


def counts_table(session: Session, only: list[str] | None = None) -> Rows:
    return session.table(COUNTS, hospital_id=session.hospitals.ids if only is None else only)

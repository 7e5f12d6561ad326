"""The visit log's tables."""

import polars as pl

from carecast.store.tables import TIME, Table
from carecast.tables import visits_schema
from carecast.visits.exports import FIELDS

VISITS = Table(
    "visits",
    {
        **visits_schema("UTC"),
        "visit_id": pl.UInt64,
        "as_of": TIME,
        "time": TIME,
        "number": pl.Int64,
        "ingest": pl.Int64,
    },
    key=("time", "number"),
    index="visit_id",
    personal=True,
)
"""`visit_id` is a keyed hash, null for a row that had no id. `time` is the arrival, or else the appointment.

`number` is the row's own, and `ingest` the last one to change it.
"""
OVERRULED = Table(
    "overruled_visits",
    {name: VISITS.columns[name] for name in ("time", "visit_id", *FIELDS)},
    key=("time",),
    unique=False,
    personal=True,
)
"""Versions of a visit that disagreed with the one that stands."""
FORGOTTEN = Table("forgotten_visits", {"time": TIME, "mark": pl.UInt64}, key=("time", "mark"), personal=True)
"""`time` is the start of the week in which the visit was stored."""
EXPORTS = Table("visit_exports", {"time": TIME, "digest": pl.String}, key=("time", "digest"))

TABLES = (VISITS, OVERRULED, FORGOTTEN, EXPORTS)

"""Keep what `forget` erased from coming back with an overlapping file.

A mark is a keyed hash of the erased hash. It has no hospital and none of the person's own times, and it is kept only
for as long as the erased rows could be stored again.
"""

from datetime import UTC, datetime, timedelta

import polars as pl

from carecast.privacy import keyed_hashes
from carecast.store.datasets import Dataset
from carecast.store.workspace import Session
from carecast.tabular.options import Report
from carecast.times import time_type

_MARKS = pl.Schema({"time": time_type("UTC"), "mark": pl.UInt64()})

FORGOTTEN_DEVICES = Dataset("presence/forgotten", _MARKS, timedelta(days=1))
"""`time` is that of the workspace's newest ping when the device was forgotten."""
FORGOTTEN_VISITS = Dataset("visits/forgotten", _MARKS, timedelta(weeks=1))
"""`time` is the start of the week in which the visit was stored."""

REASON = "erased with carecast forget"


def mark(session: Session, dataset: Dataset, hashes: pl.Series, time: pl.Series | datetime) -> None:
    marks = pl.DataFrame({"time": time, "mark": keyed_hashes(hashes, session.workspace.key)})
    session.table(dataset).upsert(marks.unique(), ["time", "mark"])


def without_forgotten_visits(session: Session, visits: pl.DataFrame) -> pl.DataFrame:
    marks = session.table(FORGOTTEN_VISITS).read()["mark"]
    if marks.is_empty():
        return visits
    marked = keyed_hashes(visits["visit_id"], session.workspace.key).is_in(marks.implode())
    return visits.filter(~marked.fill_null(False))


def without_forgotten_devices(
    session: Session, sightings: pl.DataFrame, accepts_from_s: int, report: Report
) -> pl.DataFrame:
    """Pings after the moment of forgetting are new data, and stay. Marks that the late window has passed expire."""
    table = session.table(FORGOTTEN_DEVICES)
    table.replace(_MARKS.to_frame(), end=datetime.fromtimestamp(accepts_from_s, UTC))
    until_s = dict(table.read().group_by("mark").agg(pl.col("time").max().dt.epoch("s")).iter_rows())
    if not until_s:
        return sightings
    marks = keyed_hashes(sightings["device"], session.workspace.key)
    kept = sightings.filter(
        pl.col("time_s") > marks.replace_strict(until_s, default=-1, return_dtype=pl.Int64)
    )
    report.reject(REASON, sightings.height - kept.height)
    return kept

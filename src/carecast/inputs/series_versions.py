"""The earlier values of published readings, which let an old file be known and an ingest be undone.

A reading's versions form a chain: each was stored by one ingest and replaced by a later one, and the last stands.
"""

import polars as pl

from carecast.inputs.declaration import Undone
from carecast.metrics import METRICS, Metric
from carecast.series.tables import readings_table
from carecast.store.store import Session
from carecast.store.tables import TIME, Table

KEY = ["hospital_id", "time"]
VALUES = ["value", "low", "high"]

REPLACED = Table(
    "replaced_readings",
    {
        "hospital_id": pl.String,
        "metric": pl.String,
        "time": TIME,
        **dict.fromkeys(VALUES, pl.Float64),
        "ingest": pl.Int64,
        "replaced_by": pl.Int64,
        "as_of": TIME,
    },
    key=("metric", "time", "hospital_id"),
    unique=False,
)
"""`as_of` is the time of the hospital's newest reading when the value was replaced."""
REPEATED = Table(
    "repeated_readings",
    {"ingest": pl.Int64, "metric": pl.String, "hospital_id": pl.String, "first": TIME, "last": TIME},
    key=("ingest", "metric", "hospital_id", "first"),
    time="last",
    bookkeeping=True,
)
"""Stretches in which an ingest repeated every stored reading. It inherits them if the first ingest is undone."""


def note_repeats(session: Session, metric: Metric, ingest: int, stored: pl.DataFrame) -> None:
    """`stored` is by hospital and time, and says which readings were `repeated`."""
    runs = (
        stored.with_columns(run=pl.col("repeated").rle_id()).filter("repeated").group_by("hospital_id", "run")
    )
    stretches = runs.agg(first=pl.col("time").min(), last=pl.col("time").max())
    session.table(REPEATED, metric=metric, ingest=ingest).insert(stretches)


def undo(session: Session, ingest: int) -> Undone:
    """Leave the readings as they would be had that ingest never happened."""
    session.table(REPEATED, ingest=ingest).delete()
    each = [_undo(session, metric, ingest) for metric in METRICS]
    return Undone(*map(sum, zip(*each, strict=True)))


def _undo(session: Session, metric: Metric, ingest: int) -> Undone:
    standing, replaced = (
        readings_table(session, metric, "published", ingest=ingest),
        session.table(REPLACED, metric=metric),
    )
    earlier = replaced.read()
    own = pl.concat([earlier.filter(ingest=ingest), standing.read().drop("source")], how="diagonal")
    if own.is_empty():
        return Undone()
    own = own.join(_heirs(session, metric, own), on=KEY, how="left")
    # Each version that this ingest replaced now lasts until the next one in its chain, or stands if there is none.
    successors = own.select(*KEY, replaced_by=pl.coalesce("heir", "replaced_by"))
    before = earlier.filter(replaced_by=ingest).drop("replaced_by").join(successors, on=KEY)
    inherited = own.drop_nulls("heir").with_columns(ingest="heir").drop("heir")
    others = earlier.filter(pl.col("ingest").ne_missing(ingest), pl.col("replaced_by").ne_missing(ingest))
    versions, stands = pl.concat([inherited, before], how="diagonal"), pl.col("replaced_by").is_null()

    standing.delete()
    readings_table(session, metric, "published").insert(versions.filter(stands))
    replaced.replace(pl.concat([others, versions.filter(~stands)], how="diagonal"))
    gone, restored = successors.filter(stands).height, before.filter(stands).height
    return Undone(gone - restored, restored, own.height - gone)


def _heirs(session: Session, metric: Metric, own: pl.DataFrame) -> pl.DataFrame:
    """For each of one ingest's versions, the first later ingest that repeated it while it stood."""
    repeats = session.table(REPEATED, metric=metric).read(own["time"].min())  # type: ignore[arg-type]
    repeats = repeats.filter(pl.col("ingest") > own["ingest"][0], pl.col("first") <= own["time"].max())
    pairs = own.lazy().join(repeats.lazy().rename({"ingest": "heir"}), on="hospital_id")
    while_it_stood = (pl.col("heir") < pl.col("replaced_by")).fill_null(True)
    pairs = pairs.filter(pl.col("time").is_between("first", "last"), while_it_stood)
    return pairs.group_by(KEY).agg(pl.col("heir").min()).collect(engine="streaming")

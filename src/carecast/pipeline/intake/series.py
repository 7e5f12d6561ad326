"""Add published readings to a workspace."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from carecast.errors import InputError, some_of
from carecast.hospitals import Hospitals
from carecast.metrics import Metric
from carecast.pipeline.history import published
from carecast.pipeline.issuing.fits import outdate_fits
from carecast.pipeline.retention import Retention
from carecast.readers.series import ONE_SERIES, SeriesReading
from carecast.store.datasets import Dataset
from carecast.store.workspace import Session
from carecast.tables import series_schema
from carecast.tabular.options import Report
from carecast.times import DAY_S, time_type

_KEY = ["hospital_id", "time"]
_HOUR = timedelta(hours=1)

EDGE_ARRIVALS = Dataset("published/edge_arrivals", series_schema("UTC"), timedelta(days=1))
"""How many arrived at each instant of the first and the last hour of a list, which other lists may share."""


@dataclass
class SeriesIngested:
    metric: Metric
    report: Report
    hospitals: int
    added: int
    corrected: int
    unchanged: int


def superseded(metric: Metric) -> Dataset:
    """Values that a correction replaced. `as_of` is the time of the hospital's newest reading when it did."""
    schema = pl.Schema({**series_schema("UTC"), "as_of": time_type("UTC")})
    return Dataset(f"superseded/{metric}", schema, timedelta(weeks=4))


def ingest_series(
    session: Session,
    reading: SeriesReading,
    metric: Metric,
    now: datetime,
    hospital_id: str | None = None,
    overwrite: bool = False,
) -> SeriesIngested:
    """A reading takes the place of a stored one of the same hospital and time. `hospital_id` owns an unnamed series.

    Without `overwrite`, a value that was once corrected comes back only from a source newer than the correction.
    """
    report = reading.report
    rows = _registered(
        reading.frame.select(*_KEY, "value").drop_nulls(), session.hospitals, hospital_id, report
    )
    rows = rows.with_columns(pl.col("time").dt.convert_time_zone(session.timezone))
    # A day and month in the wrong order would otherwise turn up, months later, as a fresh reading.
    past = rows.filter(pl.col("time").dt.epoch("s") <= now.timestamp() + DAY_S)
    if past.is_empty():
        raise InputError("Every reading is dated in the future. Check the dates, and this machine's clock.")
    report.reject("a time in the future", rows.height - past.height)
    if reading.arrivals is not None:
        instants = reading.arrivals.group_by(_KEY).agg(value=pl.len().cast(pl.Float64))
        past = _with_neighbours(
            session, past, _registered(instants, session.hospitals, hospital_id, Report())
        )
    table = session.table(published(metric))
    stored = table.read(past["time"].min())  # type: ignore[arg-type]
    both = past.join(stored, on=_KEY, suffix="_stored")
    added = past.join(both, on=_KEY, how="anti")
    rivals = both.filter(pl.col("value") != pl.col("value_stored"))
    unchanged = both.height - rivals.height
    if rivals.height:
        rivals = _corrections(session, metric, rivals, past, stored, report, overwrite)
    changed = pl.concat([added, rivals.select(added.columns)])
    table.upsert(changed, _KEY)
    outdate_fits(session, metric, changed)
    return SeriesIngested(
        metric, report, past["hospital_id"].n_unique(), added.height, rivals.height, unchanged
    )


def _with_neighbours(session: Session, hours: pl.DataFrame, instants: pl.DataFrame) -> pl.DataFrame:
    """A list's `hours`, with the arrivals that other lists had in its first and last, before or after its own."""
    table, time = session.table(EDGE_ARRIVALS), pl.col("time")
    first, last = hours["time"].dt.convert_time_zone("UTC").sort().gather([0, -1])
    at_edge = time.is_between(first, first + _HOUR, "left") | time.is_between(last, last + _HOUR, "left")
    instants = instants.with_columns(time.dt.convert_time_zone("UTC")).cast(EDGE_ARRIVALS.schema)
    start, end = instants["time"].sort().gather([0, -1])
    own, stored = (
        instants.filter(at_edge),
        table.read(first, last + _HOUR, at_edge).cast(EDGE_ARRIVALS.schema),
    )
    # Lists that meet in one instant may both hold its arrivals, so the larger number stands.
    both = pl.concat([own, stored.filter(~time.is_between(start, end, "none"))])
    both = both.group_by(_KEY).agg(pl.col("value").max())
    table.upsert(both, _KEY)
    table.drop_before(first - timedelta(days=session.workspace.settings(Retention).visits_days))
    hour = pl.when(time < first + _HOUR).then(first).otherwise(last).dt.convert_time_zone(session.timezone)
    return hours.update(both.group_by("hospital_id", time=hour).agg(pl.col("value").sum()), on=_KEY)


def _corrections(
    session: Session,
    metric: Metric,
    rivals: pl.DataFrame,
    source: pl.DataFrame,
    stored: pl.DataFrame,
    report: Report,
    overwrite: bool,
) -> pl.DataFrame:
    """Those of `rivals` that replace the stored value, which is then remembered as superseded.

    A source is judged by its readings, not its bytes, so a re-saved or partial copy of an old one is known too.
    """
    for name, rows in (("reach", source), ("newest", stored)):
        rivals = rivals.join(
            rows.group_by("hospital_id").agg(pl.col("time").max().alias(name)), on="hospital_id"
        )
    table = session.table(superseded(metric))
    if not overwrite:
        earlier = table.read(rivals["time"].min())  # type: ignore[arg-type]
        outdated = rivals.join(earlier, on=[*_KEY, "value"]).filter(pl.col("reach") <= pl.col("as_of"))
        report.reject("a value that was since corrected (--overwrite puts it back)", outdated.height)
        rivals = rivals.join(outdated, on=_KEY, how="anti")
        if report.shape == "arrivals":
            edge = pl.col("time").is_in(source["time"].sort().gather([0, -1]).implode())
            partial = edge & (pl.col("value") < pl.col("value_stored"))
            report.reject("an hour that the list covers only in part", rivals.filter(partial).height)
            rivals = rivals.filter(~partial)
    replaced = rivals.select(*_KEY, value="value_stored", as_of=pl.max_horizontal("reach", "newest"))
    table.upsert(replaced, [*_KEY, "value"])
    return rivals


def _registered(
    rows: pl.DataFrame, hospitals: Hospitals, hospital_id: str | None, report: Report
) -> pl.DataFrame:
    """Rows of registered hospitals. A name that only one hospital has will do for its id."""
    given = rows["hospital_id"].unique().sort().to_list()
    by_name: dict[str, list[str]] = {}
    in_service = {hospital.name.casefold() for hospital in hospitals if not hospital.retired}
    for hospital in hospitals:
        name = hospital.name.casefold()
        if not (hospital.retired and name in in_service):  # A successor takes over the name.
            by_name.setdefault(name, []).append(hospital.id)
    registered = set(hospitals.ids)
    ids = {
        label: label if label in registered else by_name[label.casefold()][0]
        for label in given
        if label in registered or len(by_name.get(label.casefold(), ())) == 1
    }
    if given == [ONE_SERIES] and not ids:
        owner = hospital_id or (hospitals.ids[0] if len(hospitals) == 1 else None)
        if owner not in registered:
            raise InputError(
                "The series does not say which hospital it is of. Pass --hospital with a registered id, such as "
                f"{hospitals.ids[0]}, or --column hospital_id=THEIRS."
            )
        ids = {ONE_SERIES: owner}
    elif hospital_id is not None:
        raise InputError("--hospital is for a series with no hospital column. Pick rows with --where.")

    unknown = [label for label in given if label not in ids]
    listed = some_of(unknown)
    if not ids:
        raise InputError(
            f"None of the series' hospitals ({listed}) is registered. The workspace's ids are like "
            f"{hospitals.ids[0]}. Name the column that holds them with --column hospital_id=THEIRS."
        )
    kept = rows.filter(pl.col("hospital_id").is_in(list(ids))) if unknown else rows
    report.reject(f"the hospital is not registered ({listed})", rows.height - kept.height)
    if all(label == known for label, known in ids.items()):
        return kept
    return kept.with_columns(pl.col("hospital_id").replace(ids)).unique(
        _KEY, keep="last", maintain_order=True
    )

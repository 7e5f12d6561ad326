"""Add published readings to a workspace."""

from dataclasses import dataclass
from datetime import datetime

import polars as pl

from carecast.errors import InputError
from carecast.hospitals import Hospitals
from carecast.pipeline.history import published
from carecast.readers.options import Reading, Report
from carecast.readers.series import ONE_SERIES
from carecast.store.workspace import Session
from carecast.tables import Metric

_DAY_S = 86_400
_KEY = ["hospital_id", "time"]


@dataclass
class SeriesIngested:
    metric: Metric
    report: Report
    hospitals: int
    added: int
    corrected: int
    unchanged: int


def ingest_series(
    session: Session, reading: Reading, metric: Metric, now: datetime, hospital_id: str | None = None
) -> SeriesIngested:
    """A reading takes the place of a stored one of the same hospital and time. `hospital_id` owns an unnamed series."""
    report = reading.report
    if report.shape == "arrivals" and metric != "arrivals":
        raise InputError(
            f"The table has times but no values, so it was read as a list of arrivals, not as {metric}. "
            "Name the values with --column value=THEIRS, or pass --metric arrivals."
        )
    rows = _registered(reading.frame, session.hospitals, hospital_id, report)
    rows = rows.with_columns(pl.col("time").dt.convert_time_zone(session.timezone))
    # A day and month in the wrong order would otherwise turn up, months later, as a fresh reading.
    past = rows.filter(pl.col("time").dt.epoch("s") <= now.timestamp() + _DAY_S)
    if past.is_empty():
        raise InputError("Every reading is dated in the future. Check the dates, and this machine's clock.")
    report.reject("a time in the future", rows.height - past.height)
    rows = past
    table = session.table(published(metric))
    stored = table.read(rows["time"].min())  # type: ignore[arg-type]
    known = rows.join(stored, on=_KEY, how="semi").height
    changed = table.upsert(rows, _KEY)
    added = rows.height - known
    return SeriesIngested(
        metric, report, rows["hospital_id"].n_unique(), added, changed - added, rows.height - changed
    )


def _registered(
    rows: pl.DataFrame, hospitals: Hospitals, hospital_id: str | None, report: Report
) -> pl.DataFrame:
    """Rows of registered hospitals. A name that only one hospital has will do for its id."""
    given = rows["hospital_id"].unique().sort().to_list()
    by_name: dict[str, list[str]] = {}
    for hospital in hospitals:
        by_name.setdefault(hospital.name.casefold(), []).append(hospital.id)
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
    listed = ", ".join(unknown[:8]) + (f" and {len(unknown) - 8:,} more" if len(unknown) > 8 else "")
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

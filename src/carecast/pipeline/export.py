"""A workspace's tables, for use elsewhere."""

from datetime import UTC, datetime

import polars as pl

from carecast.errors import WorkspaceError
from carecast.metrics import METRICS
from carecast.pipeline.history import COUNTS, by_hour, history
from carecast.pipeline.issuing.forecasts import issued_forecasts
from carecast.pipeline.issuing.waits import issued_waits
from carecast.store.workspace import Session, Workspace

_END_OF_TIME = datetime(9000, 1, 1, tzinfo=UTC)


def export(workspace: Workspace, table: str, since: datetime | None = None) -> pl.DataFrame:
    """`table` is counts, series, forecasts or waits. A workspace without pings has its series as its counts."""
    with workspace.read() as session:
        if table == "forecasts":
            rows, remedy = issued_forecasts(session, since), "Run carecast update first"
        elif table == "waits":
            rows, remedy = issued_waits(session, since), "Ingest visits, then run carecast update"
        elif table == "counts" and session.table(COUNTS).latest():
            rows, remedy = _counts(session, since), "Ingest pings first"
        else:
            rows, remedy = _series(session, since), "Ingest pings, a series or visits first"
    if rows.is_empty():
        raise WorkspaceError(
            f"There are no {table} to export. {'Try an earlier --since' if since else remedy}."
        )
    return rows


def _counts(session: Session, since: datetime | None) -> pl.DataFrame:
    position = pl.col("hospital_id").cast(pl.Enum(session.hospitals.ids))
    return session.table(COUNTS).read(since).sort(position, "time")


def _series(session: Session, since: datetime | None) -> pl.DataFrame:
    return pl.concat(
        by_hour(history(session, metric, _END_OF_TIME, since), metric).with_columns(metric=pl.lit(metric))
        for metric in METRICS
    )

"""Keep forecasts and waits as they were issued."""

from datetime import UTC, datetime, timedelta

import polars as pl

from carecast.store.tables import Rows
from carecast.times import TICK


def keep_issue(table: Rows, rows: pl.DataFrame, now: datetime, days: int) -> None:
    """Store `rows` as issued at `now`, which is local time, and drop what was issued `days` earlier.

    What a hospital was already issued at `now` stands, whatever has been ingested since. Of the issues in one
    hour only the first and the latest stay, so that frequent updates do not multiply the state.
    """
    hour, now = now.replace(minute=0, second=0, microsecond=0).astimezone(UTC), now.astimezone(UTC)
    stored = table.read(hour, now + TICK, ["hospital_id", "issued_at"])
    again = stored.filter(pl.col("issued_at").dt.convert_time_zone("UTC") == now)
    new = rows.join(again, on="hospital_id", how="anti", maintain_order="left")
    if new.height:
        if stored.height:
            table.delete(stored["issued_at"].sort()[0].astimezone(UTC) + TICK, now)
        table.insert(new.with_columns(issued_at=pl.lit(now)))
    if rows.height:  # An update long after the data has ended issues nothing, and must not erase the record.
        table.delete(end=now - timedelta(days=days))


def latest_issue(table: Rows, now: datetime, columns: list[str] | None = None) -> pl.DataFrame:
    """The rows of the last issue up to `now`."""
    issued_at = (table.latest(now) or now).astimezone(UTC)
    return table.read(issued_at, issued_at + TICK, columns or ())

"""Posted waits that are a bound or a range, such as "over 2 hours". They are shown as posted, never as one figure."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from carecast.recommend.outlook import PAST_H, Clock, Outlook
from carecast.series.history import history
from carecast.series.summary import as_table
from carecast.store.store import Session

_OPEN_ENDED = 1.25
"""For ranking only: "over 2 hours" must not beat an exact wait that is just over it."""


def keep_bounds(session: Session, waits: Outlook, now: datetime) -> None:
    """Note the bounds of each hospital's latest wait, and take out of its curves what would pass for exact."""
    hours_s = Clock.at(now).hours_s
    lately = history(session, "wait_min", now, now.astimezone(UTC) - timedelta(hours=PAST_H))
    inexact = lately.filter(pl.col("low").is_not_null() | pl.col("high").is_not_null())
    for position, time_s, value, low, high in as_table(session, inexact, "value", "low", "high").tolist():
        row = int(position)
        waits.last_day[row, hours_s.searchsorted(time_s, "right") - 1] = np.nan
        if time_s == waits.as_of_s[row]:
            waits.bounds[row], waits.shaped_until_s[row] = (np.fmax(low, 0.0), high), time_s
            waits.path[row] = (value if high == high else max(value, low * _OPEN_ENDED), np.nan, np.nan)

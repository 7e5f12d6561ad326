"""Waits for hospitals that no model knows yet: what their latest patients went through."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from carecast.arrays import Flags
from carecast.times import DAY_MS, MINUTE_MS, column_from_ms
from carecast.visits.log import VisitLog
from carecast.waits.constants import FEWEST_WAITS, WAIT_COLUMNS

RECENT_DAYS = 4


def recent_waits(
    log: VisitLog, as_of: Mapping[str, int], times: Sequence[int], among: Flags
) -> list[pl.DataFrame]:
    """For each hospital in `as_of`, the median and 80% range of its last 50 waits `among` these rows."""
    tables = []
    for hospital, rows in log.by_hospital().items():
        if hospital not in as_of:
            continue
        rows = rows[
            log.seen[rows] & among[rows] & (log.started[rows] > as_of[hospital] - RECENT_DAYS * DAY_MS)
        ]
        rows = rows[np.lexsort([log.arrived[rows], log.started[rows]])][-50:]
        if len(rows) >= FEWEST_WAITS:
            waits = (log.started - log.arrived)[rows] / MINUTE_MS
            points = dict(zip(WAIT_COLUMNS, np.quantile(waits, [0.5, 0.1, 0.9]).tolist(), strict=True))
            tables.append(
                pl.DataFrame({"time": column_from_ms(np.array(times), log.timezone)}).with_columns(
                    **points,
                    hospital_id=pl.lit(hospital),
                    as_of=pl.lit(column_from_ms(np.array([as_of[hospital]]), log.timezone)).first(),
                    rolling_mean_min=float(waits[-10:].mean()),
                )
            )
    return tables

"""Lay out the expected waits for the ranking."""

from datetime import datetime

import numpy as np
import polars as pl

from carecast.arrays import Floats
from carecast.products.waits.expected import expected_waits
from carecast.recommend.outlook import Outlook
from carecast.recommend.services import service_name
from carecast.series.summary import by_hospital
from carecast.store.store import Session
from carecast.times import HOUR_S
from carecast.waits.constants import WAIT_COLUMNS

_GAP_S = 1800


def load_waits(
    session: Session, now: datetime, posted: Outlook | None, expected: pl.DataFrame | None = None
) -> dict[str | None, Outlook]:
    """By service, with None for any. The visit log's waits win over `posted` ones that are no newer."""
    size, now_s = len(session.hospitals), now.timestamp()
    waits = (
        (expected_waits(session, now) if expected is None else expected)
        .drop_nulls("wait_min")
        .with_columns(pl.col("as_of", "trusted_until").dt.epoch("s"))
    )
    outlooks: dict[str | None, Outlook] = {None: posted or Outlook.unknown(size, now_s)}
    posted_s = np.where(outlooks[None].fresh_until_s >= now_s, outlooks[None].as_of_s, -np.inf)
    listed = set(
        map(service_name, {service for hospital in session.hospitals for service in hospital.services})
    )
    by_service = waits.sort("service", "hospital_id", "time", nulls_last=False).partition_by(
        "service", as_dict=True
    )
    for (service,), rows in by_service.items():
        name = None if service is None else service_name(str(service))
        if name not in outlooks:
            if name not in listed:  # Nobody can ask for it, and a log may have hundreds.
                continue
            outlooks[name] = Outlook.unknown(size, now_s)
            outlooks[name].copy_rows(outlooks[None], np.ones(size, bool))
        meant_for = dict(rows.select("hospital_id", "priorities").unique("hospital_id", keep="first").rows())
        for row, table in by_hospital(session, rows, *WAIT_COLUMNS, "as_of", "added_min", "trusted_until"):
            if table[0, 4] >= posted_s[row] - HOUR_S:
                _fill_waits(outlooks[name], row, table)
                outlooks[name].priorities[row] = meant_for[session.hospitals.ids[row]]
    return outlooks


def _fill_waits(outlook: Outlook, row: int, table: Floats) -> None:
    time_s, *waits, as_of_s, added_min, trusted_until_s = table.T
    # Hours at which nobody comes have no rows, and a wait drawn across them would be invented.
    covered = np.abs(outlook.times_s[:, None] - time_s).min(axis=1) <= _GAP_S
    for column, wait in enumerate(waits):
        outlook.path[row, :, column] = np.where(covered, np.interp(outlook.times_s, time_s, wait), np.nan)
    outlook.latest[row], outlook.as_of_s[row], outlook.frozen[row] = waits[0][0], as_of_s[0], False
    outlook.bounds[row] = np.nan
    outlook.fresh_until_s[row] = trusted_until_s[0]
    outlook.shaped_until_s[row] = np.inf if np.ptp(waits[0]) > 0 else time_s[0]
    outlook.deserted[row] = ~covered & (outlook.times_s < outlook.times_s[0] + 24 * HOUR_S)
    outlook.added[row], outlook.from_log[row], outlook.unreported[row] = added_min[0], True, ~covered

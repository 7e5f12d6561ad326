"""People for each phone, where a hospital has both pings and a count of patients present."""

from datetime import UTC, datetime, timedelta

import polars as pl

from carecast.errors import plural
from carecast.products.declaration import Product, Updated
from carecast.series.belief import hourly_readings
from carecast.series.disclosure import Disclosure, with_small_counts
from carecast.series.tables import counts_table
from carecast.store.store import Session, Store

_RECORD = "phone_scales"
_HISTORY = timedelta(weeks=4)
_FEWEST_HOURS, _FEWEST_PHONE_HOURS = 48, 200


def phone_scales(session: Session, now: datetime, disclosure: Disclosure | None) -> dict[str, float]:
    """A scale is a ratio of true counts, so the public has none for a hospital where some were small."""
    scales = session.record(_RECORD, dict[str, float]) or {}
    since = now.astimezone(UTC) - 2 * _HISTORY  # The last update may be weeks old.
    if disclosure and scales:
        for metric in ("present", "outpatients"):
            small = with_small_counts(session, metric, disclosure.limits(session, metric, since), since, now)
            scales = {id_: scale for id_, scale in scales.items() if id_ not in small}
    return scales


def _update(store: Store, now: datetime, done: Updated) -> None:
    since = now.astimezone(UTC) - _HISTORY
    with store.read() as session:
        if not counts_table(session).latest():
            return
        phones = hourly_readings(session, "outpatients", now, since)
        people = hourly_readings(session, "present", now, since, phones["hospital_id"].unique().to_list())
    both = phones.join(people, on=["hospital_id", "time"], suffix="_people")
    sums = (
        both.group_by("hospital_id").agg(pl.len(), pl.col("value", "value_people").sum()).sort("hospital_id")
    )
    sums = sums.filter(
        pl.col("len") >= _FEWEST_HOURS, pl.col("value") >= _FEWEST_PHONE_HOURS, pl.col("value_people") > 0
    )
    scales = dict(sums.select("hospital_id", (pl.col("value_people") / pl.col("value")).round(3)).iter_rows())
    with store.write() as session:
        session.save_record(_RECORD, scales)
    if scales:
        done.summary.append(f"Learned people per phone for {plural(len(scales), 'hospital')}.")


PRODUCT = Product(stage="scaling of phones", update=_update)

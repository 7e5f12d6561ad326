"""A hospital has counts from pings only for the hours in which its campus was being watched."""

from datetime import datetime

import polars as pl

from carecast.crowd.rules import CountingRules
from carecast.hospitals import Hospitals
from carecast.inputs.pings.span import PingSpan
from carecast.store.store import Session
from carecast.times import DAY_S, HOUR_S

_RECORD = "hospitals/counted_from"


def watched(session: Session, counts: pl.DataFrame) -> pl.DataFrame:
    """The rows of freshly worked out `counts` that may be stored. The others would be false zeros, or erase history."""
    from_s = session.record(_RECORD, dict[str, int]) or {}
    retired = [hospital.id for hospital in session.hospitals if hospital.retired]
    start_s = pl.col("hospital_id").replace_strict(from_s, default=0, return_dtype=pl.Int64)
    return counts.filter(~pl.col("hospital_id").is_in(retired), pl.col("time").dt.epoch("s") >= start_s)


def warmed_up(session: Session, counts: pl.DataFrame, now: datetime) -> pl.DataFrame:
    """Without those that include staff: all in a campus's first week, and afterwards that week's live ones."""
    if (span := session.record(PingSpan.record, PingSpan)) is None:
        return counts
    from_s = session.record(_RECORD, dict[str, int]) or {}
    began_s = (
        pl.col("hospital_id").replace_strict(from_s, default=0, return_dtype=pl.Int64).clip(span.began_s)
    )
    week_s, time_s = session.store.settings(CountingRules).window_days * DAY_S, pl.col("time").dt.epoch("s")
    warm = ~time_s.is_between(began_s, began_s + week_s, "left")
    counts = counts.filter(warm | (began_s + week_s <= min(span.last_s, now.timestamp())))
    return counts.with_columns(pl.when(warm).then("outpatients_live"))


def note_change(session: Session, before: Hospitals, after: Hospitals) -> None:
    """Where a campus starts or stops being watched, what is stored of it up to the newest ping is final."""
    span = session.record(PingSpan.record, PingSpan)
    if span and (switched := _watched_ids(before) ^ _watched_ids(after)):
        # Those who are there already need an hour to show themselves.
        from_s = dict.fromkeys(sorted(switched), span.last_s + HOUR_S)
        session.save_record(_RECORD, (session.record(_RECORD, dict[str, int]) or {}) | from_s)


def _watched_ids(hospitals: Hospitals) -> set[str]:
    if not hospitals.placed.any():
        return set()
    areas_m2 = hospitals.campuses.own_area_m2
    return {h.id for h, area_m2 in zip(hospitals, areas_m2, strict=True) if area_m2 and not h.retired}

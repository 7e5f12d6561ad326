"""What each visit adds to the measures."""

import polars as pl

from carecast.errors import plural
from carecast.times import MINUTE_MS
from carecast.visits.log import LONGEST_STAY_MS, LONGEST_WAIT_MS, without_arrivals

_ARRIVED, _STARTED, _ENDED, _LEFT, _DECIDED = (
    pl.col(f"{event}_at") for event in ("arrived", "started", "ended", "left", "decided")
)
END = pl.coalesce(_ENDED, _LEFT)
"""Where a stay ends, for the four-hour and twelve-hour figures."""


def durations(visits: pl.DataFrame) -> pl.DataFrame:
    """The visits that arrived, with their local `day`, and their `wait_min`, `stay_min` and `boarding_min`.

    Those are elapsed time, and null where the log lacks either end or has them in the wrong order.
    """
    if unclocked := without_arrivals(visits):
        booked = pl.col("hospital_id").is_in(unclocked) & pl.coalesce(_STARTED, END).is_not_null()
        early = booked & _STARTED.lt(pl.col("scheduled_at"))
        visits = visits.with_columns(
            arrived_at=pl.when(booked).then("scheduled_at").otherwise(_ARRIVED),
            started_at=pl.when(early).then("scheduled_at").otherwise(_STARTED),
        )
    admitted = pl.col("outcome") == "admitted"
    # A log with one time for both the end and the departure says nothing of boarding.
    told_apart = (admitted & (_LEFT > _ENDED)).any().over("hospital_id", "day")
    boarding = (
        pl.when(_DECIDED.is_not_null())
        .then(_minutes(_DECIDED, pl.max_horizontal(_ENDED, _LEFT), LONGEST_STAY_MS))
        .when(admitted & told_apart)
        .then(_minutes(_ENDED, _LEFT, LONGEST_STAY_MS))
    )
    return (
        visits.lazy()
        .drop_nulls("arrived_at")
        .with_columns(day=_ARRIVED.dt.date())
        .with_columns(
            wait_min=_minutes(_ARRIVED, _STARTED, LONGEST_WAIT_MS),
            stay_min=_minutes(_ARRIVED, END, LONGEST_STAY_MS),
            boarding_min=pl.when((_DECIDED >= _ARRIVED).fill_null(True)).then(boarding),
        )
        .collect()
    )


def actual_waits(visits: pl.DataFrame) -> pl.DataFrame:
    """A row for each visit that arrived, in order of arrival, with what the measures are made of."""
    labels = ("visit_id", "hospital_id", "service", "priority")
    return (
        durations(visits)
        .select(*labels, "arrived_at", "started_at", "wait_min", "stay_min", "boarding_min", "outcome")
        .sort("arrived_at", maintain_order=True)
    )


def explain_unplaced(visits: int, arrived: int) -> list[str]:
    """A sentence, if some visits belong to no period."""
    if visits == arrived:
        return []
    return [f"Not counted: {plural(visits - arrived, 'booking')} with no arrival time."]


def _minutes(start: pl.Expr, end: pl.Expr, longest_ms: int) -> pl.Expr:
    elapsed_ms = (end - start).dt.total_milliseconds()
    return pl.when(elapsed_ms.is_between(0, longest_ms)).then(elapsed_ms / MINUTE_MS)

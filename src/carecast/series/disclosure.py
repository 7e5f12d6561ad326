"""Small counts, which could single a person out, and what stands in for them in everything public."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec
import numpy as np
import polars as pl

from carecast.arrays import Floats
from carecast.metrics import METRICS, Metric
from carecast.series.history import history
from carecast.series.tables import readings_table
from carecast.settings import Section
from carecast.store.store import Session

Count = int | Literal["few"]


class Disclosure(Section, frozen=True, kw_only=True):
    table = "public"

    few_up_to: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 10
    """Counts from 1 to this read "few" in public, and are replaced by half of it, rounded up. 0 hides none."""
    already_published: tuple[Literal["present", "waiting", "arrivals"], ...] = ()
    """Series that anyone can read elsewhere, and that are shown as they are, such as `["present", "waiting"]`.
    Counts from visits or pings are never exempt."""

    def limits(self, session: Session, metric: Metric, since: datetime) -> dict[str, int]:
        """Each hospital's `few_up_to`. A count that comes from the visit log was never published."""
        limits = dict.fromkeys(session.hospitals.ids, self.few_up_to * METRICS[metric].counts_people)
        if metric in self.already_published:
            private = set(
                readings_table(session, metric, "visits").summary(since, by="hospital_id")["hospital_id"]
            )
            return {id_: limit * (id_ in private) for id_, limit in limits.items()}
        return limits


def with_small_counts(
    session: Session, metric: Metric, limits: dict[str, int], since: datetime, now: datetime
) -> set[str]:
    """The hospitals that had a count up to their limit. What was made from theirs is private."""
    return small_among(history(session, metric, now, since), limits) if any(limits.values()) else set()


def small_among(readings: pl.DataFrame, limits: dict[str, int]) -> set[str]:
    """The hospitals that have a count from 1 to their limit among these readings."""
    lowest = readings.filter(pl.col("value") > 0).group_by("hospital_id").agg(pl.col("value").min())
    return {id_ for id_, value in lowest.iter_rows() if limits[id_] and value < limits[id_] + 0.5}


def hidden_readings(readings: pl.DataFrame, limits: dict[str, int]) -> pl.DataFrame:
    """The column `masked` says which are stand-ins."""
    runs = readings["hospital_id"].rle().struct.unnest()
    each = np.repeat([limits[id_] for id_ in runs["value"]], runs["len"].to_numpy())
    values = hidden(readings["value"].to_numpy(), each)
    return readings.with_columns(
        value=pl.Series(values, nan_to_null=True), masked=(values > 0) & (values <= each)
    )


def hidden(counts: Floats, few_up_to: Floats | float) -> Floats:
    """Counts with each small one replaced by the middle of the range. An estimate under a half is nobody."""
    stand_in = np.where(counts < 0.5, 0.0, np.ceil(few_up_to / 2))
    return np.where((counts < few_up_to + 0.5) & (few_up_to > 0), stand_in, counts)


def shown(count: float, few_up_to: float) -> Count:
    """A count as the public reads it."""
    whole = int(count + 0.5)
    return "few" if 1 <= whole <= few_up_to else whole

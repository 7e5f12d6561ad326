"""Small counts, which could single a person out, and what stands in for them in everything public."""

from datetime import UTC, datetime
from typing import Annotated, Literal

import msgspec
import numpy as np
import polars as pl

from carecast.metrics import Metric
from carecast.pipeline.history import COUNTS, derived, published
from carecast.pipeline.retention import TICK
from carecast.recommend.outlook import Floats
from carecast.settings import Section
from carecast.store.workspace import Session

Count = int | Literal["few"]


class Disclosure(Section, frozen=True, kw_only=True):
    table = "public"

    few_up_to: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 10
    """Counts from 1 to this read "few". 0 hides none."""
    already_published: tuple[Literal["present", "waiting", "arrivals"], ...] = ()
    """Ingested series that anyone can read elsewhere, and that are shown as they are."""

    def limits(self, session: Session, metric: Metric, since: datetime) -> dict[str, int]:
        """Each hospital's `few_up_to`. A count that comes from the visit log was never published."""
        limits = dict.fromkeys(session.hospitals.ids, 0 if metric == "wait_min" else self.few_up_to)
        if metric in self.already_published:
            private = set(session.table(derived(metric)).read(since)["hospital_id"].unique())
            return {id_: limit * (id_ in private) for id_, limit in limits.items()}
        return limits


def with_small_counts(
    session: Session, metric: Metric, limits: dict[str, int], since: datetime, now: datetime
) -> set[str]:
    """The hospitals that had a count up to their limit, from any source. What was made from theirs is private."""
    if not (most := max(limits.values())):
        return set()
    found: set[str] = set()
    end = now.astimezone(UTC) + TICK
    datasets = [COUNTS] if metric == "outpatients" else [published(metric), derived(metric)]
    count = pl.col("outpatients", "outpatients_live") if metric == "outpatients" else pl.col("value")
    small = pl.any_horizontal(count.is_between(0, most + 0.5, "none"))
    for dataset in datasets:
        found.update(session.table(dataset).read(since, end, small)["hospital_id"].unique())
    return {id_ for id_ in found if limits.get(id_)}


def hidden(counts: Floats, few_up_to: Floats | float) -> Floats:
    """Counts with each small one replaced by the middle of the range. An estimate under a half is nobody."""
    stand_in = np.where(counts < 0.5, 0.0, np.ceil(few_up_to / 2))
    return np.where((counts < few_up_to + 0.5) & (few_up_to > 0), stand_in, counts)


def shown(count: float, few_up_to: float) -> Count:
    """A count as the public reads it."""
    whole = int(count + 0.5)
    return "few" if 1 <= whole <= few_up_to else whole

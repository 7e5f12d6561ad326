"""A workspace's answers depend on the visits, and not on how they were delivered."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from benchmarks.wait_logs import FIRST_DAY, walk_in_log
from carecast.times import DAY_MS, to_ms
from carecast.visits.hourly import LOOKS_AHEAD_MS, LOOKS_BACK_MS, hourly_series, span_affected
from carecast.visits.log import VisitLog, known_at
from tests.visits.test_ids import folded

ARRIVED = pl.col("arrived_at")


def awkward_log(rng, days, ids, care_min=60):
    """With an outage, rows that are left open, and a few stays of weeks."""
    visits = walk_in_log(days, rng.integers(1000), servers=2, care_min=care_min)
    outage = FIRST_DAY + timedelta(days=rng.uniform(0, days))
    visits = visits.filter(~ARRIVED.is_between(outage, outage + timedelta(hours=rng.uniform(0, 40))))
    luck, left_open = pl.lit(pl.Series(rng.random(visits.height))), rng.choice([0.002, 0.05])
    number = pl.int_range(pl.len())
    return visits.with_columns(
        pl.when(luck > left_open / 2).then("started_at"),
        pl.when(luck > left_open).then(pl.col("ended_at") + pl.duration(days=(luck > 0.998) * number % 70)),
        visit_id={"unique": number, "daily": number.over(ARRIVED.dt.date()), "none": pl.lit(None)}[ids].cast(
            pl.String
        ),
    )


def deliveries(rng, visits):
    """Parts by time or at random, some as they stood earlier, some twice, in any order."""
    count = rng.integers(2, 6)
    part = rng.integers(0, count, visits.height)
    if rng.random() < 0.5:
        part = np.sort(rng.integers(0, visits.height, count)).searchsorted(np.arange(visits.height))
    parts = [visits.filter(part == each) for each in np.unique(part)]
    earlier = [
        known_at(each, to_ms(each["arrived_at"][int(rng.integers(each.height))])) for each in parts[:2]
    ]
    files = [*parts, *earlier, parts[-1]]
    return [files[at].sample(fraction=1, shuffle=True, seed=int(at)) for at in rng.permutation(len(files))]


@settings(max_examples=20)
@given(st.integers(0, 2**31), st.sampled_from(["unique", "daily", "none"]))
def test_any_split_order_and_repetition_folds_to_the_same_visits(seed, ids):
    rng = np.random.default_rng(seed)
    visits = awkward_log(rng, 6, ids)
    assert_frame_equal(folded(*deliveries(rng, visits)), visits, check_row_order=False)


@pytest.mark.parametrize("seed", range(6))
def test_an_hour_depends_on_no_visit_outside_its_stated_reach(seed):
    rng = np.random.default_rng(seed)
    visits = awkward_log(rng, 150, "unique")
    whole, start = hourly_series(VisitLog.of(visits)), to_ms(FIRST_DAY) + int(rng.integers(50, 100)) * DAY_MS
    end, time = start + 9 * DAY_MS, pl.col("time").dt.epoch("ms")
    near = visits.filter(
        ARRIVED.dt.epoch("ms") < end + LOOKS_AHEAD_MS,
        (pl.col("ended_at").dt.epoch("ms") >= start - LOOKS_BACK_MS).fill_null(True),
    )
    for metric, found in hourly_series(VisitLog.of(near), start, end).items():
        assert_frame_equal(found, whole[metric].filter(time.is_between(start, end, "left")))
    changed = ARRIVED.dt.epoch("ms").is_between(start, end)
    outside = ~time.is_between(*span_affected(VisitLog.of(visits.filter(changed))), "left")
    for metric, found in hourly_series(VisitLog.of(visits.filter(~changed))).items():
        assert_frame_equal(found.filter(outside), whole[metric].filter(outside))

import numpy as np
import polars as pl
import pytest

from carecast.forecasting.frozen import frozen_readings
from tests.forecasting.made_up import clinic_rates, counts, rates, table


def marked(values):
    return np.flatnonzero(frozen_readings(table(values))).tolist()


@pytest.mark.parametrize("days", [3, 30, 400])
def test_a_busy_feed_that_sticks_is_frozen_after_its_first_reading(days):
    values = counts(rates(days, level=40))
    values[-14:] = 99
    assert marked(values) == list(range(len(values) - 13, len(values)))


def test_outages_that_write_zero_do_not_vouch_for_each_other():
    values = counts(rates(90, level=40))
    values[300:340] = values[1200:1240] = 0
    assert marked(values) == [*range(301, 340), *range(1201, 1240)]


@pytest.mark.parametrize("seed", range(5))
def test_quiet_and_closed_hours_are_not_frozen(seed):
    clinic = clinic_rates(200)
    clinic[24 * 70 : 24 * 71] = 0  # A Monday off.
    for expected in (clinic, clinic_rates(3), rates(400, level=0.4), rates(400, level=0.01), rates(400)):
        assert marked(counts(expected, seed)) == []


def test_a_constant_or_nearly_constant_series_is_not_frozen():
    values = np.full(3000, 5.0)
    assert marked(values) == []
    values[[100, 400, 900, 950, 1500]] = 50
    assert marked(values) == []


def test_a_small_department_that_sticks_for_days_is_frozen():
    values = counts(rates(60, level=1.5))
    values[-72:] = 1
    assert set(range(len(values) - 71, len(values))) <= set(marked(values))


def test_marks_follow_the_rows_in_any_order():
    stuck = counts(rates(10))
    stuck[-30:] = 77
    rows = pl.concat([table(stuck), table(counts(rates(10)), name="b")]).sample(
        fraction=1, shuffle=True, seed=1
    )
    assert rows.filter(frozen_readings(rows)).select("hospital_id", "value").rows() == [("a", 77)] * 29
    assert frozen_readings(rows.clear()).is_empty()


@pytest.mark.parametrize("days", [2, 3, 28])
def test_a_busy_feed_that_moves_slowly_is_frozen_after_a_day(days):
    slow = np.round(20 + 3 * np.sin(np.arange(24 * days) * 2 * np.pi / 24))
    assert marked(slow) == []
    assert marked([*slow, *[21] * 24]) == list(range(len(slow) + 1, len(slow) + 24))

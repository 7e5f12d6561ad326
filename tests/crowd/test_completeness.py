import numpy as np
import polars as pl
import pytest

from carecast.crowd.completeness import complete
from carecast.crowd.volume import PingVolume, quarters_of

HOUR, DAY = 3600, 86_400
MARKS = np.arange(8 * 24, 22 * 24) * HOUR


@pytest.fixture(scope="module")
def time_s():
    """Three weeks. Nights have a third of the pings of noon, and weekends three quarters of a weekday's."""
    rng, starts_s = np.random.default_rng(0), np.arange(0, 22 * DAY, 900)
    rate = 1000 * (2 - np.cos(2 * np.pi * starts_s / DAY)) * np.where(starts_s // DAY % 7 < 5, 1, 0.75)
    time_s = np.repeat(starts_s, rng.poisson(rate))
    return time_s + rng.integers(900, size=len(time_s))


def looks_complete(time_s):
    volume = PingVolume.of(quarters_of(pl.int_range(len(time_s), eager=True), time_s))
    return complete(volume, MARKS, "UTC")


def test_a_whole_log_is_complete_on_weekends_too(time_s):
    assert looks_complete(time_s).all()


@pytest.mark.parametrize("hours", [1, 3])
def test_one_shard_missing_in_four_is_seen_on_the_busiest_day(time_s, hours):
    start_s = 15 * DAY + 10 * HOUR
    lost = (time_s >= start_s) & (time_s < start_s + hours * HOUR) & (np.arange(len(time_s)) % 4 == 0)
    assert MARKS[~looks_complete(time_s[~lost])].tolist() == [start_s + (n + 1) * HOUR for n in range(hours)]

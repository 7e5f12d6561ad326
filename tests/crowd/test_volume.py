import numpy as np
import polars as pl
import pytest

from carecast.crowd.volume import PingVolume, merged, quarters_of

HOUR, DAY = 3600, 86_400


def quarters(time_s, first_device=0):
    return quarters_of(pl.int_range(len(time_s), eager=True) + first_device, np.asarray(time_s, np.int64))


@pytest.mark.parametrize("pings", [1, 20, 700, 30_000])
def test_distinct_pings_are_counted_without_bias_across_overlapping_shards(pings):
    time_s = np.repeat(np.arange(40) * 900, pings) + np.random.default_rng(0).integers(900, size=40 * pings)
    devices = pl.Series(np.arange(len(time_s)) % pings + time_s // 900 * pings)
    parts = [
        quarters_of(devices[start::step], time_s[start::step]) for start, step in ((0, 2), (1, 2), (0, 3))
    ]
    found = merged(parts)["pings"]
    assert found.equals(quarters_of(devices, time_s)["pings"])
    assert found.mean() == pytest.approx(pings, rel=0.04)
    assert found.std() <= 0.09 * pings


@pytest.mark.parametrize(("trickle_days", "watermark_days"), [(4, 2), (10, 5)])
def test_a_trickle_holds_the_watermark_back_for_a_week_at_most(trickle_days, watermark_days):
    bulk, trickle = np.arange(0, 2 * DAY, 10), np.arange(2 * DAY, (2 + trickle_days) * DAY, 300)
    volume = PingVolume.of(quarters(np.append(bulk, trickle)))
    assert volume.watermark_s == pytest.approx(watermark_days * DAY, abs=HOUR)

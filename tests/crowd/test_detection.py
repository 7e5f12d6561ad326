import numpy as np
import polars as pl
import pytest

from carecast.crowd import ping_gaps
from carecast.crowd.calendar import MarkCalendar
from carecast.crowd.detection import fit_correction
from carecast.crowd.rules import CountingRules
from carecast.crowd.sightings import SIGHTINGS
from carecast.crowd.stays import find_stays

RULES = CountingRules()
EPOCH_S = 1_700_000_000


def stays_of(device, time_s):
    rows = {"device": device, "hospital": 0, "time_s": EPOCH_S + time_s, "confidence": 1.0}
    ordered = pl.DataFrame(rows).cast(SIGHTINGS).sort("device", "time_s")
    return find_stays(ordered, MarkCalendar.covering(EPOCH_S, EPOCH_S + 86_400, "UTC"), RULES)[0]


@pytest.mark.parametrize("gap_min", [5, 15, 30])
def test_the_time_of_unseen_stays_is_recovered(gap_min):
    rng = np.random.default_rng(gap_min)
    length_s = 1300 + rng.gamma(2, 2500, 5000)
    device = np.repeat(np.arange(5000), rng.poisson(length_s / (60 * gap_min * rng.lognormal(0, 0.7, 5000))))
    stays = stays_of(device, (rng.random(len(device)) * length_s[device]).astype(int))
    stays = stays.with_columns(span=pl.col("last_s") - pl.col("first_s")).filter(
        pl.col("span") > RULES.min_stay_s
    )

    span_s = stays["span"].to_numpy()
    cell = ping_gaps.cell_of(span_s, stays["wakings"].to_numpy(), RULES.min_stay_s, RULES.max_stay_s)
    tallies = (
        np.bincount(cell, of, ping_gaps.CELLS) for of in (np.ones(len(cell)), stays["raggedness"].to_numpy())
    )
    belief, weight, end_s = (by_cell[cell] for by_cell in fit_correction(*tallies, RULES))
    assert span_s.sum() < 0.92 * length_s.sum()
    assert (belief * weight * (span_s + 2 * end_s)).sum() == pytest.approx(length_s.sum(), rel=0.07)


def test_a_burst_is_one_waking():
    single = np.arange(0, 7201, 900)
    bursts = np.concatenate([single, single[:-1] + 2, single[:-1] + 4])
    lone, bursty = (
        stays_of(np.zeros(len(times), int), times)["wakings"].item() for times in (single, bursts)
    )
    assert bursty == pytest.approx(lone, rel=0.02)

import numpy as np

from carecast.waits import drift
from carecast.waits.ranges import WaitRange, stretch_over_time


def test_a_score_is_the_least_stretch_that_covers():
    rng = np.random.default_rng(0)
    spread = WaitRange(*rng.exponential(5, (3, 2000)))
    actual = rng.exponential(5, 2000) * (rng.random(2000) < 0.7)
    for stretch in (0.5, 1.0, 2.0):
        low, high = spread.bounds(stretch)
        assert np.array_equal((low <= actual) & (actual <= high), spread.scores(actual) <= stretch)


def test_an_outcome_whose_score_is_the_stretch_is_covered():
    spread = WaitRange(*np.random.default_rng(0).exponential(5, (3, 500)))
    for actual in (np.zeros(500), np.full(500, 7.0)):
        low, high = spread.bounds(spread.scores(actual))
        assert ((low <= actual) & (actual <= high)).all()


def test_ranges_recover_when_errors_triple():
    scores = np.random.default_rng(0).exponential(size=8000) * np.repeat([1, 3], 4000)
    time = np.arange(8000)
    covered = scores <= stretch_over_time(scores, time, time + 5, time, prior=1.6)
    assert 0.78 < covered[:4000].mean() < 0.82
    assert 0.77 < covered[5000:].mean() < 0.84


def test_drift_is_learned_from_earlier_errors_only():
    rng = np.random.default_rng(0)
    covariates = rng.normal(size=(4000, drift.COVARIATES))
    errors = 0.1 * covariates[:, 2] + rng.normal(0, 0.05, 4000)
    time = np.arange(4000)
    weights = drift.weights_over_time(covariates, errors, time, time)
    assert not weights[:25].any()
    assert 0.06 < weights[-1, 2] < 0.1
    assert np.abs(np.delete(weights[-1], 2)).max() < 0.01

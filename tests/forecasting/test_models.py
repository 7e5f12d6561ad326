import numpy as np
import polars as pl
import pytest
from scipy import optimize

import carecast
from carecast.forecasting.affinity import Affinity
from carecast.forecasting.cycles import decayed_sums
from carecast.forecasting.dual_lstm import DualLSTM
from tests.forecasting.made_up import counts, rates, table

VALUES = counts(rates(100))
SERIES = table(VALUES)


def test_decayed_sums_equal_the_recurrence():
    total, expected = 0, []
    for value in VALUES:
        total = total * 0.5 ** (1 / 30) + value
        expected.append(total)
    assert decayed_sums(VALUES, 30) == pytest.approx(expected, rel=2e-3)


def test_baselines_repeat_last_week_and_average_thirteen():
    naive = carecast.forecast(SERIES, 200, "seasonal-naive")
    assert naive["mean"].to_list() == naive["q50"].to_list() == np.resize(VALUES[-168:], 200).tolist()
    mean = carecast.forecast(SERIES, 168, "weekly-mean")["mean"].to_numpy()
    assert mean == pytest.approx(VALUES[-13 * 168 :].reshape(13, 168).mean(axis=0), abs=1e-4)


def test_a_gap_last_week_takes_the_week_before():
    values = VALUES.copy()
    values[-168] = np.nan
    assert carecast.forecast(table(values), 1, "seasonal-naive")["mean"][0] == VALUES[-336]


@pytest.mark.parametrize(
    ("asked", "used"), [("seasonal-naive", "daily-naive"), ("weekly-mean", "daily-mean")]
)
def test_a_stand_in_goes_by_its_own_name(asked, used):
    assert set(carecast.forecast(table(VALUES[:72]), model=asked)["model"]) == {used}


def test_affinity_is_the_papers_mean_of_two_days():
    first, second = VALUES[-48:-24], VALUES[-24:]
    found = carecast.forecast(SERIES, model="affinity")
    assert found["mean"].to_numpy() == pytest.approx((first + second) / 2)
    degree = 1 - ((first - second) / 2) ** 2 / np.ptp(VALUES[-48:]) ** 2
    assert found["affinity_degree"].to_numpy() == pytest.approx(degree)
    strict = carecast.forecast(SERIES, model=Affinity(k=0.99))
    assert strict["k_core"].to_list() == ["1 2" if high else "" for high in degree >= 0.99]


@pytest.mark.parametrize(
    ("closeness", "formula"),
    [
        ("squared", lambda d: 1 - d**2),
        ("absolute", lambda d: 1 - d),
        ("gaussian", lambda d: np.exp(-8 * d**2)),
        (lambda d: 1 - d**4, lambda d: 1 - d**4),
    ],
)
def test_affinity_reaches_the_maximum_that_a_search_finds(closeness, formula):
    weights = np.array([4, 3, 2, 2]) / 11
    days = VALUES[-96:].reshape(4, 24)[::-1]
    found = carecast.forecast(SERIES, model=Affinity(weights=weights, closeness=closeness))
    for hour in range(24):

        def loss(value, hour=hour):
            return -weights @ formula(np.abs(value - days[:, hour]) / np.ptp(days))

        best = optimize.brute(loss, [(0, 60)], Ns=121)
        assert found["affinity_degree"][hour] == pytest.approx(-loss(best), abs=1e-4)


@pytest.mark.parametrize(
    "options", [{"days": 0}, {"days": 3, "weights": [1]}, {"weights": [1, -1]}, {"closeness": "x"}, {"k": 2}]
)
def test_affinity_refuses_bad_options(options):
    with pytest.raises(carecast.InputError):
        Affinity(**options)


@pytest.mark.parametrize("model", ["affinity", "seasonal-naive", "weekly-mean"])
def test_simple_models_have_honest_intervals_and_keep_a_constant(model):
    assert 0.75 < carecast.backtest(SERIES, [model], origins=20)["coverage"][0] < 0.89
    constant = carecast.forecast(table(np.full(400, 3)), model=model)
    assert constant.select("q10", "q90").to_numpy() == pytest.approx(3, abs=1e-3)


def test_the_small_network_continues_a_wave():
    wave = 20 + 10 * np.sin(np.arange(246) * 2 * np.pi / 24)
    assert carecast.forecast(table(wave[:240]), 6, "neural")["mean"].to_numpy() == pytest.approx(
        wave[240:], abs=1.5
    )


def test_dual_lstm_learns_is_saved_and_never_sees_its_future(tmp_path):
    rng = np.random.default_rng(0)
    excess = np.zeros(len(VALUES))
    for hour in range(1, len(excess)):
        excess[hour] = 0.97 * excess[hour - 1] + rng.normal(0, 2)
    series = table(np.round(40 + rates(100) + excess))
    model = DualLSTM()
    scores = carecast.backtest(series, [model, "weekly-mean", "seasonal-naive"], 6, origins=20, every=13)
    assert scores["mae"][0] < 0.8 * scores["mae"][1:].min()

    trained = model.networks["a"]
    expected = carecast.forecast(series, 60, model)
    assert model.networks["a"] is trained
    model.save(tmp_path / "networks.model")
    assert carecast.forecast(series, 60, carecast.load_model(tmp_path / "networks.model")).equals(expected)

    carecast.forecast(series, model=model, start="2024-03-28")
    assert model.networks["a"].trained_until < trained.trained_until
    with pytest.warns(carecast.CarecastWarning, match="needs 14 days"):
        assert carecast.forecast(
            series.head(100).with_columns(hospital_id=pl.lit("b")), model=model
        ).is_empty()

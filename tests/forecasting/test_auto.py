from datetime import date, timedelta

import holidays
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.forecasting import protocols
from carecast.forecasting.catalog import model_named
from carecast.forecasting.days import Calendar
from carecast.forecasting.engine import forecast_series
from carecast.forecasting.request import ForecastRequest
from tests.forecasting.made_up import MONDAY, clinic_rates, counts, rates, table


def run(series, horizon=24, model="auto", **options):
    return forecast_series(series, model_named(model), ForecastRequest(horizon, **options))


def ahead(values, horizon=24, per_day=24, model="auto", **options):
    return run(table(values, per_day), horizon, model, **options).frame()


def miss(forecast, truth):
    return np.abs(forecast["mean"].to_numpy() - truth).sum() / truth.sum()


@pytest.mark.parametrize(("per_day", "days_ahead"), [(96, 14), (24, 14), (4, 14), (1, 56)])
def test_finds_the_true_rates_and_poisson_intervals_at_each_step(per_day, days_ahead):
    truth = rates(210 + days_ahead, per_day, level=480 / per_day)
    horizon = days_ahead * per_day
    forecast = ahead(counts(truth[:-horizon]), horizon, per_day)
    assert forecast["time"][0] == MONDAY + timedelta(days=210)
    assert miss(forecast, truth[-horizon:]) < 0.05
    outcomes = np.random.default_rng(1).poisson(truth[-horizon:], (200, horizon))
    inside = (outcomes >= forecast["q10"].to_numpy()) & (outcomes <= forecast["q90"].to_numpy())
    assert 0.75 < inside.mean() < 0.88  # Weeks ahead, it allows for a drift that this series lacks.


@pytest.mark.parametrize("days", [2, 7, 14, 28, 56])
@pytest.mark.parametrize("make", [rates, clinic_rates])
def test_short_histories_do_no_worse_than_the_simple_models(days, make):
    errors = dict.fromkeys(["auto", "affinity", "seasonal-naive", "weekly-mean"], 0.0)
    for seed in range(14):
        truth = make(days + 8)[seed * 12 :][: (days + 1) * 24]
        values = counts(truth, seed)
        for model in errors:
            errors[model] += np.abs(ahead(values[:-24], model=model)["q50"].to_numpy() - values[-24:]).sum()
    assert errors["auto"] <= 1.01 * min(errors.values())


def test_a_clinic_is_empty_when_closed():
    truth = clinic_rates(49)
    forecast = ahead(counts(truth[:-168]), 168)
    assert forecast["q90"].filter(truth[-168:] == 0).max() == 0
    assert miss(forecast, truth[-168:]) < 0.1


@pytest.mark.parametrize("factor", [0.5, 1.4, 2])
@pytest.mark.parametrize("days_since", [3, 10, 40])
def test_follows_a_lasting_change_of_level(factor, days_since):
    truth = rates(207)
    truth[-(days_since + 7) * 24 - 5 :] *= factor
    forecast = ahead(counts(truth[:-168]), 168)
    assert miss(forecast, truth[-168:]) < 0.07
    width = (forecast["q90"] - forecast["q10"]).mean()
    assert width == pytest.approx(2.56 * np.sqrt(truth[-168:]).mean(), rel=0.2)


def test_a_change_that_only_fills_the_nights_leaves_the_peak_alone():
    truth = rates(157)
    truth[-21 * 24 :] = np.maximum(truth[-21 * 24 :], 30)
    assert miss(ahead(counts(truth[:-24])), truth[-24:]) < 0.07


def test_a_surge_that_has_passed_is_no_new_level():
    truth = rates(101)
    truth[-8 * 24 : -4 * 24] *= 1.8
    assert miss(ahead(counts(truth[:-24])), truth[-24:]) < 0.12


def test_a_queue_carries_on_and_its_intervals_widen():
    rng = np.random.default_rng(0)
    excess = np.zeros(120 * 24)
    for hour in range(1, len(excess)):
        excess[hour] = 0.95 * excess[hour - 1] + rng.normal(0, 2) + 4 * (hour >= len(excess) - 5)
    forecast = ahead(np.round(80 + excess))
    assert forecast["mean"].to_numpy() == pytest.approx(80 + excess[-1] * 0.95 ** np.arange(1, 25), abs=3.5)
    width = forecast["q90"] - forecast["q10"]
    assert width[23] > 2 * width[0]


@pytest.mark.parametrize("place", [-1, -30, -400])
def test_a_wild_reading_changes_little(place):
    values = counts(rates(28))
    clean = ahead(values)
    values[place] = 9999
    assert ahead(values)["q90"].to_numpy() == pytest.approx(clean["q90"].to_numpy(), rel=0.08)


@pytest.mark.parametrize("value", [0, 7, 0.5, 1e6])
@pytest.mark.parametrize(("days", "per_day"), [(2, 24), (60, 24), (60, 1), (1100, 4)])
def test_a_constant_stays_constant(value, days, per_day):
    forecast = ahead(np.full(days * per_day, value), per_day=per_day)
    assert forecast.select("mean", "q10", "q90").to_numpy() == pytest.approx(value, rel=1e-4, abs=1e-3)


@pytest.mark.parametrize("rate", [0.05, 0.3, 1.5])
def test_rare_arrivals_keep_their_mean_and_chance(rate):
    forecast = ahead(counts(np.full(200 * 24, rate)), threshold=0)
    assert forecast["mean"].mean() == pytest.approx(rate, rel=0.2)
    assert forecast["chance_above"].mean() == pytest.approx(1 - np.exp(-rate), abs=0.05)
    assert forecast["q10"].max() == 0


def test_a_peak_that_recurs_is_no_spike_and_spikes_make_no_opening_hours():
    truth = np.tile(np.where(np.arange(24) == 8, 120.0, 4), 30)
    assert miss(ahead(counts(truth)), truth[:24]) < 0.1
    spiky = np.zeros(1000)
    spiky[np.random.default_rng(0).integers(1000, size=12)] = 200
    assert ahead(spiky)["q90"].max() < 10


def test_a_trend_is_not_taken_for_a_cycle():
    truth = rates(43) + np.arange(43 * 24) / 5
    assert miss(ahead(counts(truth[:-24])), truth[-24:]) < 0.05


def test_gaps_are_not_zeros():
    truth = rates(71)
    values = counts(truth[:-24])
    values[np.random.default_rng(0).random(len(values)) < 0.4] = np.nan
    values[20::24] = values[-300:-100] = np.nan
    values[-1] = truth[-25]
    assert miss(ahead(values), truth[-24:]) < 0.1


def test_learns_public_holidays():
    days = (date(2026, 6, 24) - MONDAY.date()).days + 1
    off = holidays.country_holidays("CA", subdiv="QC")
    truth = rates(days) * np.repeat(
        [0.5 if MONDAY + timedelta(days=day) in off else 1 for day in range(days)], 24
    )
    values = counts(truth[:-24])
    assert miss(ahead(values, calendar=Calendar("CA-QC")), truth[-24:]) < 0.15
    assert miss(ahead(values), truth[-24:]) > 0.3


def test_learns_special_days_by_name():
    truth = rates(101)
    named = {30: "match", 65: "match", 100: "match", 45: "strike"}
    for day, name in named.items():
        truth[day * 24 : day * 24 + 24] *= 1.7 if name == "match" else 0.4
    special = {MONDAY + timedelta(days=day): name for day, name in named.items()}
    assert miss(ahead(counts(truth[:-24]), calendar=Calendar(None, special)), truth[-24:]) < 0.1


def test_chance_and_day_total_agree_with_poisson():
    truth = rates(301)
    result = run(table(counts(truth[:-24])), threshold=20)
    assert result.frame()["chance_above"].to_numpy() == pytest.approx(
        stats.poisson.sf(20, truth[-24:]), abs=0.1
    )
    total = result.day_totals().row(0, named=True)
    assert total["steps"] == 24
    assert total["mean"] == pytest.approx(truth[-24:].sum(), rel=0.03)
    assert total["q90"] - total["q10"] == pytest.approx(2.56 * np.sqrt(truth[-24:].sum()), rel=0.25)


def test_the_horizon_does_not_move_the_forecast():
    values = counts(rates(40))
    assert ahead(values, 100)["mean"][:6].to_numpy() == pytest.approx(
        ahead(values, 6)["mean"].to_numpy(), rel=0.02
    )


@given(
    per_day=st.sampled_from([1, 4, 24, 96]),
    days=st.floats(2, 30),
    level=st.sampled_from([0.01, 0.5, 8, 3000]),
    gaps=st.sampled_from([0, 0.2, 0.5]),
    spikes=st.integers(0, 5),
    horizon_days=st.integers(1, 14),
    seed=st.integers(0, 10**6),
)
def test_any_series_gets_ordered_finite_quantiles(per_day, days, level, gaps, spikes, horizon_days, seed):
    rng = np.random.default_rng(seed)
    values = counts(rates(30, per_day, level), seed)[: int(days * per_day)]
    values[rng.integers(len(values), size=spikes)] = 500
    values[1:-1][rng.random(len(values) - 2) < gaps] = np.nan
    calendar = Calendar("CA-QC", ["2024-01-03"])
    options = {"calendar": calendar, "step_us": 86_400_000_000 // per_day, "quantiles": (0.01, 0.1, 0.5, 0.9)}
    result = run(table(values, per_day), horizon_days * per_day, **options)
    assert not result.skipped
    grid = result.frame().drop_nulls().select("q1", "q10", "q50", "q90").to_numpy()
    assert len(grid) and grid.min() >= 0 and np.diff(grid).min() >= 0
    assert grid[:, 2].max() <= 2 * np.nanmax(values) + 1


def test_real_arrivals_beat_the_baseline_with_honest_intervals(data):
    series = protocols.cardiff_series(data)
    protocol = protocols.Protocol("cardiff", [series], protocols.last_origins(series, 28, 157))
    found = {}
    for model in ("auto", "weekly-mean"):
        frames = [
            run(series.frame(0, o), 24, model, quantiles=protocol.levels).frame() for o in protocol.origins
        ]
        found[model] = protocol.score(
            np.array([[frame.select(pl.col("^q.*$")).to_numpy() for frame in frames]])
        )
    assert found["auto"]["pinball"] < found["weekly-mean"]["pinball"]
    assert 0.76 < found["auto"]["coverage"] < 0.84

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import carecast
from tests.forecasting.made_up import counts, rates, table

MODELS = ["auto", "weekly-mean", "seasonal-naive", "affinity"]


def falling(days):
    """A crowd that slowly halves, so that an old reading is a wrong one."""
    return rates(days, level=200) * np.linspace(1, 0.5, days * 24)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("hours", "period", "days_read"), [([20], 24, 1), ([20], 24, 60), ([9, 10], 24, 60), ([20], 168, 30)]
)
def test_an_hour_that_is_no_longer_read_follows_its_neighbours(model, hours, period, days_read):
    values = np.round(falling(140))
    whole = carecast.forecast(table(values), model=model)["mean"].to_numpy()
    for hour in hours:
        values[days_read * 24 // period * period + period + hour : -1 : period] = np.nan
    assert carecast.forecast(table(values), model=model)["mean"].to_numpy() == pytest.approx(whole, rel=0.06)


@pytest.mark.parametrize("model", MODELS)
def test_nights_that_were_lately_not_read_keep_their_shape_at_todays_level(model):
    values = np.round(falling(70))
    whole = carecast.forecast(table(values), model=model)["mean"].to_numpy()
    values.reshape(-1, 24)[30:, 1:8] = np.nan
    found = carecast.forecast(table(values), model=model)["mean"].to_numpy()
    assert np.abs(found - whole).max() < 0.05 * whole.max()


def test_the_range_of_an_unread_hour_is_as_wide_as_its_neighbours():
    values = counts(np.full(200 * 24, 50))
    values[20::24] = np.nan
    found = carecast.forecast(table(values))
    width = found["q90"] - found["q10"]
    assert width[20] == pytest.approx(width.median(), rel=0.15)


def test_quebec_has_no_spike_after_its_evening_reading_stopped(data):
    start = datetime(2025, 4, 29)
    rows = pl.read_parquet(data / "quebec" / "hourly.parquet").select("hospital_id", "time", value="present")
    rows = rows.drop_nulls().filter(pl.col("time").is_between(start - timedelta(days=53), start))
    busiest = rows.group_by("hospital_id").agg(pl.col("value").sum()).top_k(20, by="value")
    found = carecast.forecast(rows.join(busiest, "hospital_id", how="semi"), start=start)
    means = found["mean"].to_numpy().reshape(20, 24)
    assert np.abs(means[:, 20] - means[:, [19, 21]].mean(axis=1)).max() < 3

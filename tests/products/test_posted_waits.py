"""Simulated posted waits, which climb steadily and fall back at uneven times."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import carecast
from benchmarks.workspaces import new_workspace
from carecast.forecasting.posted_features import features
from carecast.forecasting.steps import HospitalReadings
from carecast.hospitals import Hospital, Hospitals
from carecast.settings import Region
from carecast.workspace.snapshots import load_snapshot

FIRST = datetime(2025, 3, 1, tzinfo=UTC)
MINUTES = np.cumsum(np.random.default_rng(0).integers(8, 20, 700))
NOW = FIRST + timedelta(minutes=int(MINUTES[-1]))


def wait(minutes, site):
    """It rises by half a minute a minute for seven hours. The last reading is two hours into a rise."""
    return 40.0 + 5 * site + (minutes - MINUTES[-1] + 120) % 420 / 2


POSTED = pl.concat(
    pl.DataFrame({"hospital_id": str(site), "time": MINUTES * 60_000_000, "wait_min": wait(MINUTES, site)})
    for site in range(3)
).with_columns(time=FIRST + pl.col("time").cast(pl.Duration("us")))


@pytest.fixture(scope="module")
def city(tmp_path_factory):
    hospitals = Hospitals(
        Hospital(id=str(site), name=f"H{site}", lat=51.5, lon=site / 10) for site in range(3)
    )
    city = new_workspace(tmp_path_factory.mktemp("posted") / "city", hospitals, [Region(timezone="UTC")])
    city.ingest("series", POSTED, metric="wait_min")
    city.update(now=NOW)
    return city


def on_arrival(city, now, lead_min):
    waits, now_s = load_snapshot(city.store, now).waits(None), now.timestamp()
    return waits.expected(np.arange(3), np.full(3, now_s + 60 * lead_min), now_s)


@pytest.mark.parametrize("lead_min", [30, 60])
def test_the_ranking_gets_the_wait_on_arrival(city, lead_min):
    expected, low, high = on_arrival(city, NOW, lead_min).T
    assert expected == pytest.approx(wait(MINUTES[-1] + lead_min, np.arange(3)), abs=5)
    assert (low <= expected).all()
    assert (expected <= high).all()


def test_a_table_is_forecast_by_the_same_model():
    found = carecast.forecast(POSTED, 4, step="15min").filter(hospital_id="0")
    minutes = (found["time"] - FIRST).dt.total_minutes().to_numpy() + 8
    assert found["q50"].to_numpy() == pytest.approx(wait(minutes, 0), abs=5)


def test_recommending_fits_nothing(city):
    code = (
        f"import sys, carecast; carecast.Workspace({str(city.folder)!r}).recommend(51.5, 0, now={NOW.isoformat()!r}); "
        "print({'lightgbm', 'scipy', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_bounds_and_withdrawn_waits_stay_what_they_are(city):
    later = NOW + timedelta(minutes=10)
    rows = {"hospital_id": ["0", "1", "2"], "time": later, "wait_min": ["2+ hr", "Not available", "115 min"]}
    city.ingest("series", pl.DataFrame(rows), metric="wait_min")
    bounded, withdrawn, exact = on_arrival(city, later, 30)
    assert bounded[0] == on_arrival(city, later, 60)[0, 0] >= 120
    assert np.isnan([*bounded[1:], *withdrawn]).all()
    assert exact[0] == pytest.approx(130, abs=6)


def test_features_use_no_later_reading():
    readings = HospitalReadings(MINUTES * 60_000_000, MINUTES * 60_000_000, wait(MINUTES, 0))
    for at in (np.array([30]), np.array([400])):
        alone = features(readings.part(slice(at[0] + 1)), at, np.array([45.0]))
        assert features(readings, at, np.array([45.0])) == pytest.approx(alone)

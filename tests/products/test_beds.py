from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import carecast
from benchmarks.bed_logs import department_log
from benchmarks.wait_logs import FIRST_DAY
from benchmarks.workspaces import everything, new_workspace
from carecast.beds.model import FittedBeds
from carecast.hospitals import Hospital, Hospitals
from carecast.products import beds, scores
from carecast.products.declaration import Updated
from carecast.settings import Region
from carecast.times import moment

ZONE = "America/Toronto"
NOW = FIRST_DAY + timedelta(days=16, hours=6)
LOG = department_log(24, seed=4, a_day=60)


@pytest.fixture
def city(tmp_path):
    hospitals = Hospitals([Hospital(id=name, name=name, lat=45, lon=lon) for lon, name in enumerate("AB")])
    city = new_workspace(tmp_path / "city", hospitals, [Region(timezone=ZONE)])
    city.ingest("visits", LOG, features=["age"], warn=False)
    return city


def update(city, now):
    done = Updated()
    for product in (beds, scores):
        product.PRODUCT.update(city.store, moment(now, city.zone), done)
    assert not done.failures
    return done


@pytest.mark.filterwarnings("ignore:Columns not used")
def test_a_workspace_answers_as_the_python_call_does_and_only_an_update_fits(city, monkeypatch):
    assert city.beds(now=NOW).is_empty()
    assert update(city, NOW).made == {"beds": 1}
    before = everything(city)
    assert not update(city, NOW).notes and everything(city)["beds"].equals(before["beds"])
    alone = carecast.BedModel(["age"]).fit(LOG, until=NOW, timezone=ZONE)
    stored = city.export("beds").drop("issued_at")
    np.testing.assert_allclose(stored["mean"], alone.predict(LOG, NOW)["mean"], rtol=0.05)

    monkeypatch.delattr(FittedBeds, "fit")
    assert city.beds("A", now=NOW).select(stored.columns).equals(stored)
    later = NOW + timedelta(minutes=100)
    live = city.beds("A", now=later, by="12:00", free_beds=5).row(0, named=True)
    assert (live["time"].hour, live["hours"]) == (12, pytest.approx(13 / 3))
    assert live["boarding"] == LOG.filter(pl.col("decided_at") <= later, pl.col("ended_at") > later).height
    assert city.beds("B", now=NOW).is_empty()
    assert city.beds(now=NOW - timedelta(days=1)).is_empty()  # The model knows what came after.
    assert "silent" in city.beds(now=NOW + timedelta(days=9))["withheld"][0]


def test_it_retrains_when_due_and_after_an_undo(city):
    def trains(days):
        return any("Trained" in note for note in update(city, NOW + timedelta(days=days)).notes)

    assert [trains(days) for days in (0, 2, 5)] == [True, False, True]
    city.ingest("visits", LOG, features=["age", "complaint"], warn=False)
    assert trains(5)
    city.undo()
    assert city.beds(now=NOW + timedelta(days=5)).is_empty()
    assert trains(5)


def test_beds_join_the_record_of_accuracy(city):
    for hours in (0, 5, 14):
        update(city, NOW + timedelta(hours=hours))

    def decided(start):
        return LOG.filter(pl.col("decided_at").is_between(start, start + timedelta(hours=4), "right")).height

    starts, issued = [NOW, NOW + timedelta(hours=5)], city.export("beds").filter(hours=4)[:2]
    actual = np.array([decided(start) for start in starts])
    usual = [np.mean([decided(start - timedelta(weeks=back)) for back in (1, 2)]) for start in starts]
    latest = [decided(start - timedelta(hours=4)) for start in starts]
    found = city.export("scores").filter(subject="beds", lead_min=240)
    expected = [np.abs(guess - actual).mean() for guess in (issued["q50"].to_numpy(), usual, latest)]
    assert found.select("cases", "error", "usual_error", "latest_error").rows() == [
        pytest.approx((2, *expected))
    ]

from datetime import datetime
from itertools import combinations
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from carecast.simulate.city import Scenario, simulate_city
from tests.logs import HOSPITALS

END = datetime(2025, 3, 10, 14, 30, tzinfo=ZoneInfo("America/Toronto"))


@pytest.fixture(scope="module")
def city():
    return simulate_city(HOSPITALS, END, Scenario(days=3))


@pytest.mark.parametrize("bed_delay_h", [0, 4])
def test_the_truth_matches_the_visit_log(bed_delay_h):
    city = simulate_city(HOSPITALS, END, Scenario(days=3, bed_delay_h=bed_delay_h))
    gone = pl.coalesce("ended_at", "left_at")
    present = (pl.col("arrived_at") <= pl.col("time")) & (gone > pl.col("time")).fill_null(True)
    counted = (
        city.truth.join(city.visits, on="hospital_id")
        .group_by("hospital_id", "time", "people")
        .agg(n=present.sum())
    )
    assert counted.height == city.truth.height
    assert (counted["n"] == counted["people"]).all()
    assert city.truth["outpatients"].sum() == pytest.approx(0.7 * city.truth["people"].sum(), rel=0.1)


def test_nothing_is_known_after_the_end(city):
    assert city.visits.select(pl.max_horizontal(pl.col(pl.Datetime)).max()).item() <= END
    assert city.pings["timestamp"].max() <= END
    assert city.visits["ended_at"].null_count() > city.visits["left_at"].count()


def test_a_visit_s_events_come_in_order_and_agree_with_its_outcome(city):
    visits = city.visits.with_columns(gone_at=pl.coalesce("ended_at", "left_at"))
    for earlier, later in combinations(
        ["arrived_at", "triaged_at", "started_at", "decided_at", "gone_at"], 2
    ):
        assert (visits[earlier] <= visits[later]).all()
    assert (visits["outcome"].eq_missing("admitted") == visits["decided_at"].is_not_null()).all()
    assert (visits["outcome"].eq_missing("left") == visits["left_at"].is_not_null()).all()
    assert (visits["priority"].is_null() == visits["triaged_at"].is_null()).all()
    assert visits.filter(pl.col("decided_at").is_null(), pl.col("gone_at").is_null())["outcome"].count() == 0
    admitted = dict(visits.group_by("priority").agg((pl.col("outcome") == "admitted").mean()).rows())
    assert admitted[1] > 2 * admitted[2] > 0.05


def test_each_kind_of_person_is_where_they_should_be(city):
    inside = HOSPITALS.locate(city.pings["lat"], city.pings["lon"]) >= 0
    share = dict(
        city.pings.with_columns(inside=inside)
        .join(city.devices, on="uid")
        .group_by("kind")
        .agg(pl.mean("inside"))
        .rows()
    )
    assert min(share["outpatient"], share["staff"], share["inpatient"]) > 0.7
    assert 0 < share["neighbour"] < 0.3 and 0 < share["passer-by"] < 0.5


def test_a_seed_gives_one_city(city):
    assert simulate_city(HOSPITALS, END, Scenario(days=3)).pings.equals(city.pings)
    assert not simulate_city(HOSPITALS, END, Scenario(days=3, seed=1)).pings.equals(city.pings)

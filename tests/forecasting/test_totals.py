"""Parts and totals, on simulated sites whose days move together."""

import numpy as np
import polars as pl
import pytest

import carecast
from carecast.errors import CarecastWarning, InputError
from tests.forecasting.made_up import counts, rates, table

SHARED = np.exp(np.random.default_rng(5).normal(0, 0.1, 200))
SIZES = {("north", "1"): 1.5, ("north", "3"): 200, ("south", "1"): 30, ("south", "3"): 150}
PARTS = pl.concat(
    table(counts(rates(200, 1, size) * SHARED, seed), 1, name=site).with_columns(priority=pl.lit(priority))
    for seed, ((site, priority), size) in enumerate(SIZES.items())
)


def means(found, site, priority):
    return found.filter(hospital_id=site, priority=priority)["mean"].to_numpy()


@pytest.mark.parametrize("options", [{}, {"step": "1w", "metric": "arrivals"}])
def test_parts_add_up_to_the_forecast_of_the_whole_with_its_range(options):
    found = carecast.forecast(PARTS, 8, by=["priority"], **options)
    for label in ("north", "south", "total"):
        parts = means(found, label, "1") + means(found, label, "3")
        assert parts == pytest.approx(means(found, label, "total"), abs=0.01)
    assert means(found, "north", "1") + means(found, "south", "1") == pytest.approx(
        means(found, "total", "1"), abs=0.01
    )
    whole = carecast.forecast(PARTS.group_by("time").agg(pl.col("value").sum()), 8, **options)
    total = found.filter(hospital_id="total", priority="total")
    for column in ("mean", "q10", "q90"):
        assert total[column].to_numpy() == pytest.approx(whole[column].to_numpy(), rel=1e-3)


def test_rows_that_a_count_by_group_omits_are_zeros():
    with pytest.warns(CarecastWarning, match="taken as zero"):
        found = carecast.forecast(PARTS.filter(pl.col("value") > 0), 7, by="priority")
    assert found.equals(carecast.forecast(PARTS, 7, by="priority"))


def test_a_list_of_arrivals_is_counted_by_priority():
    hours = table(counts(rates(21, level=4)))
    visits = hours.select(arrived_at=pl.col("time").repeat_by(pl.col("value").cast(int))).explode(
        "arrived_at"
    )
    visits = visits.drop_nulls().with_columns(triage=pl.int_range(pl.len()) % 4 // 3)
    with pytest.warns(CarecastWarning, match="one arrival"):
        found = carecast.forecast(visits, 1, by=["triage"], step="1d")
    assert found["triage"].to_list() == ["total", "0", "1"]
    assert found["mean"].to_list() == pytest.approx([96, 72, 24], rel=0.15)


def test_one_sites_uplift_reaches_the_total_and_not_its_neighbour():
    closure = pl.DataFrame(
        {"name": "Closure", "start": "2024-07-19", "end": None, "uplift": "+50%", "site": "south"}
    )
    plain, found = (carecast.forecast(PARTS, 7, by="priority", special_days=days) for days in (None, closure))
    for site, factor in (("north", 1), ("south", 1.5)):
        assert means(found, site, "total") == pytest.approx(means(plain, site, "total") * factor, rel=0.03)
    sites = means(found, "north", "total") + means(found, "south", "total")
    assert means(found, "total", "total") == pytest.approx(sites, abs=0.01)


def test_a_total_that_lacks_a_part_is_withheld_and_waits_have_none():
    dead = (pl.col("hospital_id") == "south") & (pl.col("time").dt.month() > 2)
    with pytest.warns(CarecastWarning):
        found = carecast.forecast(PARTS.filter(~dead), 7, by="priority")
    assert set(found["hospital_id"]) == {"north"}
    with pytest.raises(InputError, match="do not add up"):
        carecast.forecast(PARTS, 7, by="priority", metric="wait_min")

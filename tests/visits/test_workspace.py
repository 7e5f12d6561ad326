"""The visit rules as a workspace's user meets them."""

import json
from datetime import timedelta
from itertools import count

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.wait_logs import FIRST_DAY, as_visits, walk_in_log
from carecast.times import to_ms
from carecast.visits.log import known_at
from tests.visits.test_delivery import ARRIVED, awkward_log, deliveries
from tests.visits.test_unclosed import EVERY_20TH, steady


@pytest.fixture
def city(cli, tmp_path):
    """Makes workspaces in UTC, each with hospital A next door and B a little further."""
    names = (tmp_path / str(number) for number in count())
    hospitals = tmp_path / "hospitals.csv"
    hospitals.write_text(
        "id,name,lat,lon,emergency,capacity\nA,Ash,51.5,-0.1,yes,20\nB,Birch,51.52,-0.1,yes,20\n"
    )

    class City:
        def __init__(self):
            self.folder = next(names)
            cli("init", self.folder, "--hospitals", hospitals, "--timezone", "UTC")

        def run(self, *arguments):
            return cli(*arguments, "-w", self.folder).stdout

        def ingest(self, frame, *arguments):
            frame.write_parquet(file := next(names).with_suffix(".parquet"))
            return " ".join(self.run("ingest", *(arguments or ["visits"]), file).split())

        def export(self, table):
            self.run("export", table, "-o", file := next(names).with_suffix(".parquet"))
            rows = pl.read_parquet(file).with_columns(
                pl.col(pl.Datetime("us", "UTC")).dt.replace_time_zone(None)
            )
            return rows.sort(rows.columns)

        def entry(self, now):
            answer = json.loads(
                self.run("recommend", "--from", "51.5,-0.1", "--now", now.isoformat(), "--json")
            )
            return next(each for each in answer if each["hospital_id"] == "A")

    return City


def at(hours):
    return FIRST_DAY + timedelta(hours=hours)


@pytest.mark.parametrize(("seed", "ids"), [(0, "unique"), (1, "daily"), (2, "none")])
def test_any_delivery_gives_the_same_series_and_waits(city, seed, ids):
    rng = np.random.default_rng(seed)
    visits = awkward_log(rng, 75, ids)
    now = visits["arrived_at"].max()
    visits, whole, parts = known_at(visits, to_ms(now)), city(), city()
    whole.ingest(visits)
    for export in deliveries(rng, visits):
        parts.ingest(export)
    for each in (whole, parts):
        each.run("update", "--now", now.isoformat())
    for table in ("series", "waits"):
        assert whole.export(table).height
        assert_frame_equal(parts.export(table), whole.export(table))


def test_a_stay_of_months_counts_in_each_later_week_that_is_ingested(city):
    visits = pl.concat([as_visits(arrived_at=[1.0], started_at=[9.0], ended_at=[100 * 1440.0]), steady(84)])
    space = city()
    for part in (visits.filter(at(24 * 80) > ARRIVED), visits.filter(at(24 * 80) <= ARRIVED)):
        space.ingest(part)
    assert set(space.export("series").filter(pl.col("time") > at(24), metric="present")["value"]) == {4}


def test_ingest_says_who_is_presumed_gone_and_that_numbers_recur(city):
    visits = walk_in_log(8, 0).with_columns(
        pl.when(~EVERY_20TH).then("ended_at"), visit_id=pl.int_range(pl.len()).over(ARRIVED.dt.date())
    )
    space = city()
    assert "routinely leaves visits open" in space.ingest(visits.filter(at(24 * 7) > ARRIVED))
    assert "the id of an earlier one" in space.ingest(visits.filter(at(24 * 7) <= ARRIVED))
    arrivals = space.export("series").filter(metric="arrivals")
    span = arrivals["time"].min(), arrivals["time"].max() + timedelta(hours=1)
    assert arrivals["value"].sum() == visits.filter(ARRIVED.is_between(*span)).height > 0.98 * visits.height


@pytest.mark.parametrize("updated_at", [None, 4.1, 6.5])
def test_a_fresh_count_takes_over_from_a_stopped_log(city, updated_at):
    space, day = city(), 24 * 4
    space.ingest(known_at(walk_in_log(5, 0, servers=4), to_ms(at(day + 4))))
    if updated_at:
        space.run("update", "--now", at(day + updated_at).isoformat())
    assert space.entry(at(day + 6.6))["wait_min"] is not None
    assert space.entry(at(day + 7.2))["wait_min"] is None
    assert (space.entry(at(day + 12))["wait_min"], space.entry(at(day + 12))["crowding"]) == (None, None)
    counts = pl.DataFrame({"hospital_id": "A", "time": [at(day + hour) for hour in range(5, 13)]})
    space.ingest(counts.with_columns(value=pl.int_range(8) * 2 + 6), "series", "--metric", "present")
    entry = space.entry(at(day + 12))
    assert (entry["wait_min"], entry["crowding"]) == (None, pytest.approx(1, abs=0.1))

"""The visit rules as a workspace's user meets them."""

from datetime import UTC, timedelta
from itertools import count

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.wait_logs import FIRST_DAY, as_visits, walk_in_log
from benchmarks.workspaces import new_workspace, refresh_waits
from carecast.hospitals import Hospital, Hospitals
from carecast.settings import Region
from carecast.times import to_ms
from carecast.visits.log import known_at
from tests.visits.test_delivery import ARRIVED, awkward_log, deliveries
from tests.visits.test_unclosed import EVERY_20TH, steady


@pytest.fixture
def city(tmp_path):
    """Makes workspaces in UTC, each with hospital A next door and B a little further."""
    names = (tmp_path / str(number) for number in count())
    hospitals = Hospitals(
        Hospital(id=name, name=name, lat=lat, lon=-0.1, emergency=True, capacity=20)
        for name, lat in (("A", 51.5), ("B", 51.52))
    )

    class City:
        def __init__(self):
            self.workspace = new_workspace(next(names), hospitals, [Region(timezone="UTC")])

        def ingest(self, frame, kind="visits", **options):
            return " ".join(self.workspace.ingest(kind, frame, warn=False, **options)[0].report.notes)

        def export(self, table):
            rows = self.workspace.export(table).drop("visit_id", strict=False)
            return rows.with_columns(pl.col(pl.Datetime("us", "UTC")).dt.replace_time_zone(None)).sort(
                rows.columns
            )

        def issue_waits(self, now):
            refresh_waits(self.workspace, now.replace(tzinfo=UTC))

        def entry(self, now):
            return self.workspace.recommend(51.5, -0.1, now=now).filter(hospital_id="A").row(0, named=True)

    return City


def at(hours):
    return FIRST_DAY + timedelta(hours=hours)


@pytest.mark.parametrize(("seed", "ids"), [(0, "unique"), (1, "daily"), (2, "none")])
def test_any_delivery_gives_the_same_visits_series_and_waits(city, seed, ids):
    rng = np.random.default_rng(seed)
    visits = awkward_log(rng, 75, ids)
    now = visits["arrived_at"].max()
    visits, whole, parts = known_at(visits, to_ms(now)), city(), city()
    whole.ingest(visits)
    for export in deliveries(rng, visits):
        parts.ingest(export)
    for each in (whole, parts):
        each.issue_waits(now)
    for table in ("visits", "readings", "waits"):
        assert whole.export(table).height
        assert_frame_equal(parts.export(table), whole.export(table))


def test_a_stay_of_months_counts_in_each_later_week_that_is_ingested(city):
    visits = pl.concat([as_visits(arrived_at=[1.0], started_at=[9.0], ended_at=[100 * 1440.0]), steady(84)])
    space = city()
    for part in (visits.filter(at(24 * 80) > ARRIVED), visits.filter(at(24 * 80) <= ARRIVED)):
        space.ingest(part)
    assert set(space.export("readings").filter(pl.col("time") > at(24), metric="present")["value"]) == {4}


def test_ingest_says_who_is_presumed_gone_and_that_numbers_recur(city):
    visits = walk_in_log(8, 0).with_columns(
        pl.when(~EVERY_20TH).then("ended_at"), visit_id=pl.int_range(pl.len()).over(ARRIVED.dt.date())
    )
    space = city()
    assert "routinely leaves visits open" in space.ingest(visits.filter(at(24 * 7) > ARRIVED))
    assert "the id of an earlier one" in space.ingest(visits.filter(at(24 * 7) <= ARRIVED))
    arrivals = space.export("readings").filter(metric="arrivals")
    span = arrivals["time"].min(), arrivals["time"].max() + timedelta(hours=1)
    assert arrivals["value"].sum() == visits.filter(ARRIVED.is_between(*span)).height > 0.98 * visits.height


@pytest.mark.parametrize("updated_at", [None, 6.5])
def test_a_fresh_count_takes_over_from_a_stopped_log(city, updated_at):
    space, day = city(), 24 * 4
    space.ingest(known_at(walk_in_log(5, 0, servers=4), to_ms(at(day + 4))))
    if updated_at:
        space.issue_waits(at(day + updated_at))
    assert space.entry(at(day + 6.6))["wait_min"] is not None
    assert space.entry(at(day + 7.2))["wait_min"] is None
    assert (space.entry(at(day + 12))["wait_min"], space.entry(at(day + 12))["crowding"]) == (None, None)
    counts = pl.DataFrame({"hospital_id": "A", "time": [at(day + hour) for hour in range(5, 13)]})
    space.ingest(counts.with_columns(value=pl.int_range(8) * 2 + 6), "series", metric="present")
    entry = space.entry(at(day + 12))
    assert (entry["wait_min"], entry["crowding"]) == (None, pytest.approx(1, abs=0.1))

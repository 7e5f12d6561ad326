from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from carecast.series.disclosure import Disclosure, hidden, shown
from carecast.series.tables import COUNTS
from carecast.workspace.snapshots import load_snapshot
from tests.web.sites import HERE, HOURS, NOON, add, client, workspace

PUBLIC = ("/", "/hospitals", "/hospitals/a", "/hospitals/way%2F7", "/map/hospitals", "/health", "/docs")
LISTS = ("hospitals", "hospitals/a", "hospitals/way/7", "crowding", "forecasts", "waits")


def count(site, id_="a"):
    return site.get("/api/v1/crowding", params={"hospital_id": id_}).json()["hospitals"][0]["count"]


def public(made):
    """Every public answer but /metrics, which has timings."""
    site, trip = client(made), {"at": "{lat},{lon}".format(**HERE)}
    answers = [site.get(path) for path in (*PUBLIC, *(f"/api/v1/{name}" for name in LISTS))]
    answers += [site.post(path, data=trip) for path in ("/results", "/hospitals/a", "/hospitals/way%2F7")]
    answers.append(site.post("/api/v1/recommendations", json=HERE))
    answers.append(site.post("/api/v1/routes", json=HERE | {"hospital_id": "a"}))
    assert {answer.status_code for answer in answers} == {200}
    return [answer.text for answer in answers]


def daily(seed, hours=HOURS):
    """About 40 by day and 4 at night. Only the small counts depend on `seed`."""
    day = np.random.default_rng(0).poisson(np.where(np.arange(hours)[::-1] % 24 < 9, 4, 40))
    return np.where((day >= 1) & (day <= 10), np.random.default_rng(seed).integers(1, 11, hours), day)


def small_and_mixed(made, seed):
    add(made, "a", np.append(np.random.default_rng(seed).integers(1, 11, HOURS - 1), seed))
    add(made, "way/7", daily(seed))


def stuck_on_different_counts(made, seed):
    add(made, "a", np.append(daily(seed), np.full(40, seed)))


def small_ten_weeks_ago(made, seed):
    counts = np.random.default_rng(0).poisson(40, 24 * 77)
    counts[: 24 * 7] = np.random.default_rng(seed).integers(1, 11, 24 * 7)
    add(made, "a", counts)


def phones(made, seed):
    """The count of patients has stopped, so the phones stand in, scaled to the capacity."""
    add(made, "a", 3 * daily(1).clip(4), NOON - timedelta(hours=9))
    times = pl.datetime_range(NOON - timedelta(hours=HOURS - 1), NOON, "1h", eager=True)
    counts = pl.Series(daily(seed))
    rows = pl.DataFrame(
        {"hospital_id": "a", "time": times, "outpatients": counts, "outpatients_live": counts}
    )
    rows = rows.with_columns(**{f"over_{hours}h": counts // hours for hours in (2, 4, 6)})
    with made.store.write() as session:
        session.table(COUNTS).insert(rows)


@pytest.mark.parametrize("fill", [small_and_mixed, stuck_on_different_counts, small_ten_weeks_ago, phones])
def test_workspaces_that_differ_only_in_small_counts_look_the_same(tmp_path, fill):
    found, exact = [], []
    for seed in (1, 10):
        fill(made := workspace(tmp_path / str(seed)), seed)
        made.update(NOON - timedelta(hours=3))
        found.append(public(made))
        made.update(NOON)
        found[-1] += public(made)
        true = load_snapshot(made.store, NOON)
        exact.append((true.outlook(0).rows(), true.crowding.counts.latest[0]))
    assert found[0] == found[1]
    assert exact[0] != exact[1]


def test_a_feed_stuck_on_a_small_count_is_frozen(tmp_path):
    usual = np.random.default_rng(0).poisson(40, HOURS)
    site = client(workspace(tmp_path, a=np.append(usual, [3] * 24), b=np.append(usual // 10 + 1, [3] * 24)))
    assert [each["freshness"] for each in site.get("/api/v1/crowding").json()["hospitals"]] == [
        "frozen",
        "frozen",
    ]


def test_a_small_hospital_keeps_a_forecast_and_a_band(tmp_path):
    small_and_mixed(made := workspace(tmp_path), 1)
    made.update(NOON)
    site = client(made)
    small, mixed = site.get("/api/v1/forecasts").json()["hospitals"]
    assert {hour["mean"] for hour in small["hours"]} == {"few"}
    assert any(isinstance(hour["q10"], int) and hour["q10"] < hour["q90"] for hour in mixed["hours"])


@pytest.mark.parametrize(
    ("settings", "value", "reads", "crowding"),
    [
        ({}, 0, 0, 0),
        ({}, 1, "few", 0.25),
        ({}, 10, "few", 0.25),
        ({}, 11, 11, 0.55),
        ({"few_up_to": 4}, 4, "few", 0.1),
        ({"few_up_to": 4}, 5, 5, 0.25),
        ({"few_up_to": 0}, 1, 1, 0.05),
        ({"already_published": ("present",)}, 3, 3, 0.15),
        ({"already_published": ("waiting",)}, 3, "few", 0.25),
    ],
)
def test_the_threshold_and_exemptions(tmp_path, settings, value, reads, crowding):
    site = client(workspace(tmp_path, Disclosure(**settings), a=[value]))
    assert (count(site), count(site, "way/7")) == (reads, None)
    ranked = site.post("/api/v1/recommendations", json=HERE).json()["hospitals"]
    assert {entry["hospital_id"]: entry["crowding"] for entry in ranked} == {"a": crowding, "way/7": None}


def visits(made, stays_h):
    """One arrival an hour at `a`, the last of them half an hour before NOON."""
    arrived = [NOON - timedelta(hours=n + 0.5) for n in range(len(stays_h))]
    ended = [time + timedelta(hours=stay) for time, stay in zip(arrived, stays_h, strict=True)]
    log = pl.DataFrame({"hospital_id": "a", "arrived_at": arrived, "started_at": arrived, "ended_at": ended})
    made.ingest("visits", log, warn=False)


def test_an_exemption_does_not_reach_counts_from_the_visit_log(tmp_path):
    made = workspace(tmp_path, Disclosure(already_published=("present",)), b=[3])
    visits(made, [3] * 200)
    site = client(made)
    assert (count(site), count(site, "way/7")) == ("few", 3)


def test_long_stays_are_shares_of_visits_and_hide_a_few_long_ones(tmp_path):
    made = workspace(tmp_path)
    # The 37 latest are of today and yesterday, and 100 are left.
    visits(made, [1] * 37 + [1] * 60 + [3] * 20 + [5] * 18 + [7] * 2)
    found = client(made).get("/api/v1/hospitals/a").json()["long_stays"]
    assert found == {"of": "visits", "over_2h": 0.4, "over_4h": 0.2, "over_6h": 0.05}


@given(st.floats(0, 60), st.floats(0, 60), st.integers(0, 30))
def test_hiding_keeps_order_and_the_word(one, other, few_up_to):
    low, high = hidden(np.sort([one, other]), few_up_to)
    assert low <= high
    assert shown(low, few_up_to) == shown(min(one, other), few_up_to)

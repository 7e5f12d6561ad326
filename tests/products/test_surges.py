from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from scipy import stats

from carecast.errors import InputError
from carecast.products.surges import Surges, watch
from carecast.series.belief import hourly_readings
from tests.forecasting.made_up import counts, rates
from tests.products.watched import HOUR, store, workspace_of

MARK = datetime(2024, 2, 26, 10, tzinfo=ZoneInfo("Asia/Kolkata"))
NOW = MARK + timedelta(minutes=20)
RATES = rates(60)[: 56 * 24 + 11 + 24]
"""From a Monday's start to a day past `MARK`."""
VALUES = counts(RATES[:-24])


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    settings = Surges(thresholds={"present": {"set": 26, "pinned": 99, "over": 3.5}})
    ids = ["usual", "set", "over", "tiny", "new", "stale", "frozen", "none", "retired", "switched", "pinned"]
    workspace = workspace_of(
        tmp_path_factory.mktemp("surges"),
        ids,
        settings,
        timezone="Asia/Kolkata",
        usual={"capacity": 4},
        retired={"retired": True},
    )
    for id_ in ("usual", "set", "over", "retired"):
        store(workspace, id_, VALUES, MARK)
    store(workspace, "tiny", counts(RATES[:-24] / 40), MARK)
    store(workspace, "new", VALUES[-40:], MARK)
    store(workspace, "frozen", [*VALUES[:-30], *[70] * 30], MARK)
    for id_ in ("stale", "switched", "pinned"):
        store(workspace, id_, VALUES[:-5], MARK - 5 * HOUR)
    for id_ in ("switched", "pinned"):
        store(workspace, id_, VALUES, MARK, "waiting")
    workspace.update(NOW)
    with workspace.store.read() as session:
        return watch(session, NOW)


def row(seen, id_):
    return seen.hospitals.filter(hospital_id=id_).row(0, named=True)


def test_a_default_threshold_comes_from_history_before_today_and_not_from_capacity(seen):
    assert row(seen, "usual")["threshold"] == np.quantile(VALUES[:-10], 0.98, method="higher")
    assert (row(seen, "usual")["threshold_is_set"], row(seen, "set")["threshold_is_set"]) == (False, True)
    assert row(seen, "tiny")["threshold"] == 5
    assert (row(seen, "new")["threshold"], row(seen, "new")["alert"]) == (None, "unknown")


def test_each_hour_has_the_true_chance_and_a_warning_has_the_highest(seen):
    hours = seen.hours.filter(hospital_id="set")
    assert hours["time"].to_list() == [MARK + lead * HOUR for lead in range(1, 25)]
    assert hours["chance"].to_numpy() == pytest.approx(stats.poisson.sf(26, RATES[-24:]), abs=0.15)
    peak = hours.head(6).sort("chance").row(-1, named=True)
    assert [row(seen, "set")[name] for name in ("chance", "chance_at")] == [peak["chance"], peak["time"]]
    alerts = [row(seen, id_)["alert"] for id_ in ("over", "set", "usual", "tiny")]
    assert alerts == ["over", "at_risk", "possible", "calm"]


@pytest.mark.parametrize("state", ["stale", "frozen", "none"])
def test_a_silent_hospital_is_unknown_and_never_calm(seen, state):
    own = row(seen, state)
    assert (own["freshness"], own["value"], own["chance"], own["alert"]) == (state, None, None, "unknown")
    assert state not in seen.hours["hospital_id"]


def test_a_set_threshold_is_never_held_against_another_metric(seen):
    assert [row(seen, "switched")[name] for name in ("metric", "freshness")] == ["waiting", "fresh"]
    assert [row(seen, "pinned")[name] for name in ("metric", "freshness")] == ["present", "stale"]


def test_a_retired_hospital_is_not_watched(seen):
    assert "retired" not in seen.hospitals["hospital_id"]


def test_an_hour_has_its_last_count_and_all_its_arrivals(tmp_path):
    workspace = workspace_of(tmp_path, ["a"], timezone="Asia/Kolkata")
    for metric in ("present", "arrivals"):
        store(workspace, "a", range(49), MARK, metric, HOUR / 4)
    with workspace.store.read() as session:
        present, arrivals = (
            hourly_readings(session, m, NOW, NOW - 99 * HOUR) for m in ("present", "arrivals")
        )
    assert present.select("time", "value").rows()[-2:] == [(MARK - HOUR, 47), (MARK, 48)]
    assert arrivals.select("time", "value").row(-1) == (MARK - HOUR, 44 + 45 + 46 + 47)
    assert arrivals.select(pl.col("time").dt.minute().max()).item() == 0


@pytest.mark.parametrize("thresholds", [{"a": 80}, {"present": {"a": -1}}, {"beds": {"a": 1}}])
def test_a_malformed_threshold_is_refused(thresholds):
    with pytest.raises(InputError, match="thresholds"):
        Surges.parse({"thresholds": thresholds})

"""The public's wait is that of the less urgent, and says so."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient

from benchmarks.board_logs import department
from benchmarks.workspaces import refresh_waits
from carecast.products.waits.audience import mixture
from carecast.products.waits.expected import Waits, expected_waits
from carecast.products.waits.issued import scored_waits
from carecast.web.app import create_app
from tests.products.watched import workspace_of

ZONE = ZoneInfo("America/Toronto")
NOW = datetime(2025, 2, 28, 10, 30, tzinfo=ZONE)
HOUR = timedelta(hours=1)
IDS = ["default", "chosen", "all", "mistyped"]
# Most are urgent and seen at once, so the wait of all describes nobody.
_ONE = department(NOW.replace(day=1, hour=0, minute=0), NOW + 4 * HOUR, doctors=2).with_columns(
    priority=pl.when(pl.int_range(pl.len()) % 5 < 3).then(pl.lit("2")).otherwise(pl.lit("4")),
    service=pl.when(pl.int_range(pl.len()) % 2 == 0).then(pl.lit("east")).otherwise(pl.lit("west")),
)
WAIT_MIN = pl.when(pl.col("priority") == "4").then(140).otherwise(10) + pl.int_range(pl.len()) % 7 - 3
VISITS = pl.concat(
    _ONE.select("priority", "service", "arrived_at", hospital_id=pl.lit(id_)).with_columns(
        started_at=pl.col("arrived_at") + pl.duration(minutes=WAIT_MIN)
    )
    for id_ in IDS
)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    settings = Waits(priorities={"chosen": (2,), "all": (), "mistyped": ("four",)}, history_weeks=1)
    made = workspace_of(tmp_path_factory.mktemp("audience"), IDS, settings, timezone=ZONE.key)
    made.ingest("visits", VISITS, warn=False)
    return made


def test_the_wait_and_its_score_are_those_of_the_chosen_priorities_with_or_without_a_model(workspace):
    for trained in (False, True):
        with workspace.store.read() as session:
            waits = expected_waits(session, NOW).filter(pl.col("time") == NOW)
        assert ("recent" not in waits["model"]) == trained
        for id_, priorities, wait_min in [("default", "4", 140), ("chosen", "2", 10), ("mistyped", "4", 140)]:
            own = waits.filter(hospital_id=id_)
            assert set(own["priorities"]) == {priorities} and (own["wait_min"] - wait_min).abs().max() < 12
        assert waits.filter(hospital_id="all")["priorities"].count() == 0
        notes = refresh_waits(workspace, NOW).notes
    assert "for mistyped, but" in notes[-1]
    with workspace.store.read() as session:
        pairs = scored_waits(session, NOW - HOUR, NOW + 9 * HOUR).filter(hospital_id="default")
    assert pairs.height and pairs["actual_min"].min() > 130 and pairs["rolling_mean_min"].min() > 130


def test_the_page_and_the_api_say_whose_wait_it_is(workspace):
    client = TestClient(create_app(workspace, NOW))
    for language, words in {"en": "triage priority 4.", "fr": "de triage 4.", "zh": "级别为 4 的"}.items():
        assert words in client.get(f"/hospitals/default?lang={language}").text
    page = client.get("/hospitals/all?lang=en").text
    assert "triage" not in page and "Usual wait" not in page
    assert [each["priorities"] for each in client.get("/api/v1/waits").json()["hospitals"]] == [
        "4",
        "2",
        None,
        "4",
    ]
    assert (
        "triage priority 4."
        in workspace.recommend(45, -73, now=NOW).filter(hospital_id="default")["reason"][0]
    )


def test_a_log_that_has_stopped_gives_the_usual_wait_named_as_such(workspace):
    monday = NOW + 72 * HOUR
    client = TestClient(create_app(workspace, monday))
    page = client.get("/hospitals/default").text
    assert "Usual wait at this hour: about 2 h 20 min" in page and "is not today" in page
    assert client.get("/api/v1/waits").json()["hospitals"][0]["wait_min"] is None
    at_night = TestClient(create_app(workspace, monday.replace(hour=3))).get("/hospitals/default").text
    assert "Usual wait" not in at_night, "too few came at that hour"


def test_a_mixture_has_the_points_of_its_patients_together():
    rng = np.random.default_rng(0)
    parts = [rng.logistic(60, 8, 30_000), rng.logistic(150, 20, 10_000), rng.logistic(40, 5, 10_000)]
    points = np.array([np.quantile(part, [0.5, 0.1, 0.9]) for part in parts]).T
    mixed = mixture(points, np.array([3.0, 1, 1]), np.array([0, 0, 1]))
    assert mixed[:, 0] == pytest.approx(np.quantile(np.concatenate(parts[:2]), [0.5, 0.1, 0.9]), rel=0.02)
    assert mixed[:, 1] == pytest.approx(points[:, 2], abs=0.01)

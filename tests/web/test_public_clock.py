from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient

from carecast.inputs.visits.derived import note_connection
from carecast.series.tables import COUNTS
from carecast.web.app import create_app
from carecast.web.live import Live
from tests.web.sites import HERE, NOON, add, client, workspace

MINUTE = timedelta(minutes=1)
PATHS = ("/hospitals", "/hospitals/a", "/map/hospitals", "/health", "/api/v1/hospitals/a")
LISTS = ("crowding", "forecasts", "waits")


def log(an_hour, days, seed=None, until=NOON):
    """With a `seed`, each event of the last 12 hours moves within its quarter hour."""
    rng = np.random.default_rng(0)
    came = np.sort(rng.uniform(-days * 1440, 30, int(an_hour * days * 24)))
    minutes = came[:, None] + np.cumsum(rng.gamma(3, [1e-9, 12, 20], (len(came), 3)), axis=1)
    if seed is not None:
        moved = minutes // 15 * 15 + np.random.default_rng(seed).uniform(0.1, 14.9, minutes.shape)
        minutes = np.sort(np.where(minutes > -720, moved, minutes), axis=1)
    times = {
        name: pl.Series(
            [time if (time := NOON + each * MINUTE) <= until else None for each in column.tolist()]
        )
        for name, column in zip(("arrived_at", "started_at", "ended_at"), minutes.T, strict=True)
    }
    return pl.DataFrame({"hospital_id": "a", "visit_id": map(str, range(len(came))), **times}).drop_nulls(
        "arrived_at"
    )


def outside(site):
    answers = [site.get(path) for path in (*PATHS, *(f"/api/v1/{name}" for name in LISTS))]
    answers.append(site.post("/results", data={"at": "{lat},{lon}".format(**HERE)}))
    answers.append(site.post("/api/v1/recommendations", json=HERE))
    assert {answer.status_code for answer in answers} == {200}
    gauges = [line for line in site.get("/metrics").text.splitlines() if "_age_" in line or "/visits" in line]
    return [(answer.text, dict(answer.headers)) for answer in answers], gauges


def conditions(site, row=0):
    return site.get("/api/v1/crowding").json()["hospitals"][row]


@pytest.mark.parametrize(("an_hour", "days"), [(1.2, 4), (6, 10)], ids=["latest waits", "trained model"])
def test_logs_that_differ_only_within_a_step_look_the_same(tmp_path, an_hour, days):
    now, seen, exact = NOON + 29 * MINUTE, [], []
    for seed, until in ((1, NOON + 15 * MINUTE), (2, now)):
        made = workspace(tmp_path / str(seed))
        made.ingest("visits", log(an_hour, days, seed, until), now=now, warn=False)
        assert not made.update(now).failures
        seen.append(outside(site := client(made, now)))
        exact.append(made.conditions("a", now))
    assert seen[0] == seen[1] and exact[0].as_of != exact[1].as_of
    shown = conditions(site)
    assert (
        shown["wait_min"] > 0
        and shown["count"]
        and shown["as_of"][14:19] in ("00:00", "15:00", "30:00", "45:00")
    )


def test_late_rows_and_updates_wait_for_the_mark_and_published_counts_do_not(tmp_path, monkeypatch):
    def at(minutes):
        monkeypatch.setattr(Live, "_clock", lambda _: (NOON + minutes * MINUTE).astimezone(made.zone))
        return NOON + minutes * MINUTE

    made = workspace(tmp_path)
    made.ingest("visits", log(1.2, 4, until=NOON - 100 * MINUTE), now=at(1), warn=False)
    site = TestClient(app := create_app(made))
    first = conditions(site)
    now = at(9)
    before = outside(site)
    key = {"Authorization": f"Bearer {made.keys.add('ward', 'view')}"}
    assert site.post("/api/v1/visits", content=b"", headers=key).status_code == 403
    made.ingest("visits", log(1.2, 4, until=now), now=now, warn=False)
    with made.store.write() as session:
        phones = {"hospital_id": "way/7", "time": NOON, "outpatients": 40.0, "outpatients_live": 40.0}
        session.table(COUNTS).insert(pl.DataFrame(phones))
    made.update(now)
    app.state.live.refresh()
    assert outside(site) == before and conditions(site) == first and first["wait_min"]

    add(made, "way/7", [30], NOON + 8 * MINUTE)
    app.state.live.refresh()
    assert conditions(site, 1)["count"] == 30 and conditions(site) == first
    at(15)
    app.state.live.refresh()
    assert conditions(site)["as_of"] > first["as_of"] and "/visits" in site.get("/metrics").text


def test_a_quiet_live_feed_keeps_its_public_count_up_to_the_mark(tmp_path):
    made, now = workspace(tmp_path), NOON + 70 * MINUTE
    made.ingest("visits", log(1.2, 4, until=NOON - 100 * MINUTE), now=now, warn=False)
    with made.store.write() as session:
        note_connection(session, 1, ["a"], NOON - 600 * MINUTE, now)
    assert made.published(now).conditions(0, now).count_as_of == NOON + 60 * MINUTE

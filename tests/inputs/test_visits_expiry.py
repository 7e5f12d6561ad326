from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from carecast.inputs.ledger import INGESTS
from carecast.inputs.visits import INPUT
from carecast.inputs.visits.tables import MIGRATED_AT
from carecast.workspace import Workspace
from tests.web.sites import NOON, client, workspace

DAY = timedelta(days=1)


def visits(days_back, count=8):
    times = pl.Series([NOON - days_back * DAY - timedelta(minutes=n) for n in range(count)])
    return pl.DataFrame({"hospital_id": "a", "arrived_at": times, "started_at": times + timedelta(minutes=9)})


def left_after_expiry(made):
    INPUT.expire(made.store, datetime.now(UTC) + 900 * DAY)
    return made.export("visits").height


def stored(made, ingest, days_ago):
    with made.store.write() as session:
        table = session.table(INGESTS, id=ingest)
        table.replace(table.read().with_columns(ingested_at=datetime.now(UTC) - days_ago * DAY))


def test_no_visit_expires_within_30_days_of_being_stored_and_the_console_warns(tmp_path):
    made = workspace(tmp_path)
    made.ingest("visits", pl.concat([visits(0), visits(500, 3)]), warn=False)
    (late,) = made.ingest("visits", visits(600, 2), warn=False)
    date = f"{(datetime.now(UTC) + 30 * DAY).astimezone(made.zone):%Y-%m-%d}"
    assert f"erased from {date}" in late.report.notes[-1]
    site, key = client(made), {"Authorization": f"Bearer {made.keys.add('ops', 'view')}"}
    for page in ("/ops", "/ops/feeds"):
        assert '<p class="notice warning">5 visits from before' in site.get(page, headers=key).text
    stored(made, 1, 29.9)
    assert left_after_expiry(made) == 13
    stored(made, 1, 30.1)
    assert left_after_expiry(made) == 10 == made.status().visits
    stored(made, 2, 30.1)
    assert left_after_expiry(made) == 8 and made.status().warnings == []


def test_migrated_visits_count_as_stored_at_their_migration(tmp_path):
    made = workspace(tmp_path)
    made.ingest("visits", pl.concat([visits(0), visits(500, 3)]), warn=False)
    for days_ago, left in ((29, 11), (31, 8)):
        with made.store.write() as session:
            session.transaction.execute("UPDATE visits SET ingest = NULL")
            session.save_record(MIGRATED_AT, datetime.now(UTC) - days_ago * DAY)
        assert left_after_expiry(made) == left


def test_a_migration_starts_the_30_days(tmp_path):
    backup = Path(__file__).parents[1] / "formats/v1/backup.zip"
    with Workspace.restore(backup, tmp_path / "old").store.read() as session:
        assert datetime.now(UTC) - session.record(MIGRATED_AT, datetime) < DAY


def test_the_first_expiry_of_a_growing_log_is_announced(tmp_path):
    made = workspace(tmp_path)
    made.ingest("visits", pl.concat([visits(0), visits(390, 3)]), warn=False)
    assert "30 more days" in made.status().warnings[0]

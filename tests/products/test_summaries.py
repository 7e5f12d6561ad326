from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from benchmarks.workspaces import issue_forecasts
from carecast import Workspace
from carecast.products import summaries
from carecast.workspace.snapshots import load_snapshot

NOW, HOUR = datetime(2025, 3, 17, 9, 10, tzinfo=UTC), timedelta(hours=1)


def counts(times, seed=0):
    rng = np.random.default_rng(seed)
    return pl.concat(
        pl.DataFrame({"hospital_id": id_, "time": times, "value": rng.poisson(mean, len(times))})
        for id_, mean in (("small", 9), ("large", 60))
    )


@pytest.fixture
def workspace(tmp_path):
    """Nine weeks up to NOW, and one reading five hours later."""
    hospitals = pl.DataFrame({"id": ["small", "large"], "name": ["S", "L"], "lat": [40.0, 40.1], "lon": 20})
    made = Workspace.create(tmp_path / "w", hospitals, "America/Toronto")
    times = [NOW - back * HOUR for back in range(9 * 168, -1, -1)] + [NOW + 5 * HOUR]
    made.ingest("series", counts(times), metric="present")
    made.update(NOW)
    return made


def judged_again(workspace, now, monkeypatch):
    """Whether a snapshot had to judge the readings. Either way it equals one that may use nothing stored."""
    asked, judgment = [], summaries.judgment
    for public in (False, True):
        with monkeypatch.context() as patch:
            patch.setattr(summaries, "judgment", lambda *given: asked.append(1) or judgment(*given))
            found = load_snapshot(workspace.store, now, public=public).outlooks
            patch.setattr(summaries, "judgment", judgment)
            patch.setattr(summaries, "_stored", lambda *_: None)
            expected = load_snapshot(workspace.store, now, public=public).outlooks
        np.testing.assert_equal(
            *({name: vars(own) for name, own in each.items()} for each in (found, expected))
        )
    return bool(asked)


def test_what_is_stored_serves_only_until_a_later_reading_or_the_next_day(workspace, monkeypatch):
    for hours, again in ((0, False), (0.9, False), (4.9, False), (5, True), (-0.5, True)):
        assert judged_again(workspace, NOW + hours * HOUR, monkeypatch) == again
    workspace.update(NOW + 5 * HOUR)
    for hours, again in ((5, False), (14.5, False), (15, True), (1, True)):
        assert judged_again(workspace, NOW + hours * HOUR, monkeypatch) == again


def test_an_ingest_or_an_undo_shows_at_once_with_no_update(workspace, monkeypatch):
    later, before = NOW + HOUR, workspace.conditions("large", NOW + HOUR)
    workspace.ingest("series", counts([later]).with_columns(value=pl.Series([9, 71])), metric="present")
    assert workspace.conditions("large", later).count == 71 != before.count
    workspace.update(later)
    assert not judged_again(workspace, later, monkeypatch)
    workspace.undo()
    assert workspace.conditions("large", later).count == before.count


def test_an_ingest_of_many_hospitals_stores_a_summary_that_outlasts_new_forecasts(workspace, monkeypatch):
    monkeypatch.setattr(summaries, "_MANY_HOSPITALS", 2)
    for hours, now in ((1, NOW + HOUR), (2, None)):  # The second is an archive to the machine's clock.
        later = NOW + hours * HOUR
        workspace.ingest("series", counts([later], hours), metric="present", now=now)
        assert not judged_again(workspace, later, monkeypatch)
    issue_forecasts(workspace, later)
    assert not judged_again(workspace, later, monkeypatch)
    workspace.ingest("series", counts([later := later + HOUR]).head(1), metric="present", now=later)
    assert judged_again(workspace, later, monkeypatch)


def test_a_stricter_setting_hides_counts_at_once(workspace):
    settings = workspace.settings_file
    assert workspace.published(NOW).conditions(1, NOW).count != "few"
    settings.write_text(settings.read_text().replace("few_up_to = 10", "few_up_to = 200"))
    assert Workspace(workspace.folder).published(NOW).conditions(1, NOW).count == "few"


def test_a_write_while_the_summary_is_made_is_not_hidden_by_it(workspace, monkeypatch):
    later, packed = NOW + HOUR, summaries._packed_bands

    def with_a_write(session, now):
        workspace.ingest("series", counts([later]).with_columns(value=pl.Series([9, 71])), metric="present")
        return packed(session, now)

    monkeypatch.setattr(summaries, "_packed_bands", with_a_write)
    assert not workspace.update(later).failures
    assert workspace.conditions("large", later).count == 71


def ingest_visits(workspace):
    times = [NOW - timedelta(minutes=7 * back) for back in range(2, 60)]
    log = pl.DataFrame({"visit_id": [f"v{n}" for n in range(len(times))], "arrived_at": times})
    workspace.ingest("visits", log.with_columns(ended_at="arrived_at"), hospital="large", warn=False)
    return log["visit_id"].to_list()


def test_a_summary_does_not_show_between_marks_that_visits_were_taken_out(workspace):
    ingest_visits(workspace)
    before = workspace.published(NOW)
    workspace.undo()
    workspace.update(NOW)
    assert "arrivals" in workspace.published(NOW, before).snapshot.outlooks
    assert "arrivals" not in workspace.published(NOW + HOUR / 4, before).snapshot.outlooks


def test_an_undo_that_changes_no_reading_withdraws_the_stored_forecasts_too(workspace, monkeypatch):
    workspace.forget("visit", ingest_visits(workspace), "large")
    workspace.update(later := NOW + HOUR)
    workspace.undo()
    assert not judged_again(workspace, later, monkeypatch)

from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.workspaces import new_workspace
from carecast.settings import Region
from tests.logs import HOSPITALS

CHANGE = datetime(2025, 11, 2, 6, tzinfo=UTC)
LATER = CHANGE + timedelta(days=1)
HOURS = [0, 1, 1, 2]


@pytest.fixture
def workspace(tmp_path):
    return new_workspace(tmp_path / "w", HOSPITALS, [Region(timezone="America/Toronto")])


@pytest.fixture
def saved(tmp_path):
    def save(header, rows):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        path.write_text("\n".join([header, *rows, ""]))
        return path

    return save


def readings(saved, hour, value):
    return saved(
        "hospital,time,present", [f"west,2025-11-02 0{hour}:00,{value}", f"east,2025-11-02 0{hour}:00,7"]
    )


def arrivals(saved, hour, count):
    return saved(
        "hospital,arrived_at", [f"west,2025-11-02 0{hour}:{59 * n // count + 1:02}:07" for n in range(count)]
    )


def add(workspace, source, now=LATER, **options):
    return workspace.ingest("series", source, now=now, warn=False, **options)[0]


def stored(workspace):
    rows = workspace.export("readings").filter(hospital_id="west").select("time", "value").rows()
    return {(time.astimezone(UTC) - CHANGE) // timedelta(hours=1): value for time, value in rows}


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("file", [readings, arrivals])
def test_hourly_files_in_local_time_keep_both_passes(workspace, saved, file, together):
    files = [file(saved, hour, 11 + number) for number, hour in enumerate(HOURS)]
    for source in [files] if together else [*files, files[2], files[1]]:
        add(workspace, source)
    assert stored(workspace) == {-2: 11, -1: 12, 0: 13, 1: 14}


def test_a_third_value_overwrites_neither_pass_unless_asked_to(workspace, saved):
    reports = [add(workspace, readings(saved, 1, value)).report for value in (12, 13, 40)]
    assert stored(workspace) == {-1: 12, 0: 13}
    assert reports[-1].rejected.total() == 2
    add(workspace, readings(saved, 1, 40), overwrite=True)
    assert stored(workspace) == {-1: 40, 0: 13}


def test_a_new_value_before_the_clocks_go_back_is_a_correction(workspace, saved):
    for value in (12, 13):
        add(workspace, readings(saved, 1, value), now=CHANGE - timedelta(minutes=20))
    assert stored(workspace) == {-1: 13}


def test_a_list_that_shows_only_one_pass_gives_no_zero_for_the_other(workspace, saved):
    add(
        workspace,
        saved("hospital,arrived_at", [f"west,2025-11-02 0{h}:{m}:07" for h in (1, 2) for m in (11, 17, 43)]),
    )
    assert stored(workspace) == {-1: 3, 1: 3}

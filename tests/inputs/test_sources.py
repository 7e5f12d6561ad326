"""A source's reading options are remembered by its header."""

import io
import json

import polars as pl
import pytest

from benchmarks.workspaces import everything, new_workspace
from carecast.errors import InputError
from carecast.hospitals import Hospital
from carecast.readers.remembered import storable
from carecast.settings import Region
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import Report
from carecast.tabular.sources import origins
from tests.web.sites import NOON, workspace


@pytest.fixture
def city(tmp_path):
    return workspace(tmp_path / "city")


@pytest.fixture
def ingest(city, tmp_path):
    def run(kind, *lines, **options):
        (tmp_path / "export").write_text("\n".join(lines) + "\n")
        (done,) = city.ingest(kind, tmp_path / "export", now=NOON, warn=False, **options)
        return done.added, " ".join(done.report.notes)

    return run


def test_any_option_is_remembered_and_printed_but_no_id_filter(city, ingest):
    header = "visit_id,mrn,hospital_id,arrived_at,started_at"
    first = ingest("visits", header, "1,5,a,31/12/2024 09:00,", date_order="dmy", where="mrn!=7654321")
    assert "remembered" not in first[1]
    assert (
        'remembered options: date_order="dmy".'
        in ingest("visits", header, "2,7654321,a,02/01/2025 09:00,")[1]
    )
    assert city.export("visits")["arrived_at"].dt.month().sort().to_list() == [1, 12]
    assert "7654321" not in str(everything(city)) + str(city.ingests().rows())
    with pytest.raises(InputError, match="2 January 2025 or 1 February 2025"):
        ingest("visits", header, "3,5,a,02/01/2025 10:00,", afresh=True)


def test_where_the_records_are_is_remembered(ingest):
    def feed(hour):
        return json.dumps(
            {"data": {"time": f"2025-03-05 {hour}:00", "sites": [{"site": "a", "wait": "1 hr"}]}}
        )

    assert ingest("series", feed(10), records="data.sites")[0] == 1
    assert ingest("series", feed(11)) == (1, 'Read with remembered options: records="data.sites".')


def test_a_common_header_does_not_bring_another_source_s_metric(ingest):
    ingest("series", "time,hospital,value", "2025-03-05 10:00,a,5", metric="present", timezone="UTC")
    with pytest.raises(InputError, match="Say what the values are"):
        ingest("series", "time,hospital,value", "2025-03-05 11:00,a,6")


def test_a_table_with_no_header_is_not_confused_with_one_that_has_one(ingest):
    columns = {"time": 1, "hospital_id": 2, "value": 3}
    ingest("series", "2025-03-05 09:00,a,5", metric="present", header=False, columns=columns)
    assert ingest("series", "2025-03-05 10:00,a,6")[0] == 1
    with pytest.raises(InputError, match="Say what the values are"):
        ingest("series", "time,hospital,beds", "2025-03-05 11:00,a,6")


def test_a_hospital_that_is_written_in_two_ways_keeps_all_its_arrivals(tmp_path):
    workspace = new_workspace(tmp_path / "w", [Hospital(id="n", name="North")], [Region(timezone="UTC")])
    labels = ["n", "North", "NORTH", "n", "North", "elsewhere"]
    times = [f"2025-03-03 {9 + at // 4:02}:{at}5" for at in range(6)]
    workspace.ingest("series", pl.DataFrame({"hospital": labels, "arrived_at": times}), warn=False)
    assert workspace.export("readings").select("hospital_id", "value").rows() == [("n", 4), ("n", 1)]


def test_piped_input_waits_where_a_sweep_would_find_it(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"time,value\n")))
    found = origins("-")
    assert [path.name.startswith(".carecast-scratch-") for path in tmp_path.iterdir()] == [True]
    del found
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("column", ["Hospital Number", "chart_no", "Health card"])
def test_a_filter_on_a_record_number_is_never_stored(column):
    options = ReadOptions(where=[f"{column}!=123456", "hospital_id=n"])
    assert storable(options, Report()).where == ["hospital_id=n"]

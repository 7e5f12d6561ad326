"""A source's reading options are remembered by its header."""

import json

import pytest

from benchmarks.workspaces import everything
from carecast.errors import InputError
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

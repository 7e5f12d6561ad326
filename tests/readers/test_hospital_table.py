import polars as pl
import pytest

from carecast.errors import InputError
from carecast.readers.hospital_table import SCHEMA, read_hospital_rows
from carecast.tabular.options import ReadOptions


def read(folder, *lines):
    (folder / "h.csv").write_text("\n".join(lines) + "\n", "utf-8")
    return read_hospital_rows(folder / "h.csv", ReadOptions())


def test_aliases_and_types(tmp_path):
    reading = read(
        tmp_path,
        "Hospital|Latitude|Lng|Level|Services|Emergency|Capacity|Tel",
        "A|45°30'N|73.5° W|tertiary|General; Trauma|Oui|1 200|0123",
        "B|45,25|-73,25|2||maybe|n/a|",
        "Source: the ministry",
    )
    assert reading.frame.schema == SCHEMA
    assert reading.frame.select(
        "row", "lat", "lon", "level", "services", "emergency", "capacity", "phone"
    ).rows() == [
        (2, 45.5, -73.5, 3, ["general", "trauma"], True, 1200, "0123"),
        (3, 45.25, -73.25, 2, None, None, None, None),
    ]
    assert '"maybe"' in reading.report.notes[0]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("B,116.4,39.9", "swapped"),
        ("B,5040000,612000", "out of range"),
        ("B,,", "no position"),
        (",45,-73", "no name"),
    ],
)
def test_no_hospital_goes_missing_unnoticed(tmp_path, row, cause):
    with pytest.raises(InputError, match=f"row 3.*{cause}"):
        read(tmp_path, "name,lat,lon", "A,45,-73", row)


def test_properties_need_no_position():
    frame = read_hospital_rows(pl.DataFrame({"NAME": ["A", None]}), ReadOptions(), features=True).frame
    assert frame.select("position", "name").rows() == [(0, "A"), (1, None)]


@pytest.mark.parametrize(
    "cell", ['{eye,"mental health"}', '["eye", "mental health"]', "['eye', 'mental health']"]
)
def test_services_as_an_array(cell):
    table = pl.DataFrame({"name": "A", "lat": 1.0, "lon": 2.0, "services": cell})
    assert read_hospital_rows(table, ReadOptions()).frame["services"].to_list() == [["eye", "mental health"]]

import csv
import json
from datetime import UTC, datetime

import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from carecast.errors import InputError
from carecast.readers.series import read_series
from carecast.reports.tables import write_table
from carecast.tabular.options import ReadOptions

RISKY = ["=1+1", "+SUM(A1)", "-2+3", "@now", "\t=1", " =1", "{=1+1}"]


@pytest.mark.parametrize("ending", ["csv", "tsv", "parquet", "json", "jsonl", "xlsx"])
def test_what_is_written_reads_back_through_the_repeated_hour(ending, tmp_path):
    times = pl.Series([datetime(2024, 11, 3, hour, tzinfo=UTC) for hour in (5, 6)])
    frame = pl.DataFrame(
        {"hospital_id": "007 é", "time": times.dt.convert_time_zone("America/Toronto"), "value": [1.5, 2]}
    )
    write_table(frame, path := tmp_path / "new" / f"out.{ending}")
    assert_frame_equal(read_series(path, ReadOptions(timezone="America/Toronto")).frame[:, :3], frame)


def test_text_never_becomes_a_formula(tmp_path):
    frame = pl.DataFrame({"=name": [*RISKY, "-5", "a=b"], "change": -1.5})
    for ending in ("csv", "xlsx", "json"):
        write_table(frame, tmp_path / f"out.{ending}")
    with (tmp_path / "out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header[0] == "'=name"
    assert [row[0] for row in rows] == [*(f"'{text}" for text in RISKY[:-1]), "{=1+1}", "-5", "a=b"]
    assert rows[0][1] == "-1.5"
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert {cell.data_type for cell in cells} == {"s"}
    assert [cell.value for cell in cells[1:]] == frame["=name"].to_list()
    assert json.loads((tmp_path / "out.json").read_text())[0]["=name"] == "=1+1"


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.parquet"):
        write_table(pl.DataFrame({"a": 1}), tmp_path / "out.doc")
    assert not list(tmp_path.iterdir())

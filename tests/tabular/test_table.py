from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from carecast.tabular.options import ReadOptions
from carecast.tabular.table import read_table


def read(folder, text, **options):
    (folder / "t.csv").write_text(text, "utf-8")
    return read_table(folder / "t.csv", ReadOptions(**options))


def test_columns_are_typed_by_their_cells(tmp_path):
    rows = "007;1,5;13.01.2025;total;9007199254740993\n008;?;14.01.2025;partial;2\n009;2 000;15.01.2025;total;3\n"
    reading = read(tmp_path, "code;dose;day;surgery;big\n" + rows, columns={"y": "Dose"})
    assert reading.frame.columns == ["code", "y", "day", "surgery", "big"]
    assert reading.frame.row(0) == ("007", 1.5, datetime(2025, 1, 13), "total", 9007199254740993)
    assert reading.frame["y"].to_list() == [1.5, None, 2000]
    assert '1 in "dose"' in reading.report.notes[0]


def test_an_infinity_is_kept_and_a_word_is_a_gap(tmp_path):
    rows = "".join(f"{n},{n}.5\n" for n in range(40))
    assert read(tmp_path, f"a,b\n{rows}40,inf\n41,n/a\n").frame["b"].tail(2).to_list() == [np.inf, None]


def test_totals_notes_and_a_row_index_are_left_out(tmp_path):
    rows = "".join(f"w{n},{n},{n * 2}\n" for n in range(12))
    assert read(tmp_path, f"ward,a,b\n{rows}\nTotal,66,132\nSource: the ward book\n").frame.height == 12
    assert read(tmp_path, ",a,b\n0,5,6\n1,7,8\n").frame.columns == ["a", "b"]


def test_columns_lined_up_with_spaces(tmp_path):
    assert read(tmp_path, "  a     b\n  1   2.5\n 10  30.5\n").frame.rows() == [(1, 2.5), (10, 30.5)]


def test_a_pandas_column_of_mixed_objects():
    frame = pd.DataFrame({"x": [1, "2", None, "n/a"], 5: [1.0, 2, 3, 4]})
    assert read_table(frame, ReadOptions()).frame.to_dict(as_series=False) == {
        "x": [1, 2, None, None],
        "5": [1, 2, 3, 4],
    }


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("breast-cancer-wisconsin.data", {"header": None, "na_values": "?"}),
        ("parkinsons_updrs.data", {"sep": "\t"}),
        ("support2.csv", {"index_col": 0}),
        ("diabetes.numeric.arff", {"header": None, "comment": "%", "skiprows": 22}),
    ],
)
def test_regression_files(data, name, how):
    path = data / "regression" / name
    if name.endswith("arff"):
        how["skiprows"] = path.read_text().splitlines().index("@data") + 1
    frame = read_table(path, ReadOptions(header="cancer" not in name)).frame
    expected = pd.read_csv(path, **how)
    assert frame.shape == expected.shape
    np.testing.assert_allclose(
        frame.select(pl.selectors.numeric()).to_numpy(), expected.select_dtypes("number")
    )

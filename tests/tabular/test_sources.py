"""Limits, databases and the choice of sheet."""

import gzip
import sqlite3
import traceback

import openpyxl
import polars as pl
import pytest

from carecast.errors import InputError
from carecast.readers.series import read_series
from carecast.readers.visits import read_visits
from carecast.tabular import sources
from carecast.tabular.delimited import Layout
from carecast.tabular.formats import header_signature
from carecast.tabular.header import named
from carecast.tabular.options import ReadOptions
from carecast.tabular.table import read_table


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"a,b\n1," + b"2" * (3 << 20), "limit of 1 MiB"),
        (lambda: b",".join([b"a"] * 6000) + b"\n" + b",".join([b"1"] * 6000), "limit is 5,000"),
        (
            lambda: gzip.compress(b"a,b\n") + gzip.compress((b"1," + b"2" * 998 + b"\n") * 1000) * 2000,
            "250 times",
        ),
    ],
)
def test_limits(tmp_path, content, cause):
    (tmp_path / "t").write_bytes(content())
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / "t", ReadOptions())


def test_the_limit_on_a_whole_table(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_TABLE_BYTES", 100)
    (tmp_path / "t").write_text("a,b\n" + "1,2\n" * 100)
    with pytest.raises(InputError, match="Split it"):
        read_table(tmp_path / "t", ReadOptions())


def test_an_accent_far_into_the_file_and_the_encoding_option(tmp_path):
    path = tmp_path / "t.csv"
    text = "n,name\n" + "1,plain\n" * 50_000 + "2,Hôpital général\n"
    path.write_bytes(text.encode())
    assert read_table(path, ReadOptions()).frame["name"][-1] == "Hôpital général"
    # One name is too little to tell the encoding by, so the user is shown what was made of it.
    path.write_bytes(text.encode("cp1252"))
    reading = read_table(path, ReadOptions())
    assert f'as in "{reading.frame["name"][-1]}"' in reading.report.notes[0]
    assert read_table(path, ReadOptions(encoding="cp1252")).frame["name"][-1] == "Hôpital général"
    for encoding, cause in (("utf-8", "not all utf-8"), ("klingon", "not an encoding")):
        with pytest.raises(InputError, match=cause):
            read_table(path, ReadOptions(encoding=encoding))


def test_quoted_line_ends_across_blocks(tmp_path):
    (tmp_path / "t.csv").write_text("n,note\n" + "".join(f'{n},"a\nb,\n\nc"\n' for n in range(20_000)))
    assert read_table(tmp_path / "t.csv", ReadOptions()).frame["n"].to_list() == list(range(20_000))


def test_sheets(tmp_path):
    book = openpyxl.Workbook()
    for month, value in (("January", 1), ("February", 2)):
        sheet = book.create_sheet(month)
        sheet.append(["a", "b"])
        sheet.append([value, value])
    book.save(path := tmp_path / "t.xlsx")
    with pytest.raises(InputError, match=r'"January", "February".*sheet='):
        read_table(path, ReadOptions())
    assert read_table(path, ReadOptions(sheet="february")).frame.row(0) == (2, 2)
    assert read_table(path, ReadOptions(sheet="2")).frame.row(0) == (1, 1)
    with pytest.raises(InputError, match='no sheet "March"'):
        read_table(path, ReadOptions(sheet="March"))


@pytest.mark.parametrize("url", ["nodb://ada:{}@/x", "sqlite://ada:{}@/x", "sqlite+nodriver://ada:{}@/{}"])
def test_no_message_holds_a_password(tmp_path, url):
    (tmp_path / "ed.db").touch()
    password = "hunter" + "2"
    with pytest.raises(InputError) as caught:
        read_table(url.format(password, tmp_path / "ed.db"), ReadOptions(query="SELECT 1"))
    assert password not in "".join(traceback.format_exception(caught.value))


def test_a_query_changes_nothing(tmp_path):
    with sqlite3.connect(tmp_path / "ed.db") as database:
        database.executescript("CREATE TABLE t (a); INSERT INTO t VALUES (1)")
    url = f"sqlite:///{tmp_path}/ed.db"
    for query, cause in (
        ("DROP TABLE t", "readonly"),
        ("SELECT * FROM u", "no such table"),
        (None, "query="),
    ):
        with pytest.raises(InputError, match=cause):
            read_table(url, ReadOptions(query=query))
    assert read_table(url, ReadOptions(query="SELECT * FROM t")).frame.item() == 1
    with pytest.raises(InputError, match="no such SQLite file"):
        read_table(url + "x", ReadOptions(query="SELECT 1"))
    assert not (tmp_path / "ed.dbx").exists()


def test_the_signature_follows_the_header_alone(tmp_path):
    def signature(text):
        (tmp_path / "t.csv").write_text(text)
        return header_signature(tmp_path / "t.csv", ReadOptions())

    assert (
        signature("when,n\n1,2\n") == signature("Title\n N ;When\n3;4\n5;6\n") != signature("when,m\n1,2\n")
    )


def test_given_options_win_over_remembered_ones():
    remembered = ReadOptions(columns={"value": "a", "time": "t"}, date_order="dmy")
    merged = ReadOptions(columns={"value": "b"}).over(remembered)
    assert merged == ReadOptions(columns={"value": "b", "time": "t"}, date_order="dmy")
    shifted = ReadOptions(datum="gcj02")
    assert [ReadOptions(datum=given).over(shifted).source_datum for given in (None, "wgs84")] == [
        "gcj02",
        "wgs84",
    ]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("L'Hôtel-Dieu de Québec", "cp1252"),
        ("Szpital Kliniczny Świętego Łukasza w Końskich", "cp1250"),
        ("北京协和医院", "gb18030"),
        ("Городская больница", "cp1251"),
        ("國立臺灣大學醫學院附設醫院", "big5"),
        ("北京协和医院", "utf-16"),
    ],
)
def test_an_encoding_is_found_and_shown_with_an_example(name, encoding, tmp_path):
    (tmp_path / "t.csv").write_bytes(f"n,name\n1,{name}\n".encode(encoding))
    reading = read_table(tmp_path / "t.csv", ReadOptions())
    assert reading.frame["name"].item() == name
    assert f'as in "{name}"' in reading.report.notes[0]


def test_the_example_of_an_encoding_is_no_patient(tmp_path):
    text = "patient,site,arrived_at,started_at\nHélène Côté,Hôpital général,2025-01-01 10:00,\n"
    (tmp_path / "t.csv").write_bytes(text.encode("cp1252"))
    assert 'as in "Hôpital général"' in read_visits(tmp_path / "t.csv", ReadOptions()).report.notes[0]


@pytest.mark.parametrize("read", [read_series, read_table, read_visits])
def test_a_header_alone_is_refused_only_if_nothing_else_has_rows(read, tmp_path):
    header = "arrived_at,started_at,visit_id\n"
    for name in ("a.csv", "c.csv"):
        (tmp_path / name).write_text(header)
    with pytest.raises(InputError, match="no rows"):
        read(tmp_path, ReadOptions())
    (tmp_path / "b.csv").write_text(header + "2025-01-31 08:10,2025-01-31 08:30,v1\n")
    reading = read(tmp_path, ReadOptions())
    assert reading.frame.height == 1
    assert f"There are no rows in {tmp_path / 'a.csv'}, {tmp_path / 'c.csv'}." in reading.report.notes


def test_a_name_may_start_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "~$export.csv").write_text("n,name\n1,North\n")
    assert read_table("~$export.csv", ReadOptions()).frame["name"].to_list() == ["North"]


def test_positions_and_chosen_values_may_be_numbers():
    options = ReadOptions.parse({"columns": {"value": 2}, "where": {"ward": 7}})
    assert options == ReadOptions(columns={"value": "2"}, where={"ward": "7"})


@pytest.mark.parametrize("stray", [[5], [5, 9]])
def test_a_stray_quote_loses_no_rows_of_a_typed_block(stray):
    block = "".join(f"{n}," + ('5" nail\n' if n in stray else "x\n") for n in range(100))
    layout = Layout("t.csv", ",", named(["n", "note"]), skipped_bytes=0, full_rows=True, loose=False)
    assert layout.parse(block.encode(), {"n": pl.Int64()})["n"].to_list() == list(range(100))

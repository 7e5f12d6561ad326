"""Each kind of table, in each form that people save it, gives what the clean file gives."""

import bz2
import gzip
import io
import lzma
import sqlite3
import zipfile
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

from carecast.readers.hospital_table import read_hospital_rows
from carecast.readers.pings import scan_pings
from carecast.readers.series import read_series
from carecast.readers.visits import read_visits
from carecast.tabular.options import ReadOptions

ZONE = "America/Toronto"
ROWS = range(30)
TIMES = [datetime(2025, 4, 11, 20) + timedelta(hours=2 * n) for n in ROWS]
IDS = [f"{n % 3:03}" for n in ROWS]
LATS, LONS = [45.5 + n / 64 for n in ROWS], [-73.5 - n / 64 for n in ROWS]
TABLES = {
    "series": pl.DataFrame({"hospital_id": IDS, "time": TIMES, "value": [n * 50.25 for n in ROWS]}),
    "visits": pl.DataFrame(
        {
            "visit_id": [f"{n:04}" for n in ROWS],
            "service": ["Échographie", "Pédiatrie"] * 15,
            "arrived_at": [time + timedelta(minutes=107) for time in TIMES],
            "started_at": [None, *(time + timedelta(minutes=131) for time in TIMES[1:])],
        }
    ),
    "pings": pl.DataFrame(
        {"uid": IDS, "lat": LATS, "lon": LONS, "timestamp": TIMES, "accuracy": [12.5] * 30}
    ),
    "hospitals": pl.DataFrame(
        {
            "id": [f"{n:03}" for n in ROWS],
            "name": [f"Hôpital général {n}" for n in ROWS],
            "lat": LATS,
            "lon": LONS,
        }
    ),
}


def read(kind, source, **given):
    options = ReadOptions(timezone=ZONE, **given)
    if kind == "pings":
        return scan_pings(source, options, lambda lat, lon: np.ones(len(lat), bool)).pings
    reader = {"series": read_series, "visits": read_visits, "hospitals": read_hospital_rows}[kind]
    return reader(source, options).frame


def assert_same(kind, got, table=None):
    """Against the table as it was built, and not against another reading of it."""
    expected = TABLES[kind] if table is None else table
    expected = expected.with_columns(pl.selectors.datetime().dt.replace_time_zone(ZONE))
    if kind == "pings":
        expected = expected.rename({"timestamp": "time", "accuracy": "accuracy_m"}).cast(
            {"accuracy_m": pl.Float32}
        )
    if kind == "series":
        expected = expected.sort("hospital_id", "time")
    assert_frame_equal(got.select(expected.columns), expected)


def csv(table, **how):
    return table.write_csv(**{"datetime_format": "%Y-%m-%d %H:%M:%S", **how})


def lines(change):
    return lambda table: "\n".join(change(csv(table).splitlines())) + "\n"


def workbook(table, notes_first=False):
    book = openpyxl.Workbook()
    sheet = book.active
    if notes_first:
        sheet.append(["About", "Exported for the board"])
        sheet.append(["Rows", table.height])
        sheet = book.create_sheet("Data")
    for row in [["Monthly report"], [], [None, *table.columns], *([None, *row] for row in table.rows())]:
        sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def parquet(table):
    table.write_parquet(saved := io.BytesIO())
    return saved.getvalue()


def zipped(table):
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/part.csv", csv(table))
    return saved.getvalue()


def arff(table):
    top = "".join(f"@attribute '{name}' string\n" for name in table.columns)
    body = csv(table, include_header=False, quote_char="'", quote_style="non_numeric", null_value="?")
    return f"% A comment\n@relation test\n{top}@DATA\n{body}% The end\n"


FORMS = {
    "clean": csv,
    "tabs": lambda t: csv(t, separator="\t"),
    "bars": lambda t: csv(t, separator="|"),
    "semicolons and decimal commas": lambda t: csv(t, separator=";", decimal_comma=True),
    "quoted decimal commas": lambda t: csv(t, decimal_comma=True),
    "all quoted": lambda t: csv(t, quote_style="always"),
    "space before quotes": lambda t: csv(t, quote_style="always").replace(',"', ', "'),
    "spaces round cells": lambda t: csv(t).replace(",", " , "),
    "sep line": lambda t: "sep=;\r\n" + csv(t, separator=";", line_terminator="\r\n"),
    "bare returns": lambda t: csv(t, line_terminator="\r"),
    "no last line end": lambda t: csv(t).rstrip(),
    "byte-order mark": lambda t: csv(t).encode("utf-8-sig"),
    "windows-1252": lambda t: csv(t).encode("cp1252"),
    "utf-16": lambda t: csv(t, separator="\t").encode("utf-16"),
    "utf-16 big-endian with no mark": lambda t: csv(t).encode("utf-16-be"),
    "titles": lines(lambda rows: ["Monthly report, final", "Exported:,2025-05-01", "", *rows]),
    "blank rows": lines(lambda rows: [rows[0], "", *rows[1:9], ",,,", "  ", *rows[9:], "", ""]),
    "blank columns": lines(lambda rows: [f",{row},," for row in rows]),
    "total": lines(lambda rows: [*rows, "Total,,1234"]),
    "repeated header": lines(lambda rows: [*rows[:9], rows[0], *rows[9:]]),
    "header case and spaces": lambda t: csv(t.rename(lambda name: f" {name.upper().replace('_', ' ')} ")),
    "extra columns": lambda t: csv(t.select(pl.lit('a, "b"\nc').alias("remark"), pl.all(), floor=7)),
    "stray quote": lines(
        lambda rows: [rows[0] + ",remark", rows[1] + ',5" nail', *(r + "," for r in rows[2:])]
    ),
    "gzip": lambda t: gzip.compress(csv(t).encode()),
    "bzip2": lambda t: bz2.compress(csv(t).encode()),
    "xz": lambda t: lzma.compress(csv(t).encode()),
    "zstd": lambda t: pa.compress(csv(t).encode(), "zstd", asbytes=True),
    "zip": zipped,
    "parquet": parquet,
    "gzipped parquet": lambda t: gzip.compress(parquet(t)),
    "excel": workbook,
    "excel, second sheet": lambda t: workbook(t, notes_first=True),
    "json lines": lambda t: t.write_ndjson(),
    "gzipped json lines": lambda t: gzip.compress(t.write_ndjson().encode()),
    "json": lambda t: t.write_json(),
    "arff": arff,
}


def aware(time):
    return time.replace(tzinfo=ZoneInfo(ZONE))


TIME_FORMS = {
    "offset": lambda t: aware(t).isoformat(),
    "mixed offsets": lambda t: (
        aware(t).astimezone(ZoneInfo("UTC" if t.hour % 4 else "Asia/Kolkata")).isoformat()
    ),
    "zulu": lambda t: aware(t).astimezone(ZoneInfo("UTC")).strftime("%Y-%m-%dT%H:%M:%S.000Z"),
    "day first": lambda t: t.strftime("%d/%m/%Y %H:%M"),
    "month first, 12-hour": lambda t: t.strftime("%m/%d/%Y %I:%M:%S %p"),
    "unpadded": lambda t: f"{t.month}/{t.day}/{t.year} {t.hour}:{t.minute:02}",
    "two-digit years": lambda t: t.strftime("%d/%m/%y %H:%M"),
    "dots": lambda t: t.strftime("%d.%m.%Y %H:%M"),
    "month names": lambda t: t.strftime("%a, %d-%b-%y %H:%M"),
    "american words": lambda t: t.strftime("%B %d, %Y %I:%M %p").lower(),
    "chinese": lambda t: f"{t.year}年{t.month}月{t.day}日 {t.hour}:{t.minute:02}",
    "packed": lambda t: t.strftime("%Y%m%d%H%M"),
    "basic iso": lambda t: t.strftime("%Y%m%dT%H%M%S"),
    "excel days": lambda t: f"{(t - datetime(1899, 12, 30)) / timedelta(days=1):.8f}",
    "epoch seconds": lambda t: str(int(aware(t).timestamp())),
    "epoch seconds with a point": lambda t: str(aware(t).timestamp()),
    "epoch milliseconds": lambda t: str(int(aware(t).timestamp()) * 1000),
    "epochs in mixed units": lambda t: str(int(aware(t).timestamp()) * 1000 ** (t.hour % 3)),
}
TIMED = ["series", "visits", "pings"]


def saved(folder, content):
    path = folder / "export.txt"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def rewritten(table, write):
    times = table.select(pl.selectors.datetime())
    return table.with_columns(pl.Series(c.name, [t and write(t) for t in c], pl.String) for c in times)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", TABLES)
def test_saved_forms(kind, form, tmp_path):
    assert_same(kind, read(kind, saved(tmp_path, FORMS[form](TABLES[kind]))))


@pytest.mark.parametrize("form", TIME_FORMS)
@pytest.mark.parametrize("kind", TIMED)
def test_time_forms(kind, form, tmp_path):
    assert_same(kind, read(kind, saved(tmp_path, csv(rewritten(TABLES[kind], TIME_FORMS[form])))))


@pytest.mark.parametrize("write", [csv, parquet, workbook])
@pytest.mark.parametrize("kind", TIMED)
def test_a_date_column_and_columns_of_clock_times(kind, write, tmp_path):
    times = TABLES[kind].select(pl.selectors.datetime())
    split = (
        TABLES[kind].with_columns(times.select(pl.all().dt.time())).with_columns(Date=times[:, 0].dt.date())
    )
    assert_same(kind, read(kind, saved(tmp_path, write(split))))


@pytest.mark.parametrize("kind", TIMED)
def test_dates_that_fit_both_orders_are_refused(kind, tmp_path):
    table = TABLES[kind].head(10)
    path = saved(tmp_path, csv(rewritten(table, TIME_FORMS["day first"])))
    with pytest.raises(ValueError, match=r"row 2, .*11 April 2025 or 4 November 2025.*date_order="):
        read(kind, path)
    assert_same(kind, read(kind, path, date_order="dmy"), table)


@pytest.mark.parametrize("kind", TIMED)
def test_another_file_can_settle_the_order(kind, tmp_path):
    table = rewritten(TABLES[kind], TIME_FORMS["day first"])
    (tmp_path / "1.csv").write_text(csv(table[:10]), "utf-8")
    (tmp_path / "2.csv").write_text(csv(table[10:]), "utf-8")
    (tmp_path / "_SUCCESS").touch()
    assert_same(kind, read(kind, tmp_path))
    assert_same(kind, read(kind, str(tmp_path / "*.csv")))


@pytest.mark.parametrize("kind", TABLES)
def test_frames_databases_and_standard_input(kind, tmp_path, monkeypatch):
    table = TABLES[kind]
    for frame in (table, table.lazy(), table.to_pandas(), [table[:9], table[9:].to_pandas()]):
        assert_same(kind, read(kind, frame))
    with sqlite3.connect(tmp_path / "ed.db") as database:
        table.to_pandas().to_sql("export", database, index=False)
    query = "SELECT * FROM export WHERE '10:30' LIKE '%:30'"
    assert_same(kind, read(kind, f"sqlite:///{tmp_path}/ed.db", query=query))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(csv(table).encode()))))
    assert_same(kind, read(kind, "-"))


@pytest.mark.parametrize("kind", TABLES)
def test_column_where_and_no_header(kind, tmp_path):
    table = TABLES[kind]
    both = pl.concat([table.with_columns(site=pl.lit("East")), table.with_columns(site=pl.lit("west"))])
    path = saved(tmp_path, csv(both, include_header=False))
    columns = {name: str(position) for position, name in enumerate(table.columns, 1)}
    assert_same(kind, read(kind, path, header=False, columns=columns, where={f"column_{both.width}": "east"}))
    with pytest.raises(ValueError, match="header=False"):
        read(kind, path)


@pytest.mark.parametrize("encoding", ["gb18030", "utf-8"])
def test_chinese_text(encoding, tmp_path):
    names = ["北京协和医院", "北京大学第三医院", "中日友好医院", "首都医科大学附属北京朝阳医院"]
    text = "名称,纬度,经度\n" + "".join(f"{name},39.9,116.4\n" for name in names)
    assert read("hospitals", saved(tmp_path, text.encode(encoding)))["name"].to_list() == names


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda t: b"", "empty"),
        (lambda t: csv(t.head(0)), "empty"),
        (lambda t: parquet(t.head(0)), "empty"),
        (lambda t: csv(t)[: csv(t).rindex(",") - 2], "truncated"),
        (lambda t: csv(t, quote_style="always")[:-3], "truncated"),
        (lambda t: gzip.compress(csv(t).encode())[:-20], "truncated"),
        (lambda t: lzma.compress(csv(t).encode())[:-20], "truncated"),
        (lambda t: pa.compress(csv(t).encode(), "zstd", asbytes=True)[:-20], "truncated"),
        (lambda t: parquet(t)[:-20], "truncated"),
        (lambda t: workbook(t)[:-200], "truncated"),
        (lambda t: t.write_ndjson()[:-9], "truncated"),
        (lambda t: t.write_json()[:-9], "truncated"),
        (lines(lambda rows: [*rows[:20], '"' + rows[20], *rows[21:]]), "never closed"),
        (lambda t: np.random.default_rng(0).bytes(5000), "text"),
        (lambda t: "<html><body>Not found</body></html>", "web page"),
    ],
)
@pytest.mark.parametrize("kind", TABLES)
def test_damaged_files_name_the_cause(kind, damage, cause, tmp_path):
    with pytest.raises(ValueError, match=f"export.txt.*{cause}"):
        read(kind, saved(tmp_path, damage(TABLES[kind])))

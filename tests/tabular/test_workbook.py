import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from carecast.readers.hospital_table import read_hospital_rows
from carecast.readers.series import read_series
from carecast.readers.visits import read_visits
from carecast.tabular.options import ReadOptions

DAY = datetime(2025, 4, 28)


@pytest.fixture
def book(tmp_path):
    def save(*rows, merged=(), from_1904=False):
        book = openpyxl.Workbook()
        if from_1904:
            book.epoch = CALENDAR_MAC_1904
        for row in rows:
            book.active.append(row)
        for cells in merged:
            book.active.merge_cells(cells)
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return save


def test_dates_that_count_from_1904(book):
    path = book(("date", "arrival", "start"), (date(2025, 4, 28), time(8), time(8, 20)), from_1904=True)
    assert read_visits(path, ReadOptions()).frame["started_at"].item() == datetime(2025, 4, 28, 8, 20)
    path = book(("time", "value"), ((DAY - datetime(1904, 1, 1)).days + 0.5, 1), from_1904=True)
    assert read_series(path, ReadOptions()).frame["time"].item() == datetime(2025, 4, 28, 12)


def test_a_merged_cell_holds_for_its_range(book):
    rows = [("Monthly report",), ("date", "time", "value"), (DAY, time(0), 1), (None, time(1), 2)]
    frame = read_series(book(*rows, merged=["A1:C1", "A3:A4"]), ReadOptions()).frame
    assert frame["time"].to_list() == [DAY, DAY + timedelta(hours=1)]
    rows = [("name", "lat", "lon", "services"), ("A", 45.5, -73.6, "children"), ("B", 45.6, -73.6)]
    frame = read_hospital_rows(book(*rows, merged=["D2:D3"]), ReadOptions()).frame
    assert frame["services"].to_list() == [["children"]] * 2


def test_a_header_of_two_rows(book):
    rows = [
        ("id", "Arrival", None, "Seen"),
        (None, "Date", "Time", "Date", "Time"),
        (1, DAY, time(9), DAY, time(10)),
    ]
    frame = read_visits(book(*rows, merged=["A1:A2", "B1:C1", "D1:E1"]), ReadOptions()).frame
    assert [frame[name].item().hour for name in ("arrived_at", "started_at")] == [9, 10]


def test_waits_in_cells_of_time(book):
    path = book(("time", "Wait"), (DAY, time(2, 10)), (DAY + timedelta(hours=1), timedelta(hours=25)))
    assert read_series(path, ReadOptions()).frame["value"].to_list() == [130, 1500]


def test_open_document_times_and_merged_cells(tmp_path):
    def cell(kind, value, more=""):
        name = {"float": "value"}.get(kind, f"{kind}-value")
        return f'<table:table-cell office:value-type="{kind}" office:{name}="{value}" {more}/>'

    rows = [
        "".join(cell("string", name) for name in ("date", "time", "value")),
        cell("date", "2025-04-28", 'table:number-rows-spanned="2"')
        + cell("time", "PT08H00M00S")
        + cell("float", 1),
        "<table:covered-table-cell/>" + cell("time", "PT13H30M00S") + cell("float", 2),
    ]
    spaces = " ".join(
        f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table")
    )
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="S">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    times = read_series(tmp_path / "t.ods", ReadOptions()).frame["time"].to_list()
    assert times == [datetime(2025, 4, 28, 8), datetime(2025, 4, 28, 13, 30)]

from datetime import datetime, time

import openpyxl
import pytest

from carecast.errors import InputError
from carecast.readers.roster import read_roster
from carecast.staffing.roster import Roster, RosterPeriod
from carecast.tabular.options import ReadOptions

WEEKEND = RosterPeriod(datetime(2025, 3, 29), 2, "Europe/London")
"""The clocks go forward on its Sunday, so Saturday's night is seven hours."""
EXPECTED = [(8 * 60, 16 * 60, 2), (23 * 60, 30 * 60, 1), (31 * 60, 39 * 60, 2)]


def shifts(path):
    return list(Roster.from_table(read_roster(path, ReadOptions()).frame, WEEKEND))


@pytest.mark.parametrize(
    "text",
    [
        "day,start,end,doctors\nweekends,08:00,16:00,2\nSat,23:00,07:00,1\nMon-Fri,9,17,5\n",
        "Rota\n\nFrom;To;Mon;Sat;Sun\n8 am;4 pm;9;2;2\n11 pm;7 am;;1;\nTotal;;9;3;2\n",
        "Date,Start,End,Doctors\n29/03/2025,0800,1600,2\n29/03/2025,2300,0700,1\n30/03/2025,0800,1600,2\n",
        "start,end,doctors\n2025-03-29T08:00Z,2025-03-29T16:00Z,2\n2025-03-29T23:00Z,2025-03-30T07:00+01:00,1\n"
        "2025-03-30T08:00+01:00,2025-03-30T16:00+01:00,2\n",
        "name,day,start,end\nA,Sat-Sun,08:00,16:00\nB,Sat and Sun,08:00,16:00\nC,Saturday,23:00,07:00\n",
    ],
)
def test_a_roster_means_the_same_however_it_is_laid_out(tmp_path, text):
    (path := tmp_path / "roster.csv").write_text(text)
    assert shifts(path) == EXPECTED


def test_a_workbooks_times_of_day(tmp_path):
    book = openpyxl.Workbook()
    for row in [("Start", "End", "Sat", "Sun"), (time(8), time(16), 2, 2), (time(23), time(7), 1, None)]:
        book.active.append(row)
    book.save(tmp_path / "roster.xlsx")
    assert shifts(tmp_path / "roster.xlsx") == EXPECTED


@pytest.mark.parametrize(
    ("row", "column"),
    [("Sat,late,16:00,2", "start"), ("Sat,08:00,,2", "end"), ("Sat,08:00,16:00,", "doctors"),
     ("Sat,08:00,16:00,1.5", "doctors"), ("Sat,08:00,16:00,-1", "doctors"), ("Holiday,08:00,16:00,2", "day")],
)  # fmt: skip
def test_a_shift_that_cannot_be_read_stops_it(tmp_path, row, column):
    (path := tmp_path / "roster.csv").write_text("day,start,end,doctors\n" + "Mon,08:00,16:00,2\n" * 3 + row)
    with pytest.raises(InputError) as raised:
        shifts(path)
    assert (raised.value.row, raised.value.column) == (5, column)

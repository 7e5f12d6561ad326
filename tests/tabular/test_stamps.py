from datetime import datetime, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from carecast.tabular.date_order import date_orders
from carecast.tabular.stamps import read_stamps

LAYOUTS = {
    "%Y-%m-%dT%H:%M:%S": None,
    "%Y/%-m/%-d %-H:%M:%S": None,
    "%d/%m/%Y %H:%M:%S": "dmy",
    "%-d.%-m.%y %-H:%M:%S": "dmy",
    "%-m/%-d/%y %-I:%M:%S %p": "mdy",
    "%d %B %Y %H:%M:%S": None,
}
moments = st.datetimes(datetime(1971, 1, 1), datetime(2060, 1, 1)).map(lambda t: t.replace(microsecond=0))


@given(st.lists(st.tuples(moments, st.booleans()), min_size=1, max_size=8), st.sampled_from(list(LAYOUTS)))
def test_written_times_come_back_even_among_iso_ones(times, layout):
    text = pl.Series([time.isoformat() if iso else time.strftime(layout) for time, iso in times])
    local = read_stamps(text, LAYOUTS[layout], ignore_offset=False).local
    assert local.cast(pl.Datetime("us")).to_list() == [time for time, _ in times]


def test_edges_of_the_day():
    text = pl.Series(
        ["2025-01-31 24:00", "2025-01-31 12:05 a.m.", "2025-01-31 14h30", "2025-02-30 10:00", "n/a"]
    )
    stamps = read_stamps(text, None, ignore_offset=False)
    since = [time and time - datetime(2025, 1, 31) for time in stamps.local.cast(pl.Datetime("us"))]
    assert since == [timedelta(days=1), timedelta(minutes=5), timedelta(hours=14.5), None, None]
    assert stamps.unreadable.to_list() == [False, False, False, True, False]


@pytest.mark.parametrize(
    ("cells", "fitting"),
    [
        (["01/01/2025", "2025-03-04"], []),
        (["03/04/2025"], ["dmy", "mdy"]),
        (["03/04/2025", "03/14/2025"], ["mdy"]),
        (["13/04/25", "14/04/25"], ["dmy"]),
        (["25/04/13", "25/04/14"], ["dmy", "ymd"]),
    ],
)
def test_date_orders(cells, fitting):
    assert date_orders([pl.Series(cells)]).fitting == fitting


@pytest.mark.parametrize("month", ["2025-03", "2025M3", "03/2025", "Mar 2025", "mars-2025"])
def test_a_month_is_its_first_day_only_in_a_column_of_months(month):
    months = read_stamps(pl.Series([month, None]), None, ignore_offset=False)
    assert months.local.cast(pl.Datetime("us")).to_list() == [datetime(2025, 3, 1), None]
    dates = read_stamps(pl.Series(["2025-03-04 09:00", month]), None, ignore_offset=False)
    assert dates.unreadable.to_list() == [False, True]

import re
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from carecast.errors import InputError
from carecast.readers.posted import parse_posted
from carecast.readers.series import read_series
from carecast.tabular.options import ReadOptions


def feed(name="wait_min", **cells):
    rows = [
        (datetime(2025, 1, 1) + timedelta(hours=n), id_, cell)
        for id_ in cells
        for n, cell in enumerate(cells[id_])
    ]
    return pl.DataFrame(rows, ["time", "hospital", name], orient="row")


def figures(table, metric=None):
    return read_series(table, ReadOptions(), metric).frame.select("value", "low", "high").rows()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (text, (130, None, None))
            for text in ("2 hr 10 min", "2h 10m", "2h10", "130 mins", "2:10", "02:10:00")
        ),
        *(
            (text, (130, None, None))
            for text in ("2 Hours, 10 Minutes", "PT2H10M", "0 days 02:10:00", "~130")
        ),
        *((text, (90, None, None)) for text in ("1.5 hours", "1,5 h", "Around 1 hour and 30 minutes")),
        *(
            (text, (90, 60, 120))
            for text in ("60-120", "1–2 hours", "1 hr 0 min to2 hr", "between 1 and 2 hours", "2 hr to 1 hr")
        ),
        *(
            (text, (300, 300, None))
            for text in ("5+ hr", "5+ hr 0 min", "Over 5 hours", "> 300", "5 hr or more", "超過 5 小時")
        ),
        *((text, (60, 0, 60)) for text in ("1 hr or less", "<1h", "less than an hour", "up to 60 minutes")),
        ("30 min - 1 hr", (45, 30, 60)),
        ("1 hr or less to2 hr 0 min", (90, 0, 120)),
        ("4 hr 0 min to6 hr or more", (300, 240, None)),
        ("1,200 min", (1200, None, None)),
        ("\n Estimated Wait Time: 1 hours 21 Minutes\n", (81, None, None)),
        ("No wait", (0, None, None)),
        *(
            (text, None)
            for text in ("2025-03", "10:00 AM", "2 10", "5 min 2 hr", "12 patients", "2:75", "1-2-3", "hours")
        ),
    ],
)
def test_what_a_posted_wait_means(text, expected):
    assert parse_posted(text) == expected


def test_any_wait_comes_back_from_any_way_of_writing_it():
    forms = ["{} hr {} min", "{}h {:02}m", "{}:{:02}", "{} hours {} minutes", "{}h{:02}"]
    minutes = np.random.default_rng(0).integers(0, 900, 500).tolist()
    cells = [forms[n % 5].format(*divmod(wait, 60)) for n, wait in enumerate(minutes)]
    reading = read_series(feed("Wait Time", north=cells), ReadOptions())
    assert (reading.frame["value"].to_list(), reading.metric) == (minutes, "wait_min")


def test_bounds_are_kept_and_a_withdrawn_wait_keeps_its_row():
    cells = ["0", "90-120", "5+ hr", "Closed until 10:00 AM", "Not available", None, "-1"]
    assert figures(feed(a=cells)) == [(0, None, None), (105, 90, 120), (300, 300, None), *[(None,) * 3] * 4]


def test_bounds_survive_being_written_and_read_again():
    first = read_series(feed(a=["5+ hr", "20", "Closed"]), ReadOptions()).frame
    assert read_series(first, ReadOptions(), "wait_min").frame.equals(first)


def test_the_unit_in_the_name_is_obeyed_and_is_not_guessed():
    assert figures(feed("Wait (hours)", a=["1.5", "2-3", "20 min"])) == [
        (90, None, None),
        (150, 120, 180),
        (20, None, None),
    ]
    with pytest.raises(InputError, match="metric="):
        read_series(feed("Wait Time", a=["2", "3"]), ReadOptions()).required_metric()


def test_the_short_waits_of_a_hospital_are_not_kept_alone():
    table = feed(north=["0", "0", "very long", "0", "very long"], south=["20", "2O", "22", "23", "24"])
    assert [value for value, *_ in figures(table)] == [None] * 5 + [20, None, 22, 23, 24]
    counts = feed("present", north=["1", "2", "40ish", "50ish"], south=["20", "21", "22", "23", "24"])
    assert [value for value, *_ in figures(counts)] == [20, 21, 22, 23, 24]
    with pytest.raises(InputError, match="cannot be read"):
        figures(feed(north=["0", "long", "longer"]))


def test_a_hidden_small_count_is_a_range():
    assert figures(feed("arrivals", a=["<5", "7", None])) == [(2, 0, 4), (7, None, None)]


def test_ontario_loads_as_it_is(data):
    reading = read_series(data / "ontario/waits.csv.gz", ReadOptions())
    posted = pl.read_csv(data / "ontario/waits.csv.gz", try_parse_dates=True).rename(
        {"hospital": "hospital_id"}
    )
    both = reading.frame.join(
        posted.with_columns(pl.col("hospital_id").str.strip_chars()), on=["hospital_id", "time"]
    )
    assert (reading.metric, both.height) == ("wait_min", posted.height)
    hours, minutes = (both["posted"].str.extract(r"^(\d+) hr +(\d+) min$", n).cast(float) for n in (1, 2))
    assert (both["value"] == hours * 60 + minutes).sum() == hours.count() > 100_000
    assert both["value"].is_not_null().equals(both["posted"].str.contains("hr").fill_null(False))


@pytest.mark.parametrize(
    ("name", "minutes"),
    [
        ("avg_wait_last_hour", 45),
        ("Wait this hour", 45),
        ("Min wait (hours)", 2700),
        ("wait_min_past_hour", 45),
    ],
)
def test_a_period_or_a_minimum_in_a_name_is_no_unit(name, minutes):
    assert figures(feed(name, a=["45"]), "wait_min") == [(minutes, None, None)]


@pytest.mark.parametrize(
    ("name", "minutes"),
    [("Wait (mm:ss)", 2.5), ("Wait (min:sec)", 2.5), ("wait_seconds", 2.5), ("Wait (hh:mm:ss)", 150)],
)
def test_a_header_says_when_a_clock_is_minutes_and_seconds(name, minutes):
    read = read_series(feed(name, north=["2:30", "1:02:30"]), ReadOptions(), "wait_min")
    assert read.frame["value"].to_list() == [minutes, 62.5]


def test_clocks_that_would_be_days_are_asked_about_and_the_hint_leads_to_either_reading():
    cells = ["45:30", "12:00"]
    with pytest.raises(InputError, match="hours or in minutes") as asked:
        read_series(feed("Wait (min)", north=cells), ReadOptions(), "wait_min")
    names = re.findall(r'"(.*?)"', asked.value.cause)
    read = [read_series(feed(name, north=cells), ReadOptions(), "wait_min") for name in names]
    assert [each.frame["value"].to_list() for each in read] == [[2730, 720], [45.5, 12]]

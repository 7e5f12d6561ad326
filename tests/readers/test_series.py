import pickle
from collections import Counter
from datetime import UTC, datetime, timedelta

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from carecast.errors import InputError
from carecast.readers.series import CONFLICT, DUPLICATE, SKIPPED_HOUR, read_series
from carecast.tabular.options import ReadOptions

TORONTO = "America/Toronto"


@pytest.fixture
def read(tmp_path):
    def run(*lines, **options):
        (tmp_path / "s.csv").write_text("\n".join(lines) + "\n", "utf-8")
        return read_series(tmp_path / "s.csv", ReadOptions(**options))

    return run


def hourly(*cells, separator=","):
    return [f"2025-01-01 {hour:02}:00{separator}{cell}" for hour, cell in enumerate(cells)]


def utc_hours(reading):
    return reading.frame["time"].dt.convert_time_zone("UTC").dt.hour().to_list()


def test_words_for_missing_are_counted_and_give_no_row(read):
    reading = read("time,value", *hourly(1, "n/d", "", "n/d", 0, "5x", -1, 7))
    assert reading.frame["value"].to_list() == [1, 0, 7]
    assert reading.frame["hospital_id"].unique().to_list() == ["series"]
    assert sorted(reading.report.rejected.values()) == [1, 1, 1, 2]
    assert "s.csv, row 3" in reading.report.left_out()[0]
    assert '"n/d"' in reading.report.notes[0]


def test_grouped_numbers(read):
    assert read("time,value", *hourly('"1,234"', 987)).frame["value"].to_list() == [1234, 987]
    cells = hourly("1.234,5", "1 234", "2.000", separator=";")
    assert read("time;value", *cells).frame["value"].to_list() == [1234.5, 1234, 2000]
    with pytest.raises(InputError, match=r'row 3, column "value": 1,234 could be.*decimal='):
        read("time;value", *hourly(987, "1,234", separator=";"))
    assert read("time;value", *hourly("1,234", separator=";"), decimal=",").frame["value"].item() == 1.234


def test_an_unquoted_decimal_comma_is_not_read_as_its_whole_part(read):
    reading = read("time,value", *hourly(1, "2,5", 3))
    assert reading.frame["value"].to_list() == [1, 3]
    with pytest.raises(InputError, match="more cells than the header"):
        read("time,value", *hourly("1,5", "2,5", "3,5"))


def test_duplicates_count_once_and_conflicts_are_reported(read):
    reading = read("time,value", *hourly(1, 2, 3), *hourly(1, 9))
    assert reading.frame["value"].to_list() == [1, 9, 3]
    assert reading.report.rejected == {DUPLICATE: 1, CONFLICT: 1}


def test_only_rows_that_held_something_else_are_mendable_also_in_another_process(read):
    report = read("time,value", *hourly(1, 2, "", 4, 5, 6), "time,value", *hourly(1, 9), "Total,28").report
    assert report.rejected.total() == 5
    assert report.mendable == pickle.loads(pickle.dumps(report)).mendable == report.rejected[CONFLICT] == 1


def test_several_series_under_one_id_are_refused(read):
    rows = hourly(*(f"a,{n}" for n in range(20))) + hourly(*(f"b,{n + 1}" for n in range(20)))
    with pytest.raises(InputError, match="where="):
        read("time,measure,value", *rows)
    assert read("time,measure,value", *rows, where={"Measure": "b"}).frame["value"].min() == 1


def test_wide_tables(read):
    reading = read("When,0051,0052,Total", *hourly("1,2,3", "4,,4", "5,6,11"))
    assert reading.report.shape == "wide"
    assert reading.frame.select("hospital_id", "value").rows() == [
        ("0051", 1), ("0051", 4), ("0051", 5), ("0052", 2), ("0052", 6),
    ]  # fmt: skip
    assert reading.report.rows - reading.report.rejected.total() == 5


def test_measures_are_not_taken_for_hospitals(read):
    with pytest.raises(InputError, match="columns"):
        read("time,present,waiting", *hourly("1,2", "3,4"))
    with pytest.raises(InputError, match=r"columns=..value"):
        read("time,hospital", *hourly("a", "a", "a"))


def test_a_column_named_id_is_ignored(read):
    reading = read("ds,id,y", *hourly("1,5", "2,6"))
    assert reading.frame.select("hospital_id", "value").rows() == [("series", 5), ("series", 6)]


def test_totals_among_hospitals_are_left_out(read):
    rows = [
        f"2025-01-01 00:00,{name},1" for name in ("Total Care Clinic", "Grand total", "B", "All hospitals")
    ]
    assert read("time,hospital,value", *rows).frame["hospital_id"].to_list() == ["B", "Total Care Clinic"]


@pytest.mark.parametrize(
    "hours",
    [
        (0, 1, 23),
        ("00:00", "1:00 AM", "11 pm"),
        ("0000", "0100", "2300"),
        ("0:00-1:00", "1:00 - 2:00", "23:00-24:00"),
    ],
)
def test_a_date_and_an_hour(read, hours):
    reading = read("Date,Hour,Count", *(f"2025-01-01,{hour},5" for hour in hours))
    assert reading.frame["time"].dt.hour().to_list() == [0, 1, 23]


def test_a_stray_year_is_left_out(read):
    reading = read(
        "time,value", *hourly(*range(20)), "3969-01-01 00:00,1", "2052-01-01 00:00,1", "1970-01-01 00:00,1"
    )
    assert reading.frame.height == 20
    assert reading.report.rejected.total() == 3


def test_dates_in_two_orders_are_refused(read):
    with pytest.raises(InputError, match=r"row 4.*other way round"):
        read("time,value", "13/01/2025,1", "14/01/2025,1", "01/15/2025,1")


def test_one_late_date_decides_the_order_of_a_long_column(read):
    rows = [f"03/04/2025 {n // 3600}:{n // 60 % 60:02}:{n % 60:02},1" for n in range(3000)]
    reading = read("time,value", *rows[:1501], "03/14/2025 0:00:00,1", *rows[1501:])
    assert reading.frame["time"].dt.month().unique().to_list() == [3]


def test_offsets_without_a_zone(read):
    rows = ("2025-07-01T00:00:00Z,1", "2025-07-01T03:00:00+02:00,2")
    assert read("time,value", *rows).frame["time"][1] == datetime(2025, 7, 1, 1, tzinfo=UTC)
    assert read("time,value", *rows, ignore_offset=True).frame["time"][1] == datetime(2025, 7, 1, 3)
    with pytest.raises(InputError, match="timezone="):
        read("time,value", *rows, "2025-07-01T04:00:00,3")


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("values", [(1, 2, 3, 4), (1, 2, 2, 4)])
def test_the_hour_that_repeats(read, values, backwards):
    rows = [f"2024-11-03 0{hour}:45,{value}" for hour, value in zip((0, 1, 1, 2), values, strict=True)]
    reading = read("time,value", *(rows[::-1] if backwards else rows), timezone=TORONTO)
    assert utc_hours(reading) == [4, 5, 6, 7]
    assert reading.frame["value"].to_list() == list(values)


def test_a_doubled_file_invents_no_reading_in_the_hour_that_repeats(read):
    rows = [f"2024-11-03 0{hour}:00,{hour}" for hour in range(4)]
    assert utc_hours(read("time,value", *rows, *rows, timezone=TORONTO)) == [4, 5, 7, 8]


def test_a_row_for_the_hour_that_is_skipped(read):
    reading = read("time,value", *(f"2024-03-10 0{hour}:00,{hour}" for hour in range(5)), timezone=TORONTO)
    assert utc_hours(reading) == [5, 6, 7, 8]
    assert reading.frame["value"].to_list() == [0, 1, 3, 4]
    assert reading.report.rejected == {SKIPPED_HOUR: 1}


@pytest.mark.parametrize("zone", [TORONTO, "Australia/Lord_Howe", "Asia/Kathmandu"])
def test_a_year_of_clock_times_comes_back_as_its_instants(zone):
    times = pl.datetime_range(datetime(2024, 1, 1), datetime(2025, 1, 1), "15m", time_zone="UTC", eager=True)
    frame = pl.DataFrame(
        {"time": times.dt.convert_time_zone(zone), "value": np.arange(len(times), dtype=float)}
    )
    clocks = frame.with_columns(pl.col("time").dt.replace_time_zone(None))
    assert_frame_equal(read_series(clocks, ReadOptions(timezone=zone)).frame.select("time", "value"), frame)


def test_arrivals_become_hourly_counts(read):
    rng = np.random.default_rng(0)
    start = datetime(2025, 1, 1)
    arrivals = [(start + timedelta(minutes=int(m)), "AB"[m % 2]) for m in rng.integers(0, 3000, 150)]
    arrivals += arrivals[:5]
    reading = read("Arrival time,Site,Age", *(f"{time},{site},{time.minute}" for time, site in arrivals))
    expected = Counter((site, time.replace(minute=0)) for time, site in arrivals)
    assert reading.report.shape == "arrivals"
    assert reading.frame.height == 2 * 50
    assert all(value == expected[site, time] for site, time, value, *_ in reading.frame.rows())
    assert reading.frame["value"].sum() == 155


def test_a_bare_list_of_times_and_a_hole_in_it(read):
    times = [
        datetime(2025, month, 1) + timedelta(minutes=n * n % 1439) for month in (1, 3) for n in range(300)
    ]
    reading = read("when", *map(str, times), timezone="Asia/Kolkata")
    assert reading.frame.height == 48
    assert reading.frame["time"].dt.minute().max() == 0
    assert "missing, not as zero" in reading.report.notes[-1]


def test_a_pandas_series_with_a_time_index():
    index = pd.date_range("2025-01-01", periods=3, freq="h", tz=TORONTO)
    frame = read_series(pd.Series([1, None, 3], index), ReadOptions()).frame
    assert frame["time"].to_list() == [index[0], index[2]]
    assert frame["time"].dtype.time_zone == TORONTO


def test_quebec_feed_equals_the_archive(data):
    columns = {
        "hospital_id": "No_permis_installation",
        "time": "Mise_a_jour",
        "value": "Nombre_total_de_patients_presents_a_lurgence",
    }
    feed = read_series(data / "quebec/feed", ReadOptions(columns=columns)).frame
    feed = feed.with_columns(pl.col("time").dt.truncate("1h"))
    archive = pl.read_parquet(data / "quebec/hourly.parquet").filter(pl.col("time") >= feed["time"].min())
    archive = archive.select(pl.col("hospital_id").cast(pl.String), "time", value="present").drop_nulls()
    assert_frame_equal(feed.drop("low", "high"), archive.sort("hospital_id", "time"), check_dtypes=False)
    named = read_series(
        data / "quebec/feed", ReadOptions(columns=columns | {"hospital_id": "Nom_installation"})
    )
    assert "HÔPITAL HONORÉ-MERCIER" in named.frame["hospital_id"]
    assert not named.frame["hospital_id"].str.contains("Total|Ensemble").any()


def test_cardiff(data):
    frame = read_series(data / "cardiff/arrivals.csv", ReadOptions(ignore_offset=True)).frame
    assert frame["value"].to_list() == pd.read_csv(data / "cardiff/arrivals.csv")["n_attendance"].tolist()
    assert frame["time"][0] == datetime(2014, 4, 1)


@pytest.mark.parametrize("end", ["2025-01-1", "2025-01-13 1", "2025-01-13 10:3", "2025-01-13 10:"])
def test_a_file_cut_inside_its_last_time(end, tmp_path):
    (tmp_path / "s.csv").write_text(f"value,time\n1,2025-01-13 08:30:00\n2,2025-01-13 09:30:00\n3,{end}")
    with pytest.raises(InputError, match="truncated"):
        read_series(tmp_path / "s.csv", ReadOptions())


@pytest.mark.parametrize("end", ["2025-01-14", "2025-01-14 0:00", "2025-01-14 00:00", "2025-01-14 00:00:00"])
def test_a_shorter_last_time_with_no_line_end_is_whole(end, tmp_path):
    (tmp_path / "s.csv").write_text(f"value,time\n1,2025-01-13 22:00:00\n2,2025-01-13 23:00:00\n3,{end}")
    assert read_series(tmp_path / "s.csv", ReadOptions()).frame["time"][-1] == datetime(2025, 1, 14)


@pytest.mark.parametrize("hour", ["{}", "{:02}:00"])
def test_hours_across_the_page_are_not_hospitals(read, hour):
    with pytest.raises(InputError, match="hours of the day"):
        read("date," + ",".join(map(hour.format, range(24))), *(f"2025-01-1{d}" + ",5" * 24 for d in "345"))


def test_the_column_that_picks_rows_is_no_hospital(read):
    reading = read("time,Ward,Nb", *hourly("3,10", "3,11"), *hourly("4,20", "4,21"), where={"ward": "4"})
    assert reading.frame.select("hospital_id", "value").rows() == [("series", 20), ("series", 21)]


def test_what_sas_and_reports_for_excel_write(read):
    reading = read("site,time,value", '="007",13JAN2025:08:00:00,5', '="007",13JAN25:09:00:00,6')
    assert reading.frame.drop("low", "high").rows() == [
        ("007", datetime(2025, 1, 13, 8), 5),
        ("007", datetime(2025, 1, 13, 9), 6),
    ]


def test_a_workbook_whose_early_dates_excel_swapped(tmp_path):
    def saved(*times):
        book = openpyxl.Workbook()
        for row in [("time", "value"), *((time, 1) for time in times)]:
            book.active.append(row)
        book.save(tmp_path / "s.xlsx")
        return read_series(tmp_path / "s.xlsx", ReadOptions())

    with pytest.raises(InputError, match=r"row 2.*swapped day and month"):
        saved(datetime(2025, 11, 1), datetime(2025, 12, 1), "13/01/2025 00:00")
    days = saved(datetime(2025, 1, 12), datetime(2025, 1, 13), "14/01/2025 00:00").frame["time"].dt.day()
    assert days.to_list() == [12, 13, 14]

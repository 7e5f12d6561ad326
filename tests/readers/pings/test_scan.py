import gzip
import traceback
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from carecast.errors import InputError
from carecast.readers.pings import scan, scan_pings, source
from carecast.readers.pings.sightings import near_campuses
from carecast.tabular import text
from carecast.tabular.datum import from_wgs84
from carecast.tabular.options import ReadOptions
from carecast.tabular.sources import origins
from tests.logs import HOSPITALS

START = 1_741_400_000
"""Two days before Toronto's clocks go forward."""


def near(lat, lon):
    return lat > 40.0900005


def pings(rows=6000):
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "uid": rng.integers(10**17, 10**17 + 50, rows),
            "lat": rng.uniform(39.7, 40.1, rows).round(6),
            "lon": rng.uniform(116.1, 116.7, rows),
            "timestamp": START + rng.integers(0, 7 * 86_400, rows),
            "accuracy": rng.integers(0, 30, rows),
        }
    )


def assert_scan_of(table, result, zone="UTC"):
    time = pl.from_epoch("timestamp").dt.cast_time_unit("us").dt.convert_time_zone(zone)
    accuracy = pl.col("accuracy").replace(0, None).cast(pl.Float32)
    expected = table.select(pl.col("uid").cast(pl.String), "lat", "lon", time=time, accuracy_m=accuracy)
    assert_frame_equal(result.pings, expected.filter(near(table["lat"], None)), rel_tol=0, abs_tol=1e-7)
    assert dict(result.quarters.rows()) == Counter(table["timestamp"] // 900)
    assert (result.first.timestamp(), result.last.timestamp()) == (
        table["timestamp"].min(),
        table["timestamp"].max(),
    )
    assert result.report.rows - result.report.rejected.total() == table.height


def stamped(layout, zone="America/Toronto"):
    return pl.from_epoch("timestamp").dt.convert_time_zone(zone).dt.to_string(layout)


TIMES = {
    "seconds": pl.col("timestamp"),
    "fractional": pl.col("timestamp").cast(pl.Float64),
    "milliseconds": pl.col("timestamp") * 1000,
    "nanoseconds": pl.col("timestamp") * 10**9,
    "datetime": pl.from_epoch("timestamp").dt.convert_time_zone("Asia/Tokyo"),
    "clock": pl.from_epoch("timestamp").dt.convert_time_zone("America/Toronto").dt.replace_time_zone(None),
    "zulu": stamped("%Y-%m-%dT%H:%M:%S%.3fZ", "UTC"),
    "offsets": stamped("%Y-%m-%d %H:%M:%S%:z"),
    "day first": stamped("%d/%m/%Y %H:%M:%S"),
    "12-hour": stamped("%-m/%-d/%Y %-I:%M:%S %p"),
}
WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "parquet": lambda table, path: table.write_parquet(path, row_group_size=1000),
    "jsonl": pl.DataFrame.write_ndjson,
}


@pytest.mark.parametrize("times", TIMES)
@pytest.mark.parametrize("form", WRITERS)
def test_every_form_gives_the_same_scan(form, times, tmp_path):
    WRITERS[form](pings().with_columns(TIMES[times]), tmp_path / "p")
    result = scan_pings(tmp_path / "p", ReadOptions(timezone="America/Toronto"), near)
    assert_scan_of(pings(), result, "America/Toronto")
    assert result.sample.height > 1000


@pytest.mark.parametrize("times", ["seconds", "nanoseconds", "clock", "zulu", "offsets", "day first"])
@pytest.mark.parametrize(
    "how",
    [{}, {"quote_style": "always", "line_terminator": "\r\n"}, {"separator": ";", "decimal_comma": True}],
)
def test_every_way_of_saving_a_csv_gives_the_same_scan(times, how, tmp_path):
    pings().with_columns(TIMES[times], note=pl.lit('a,"b"')).write_csv(tmp_path / "p", **how)
    options = ReadOptions(timezone="America/Toronto", date_order="dmy")
    assert_scan_of(pings(), scan_pings(tmp_path / "p", options, near), "America/Toronto")


DIRT = {
    f"7,0,0,{START},5": "the position (0, 0)",
    f"7,116.4,39.9,{START},5": "a latitude out of range, as if swapped with the longitude",
    f"7,39.9,516.4,{START},5": "coordinates out of range",
    f"7,39.9x,116.4,{START},5": "no latitude that can be read",
    f"7,39.9,,{START},5": "no longitude that can be read",
    f",39.9,116.4,{START},5": "no device id",
    f"NULL,40.099,116.4,{START},5": "no device id",
    f"00000000-0000-0000-0000-000000000000,39.9,116.4,{START},5": "no device id",
    "7,39.9,116.4,0,5": "an impossible or stray date",
    "7,40.099,116.4,63082281600,5": "an impossible or stray date",
    f"7,40.099,116.4,{START + 60 * 86_400},5": "an impossible or stray date",
    "7,39.9,116.4,soon,5": "a time that cannot be read",
    "7,39.9,116.4": "no time",
    f"7,39,9,116,4,{START},5": "more cells than the header",
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_dirty_rows_are_tallied_and_cost_only_themselves(pack, tmp_path):
    lines = pings().write_csv().splitlines()
    lines[4000:4000] = [*DIRT, ""]
    (tmp_path / "p").write_bytes(pack("\n".join(lines).encode()))
    result = scan_pings(tmp_path / "p", ReadOptions(), near)
    assert_scan_of(pings(), result)
    assert result.report.rejected == Counter(DIRT.values())
    assert "row 4001," in result.report.examples["the position (0, 0)"]


@pytest.mark.parametrize("times", ["seconds", "offsets"])
def test_a_damaged_file_reads_as_its_cells_do_as_text(times, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 20_000)
    rng = np.random.default_rng(1)
    table = pings(20_000).with_columns(TIMES[times]).cast(pl.String)
    for name in table.columns[1:]:
        for row in rng.integers(5000, 12_000, 200).tolist():
            cell = list(table[row, name])
            cell[rng.integers(len(cell))] = rng.choice(list("0123456789.-+ :Zex"))
            table[row, name] = "".join(cell)
    table.write_csv(tmp_path / "p")
    saved, held = (scan_pings(given, ReadOptions(timezone="UTC"), near) for given in (tmp_path / "p", table))
    assert_frame_equal(saved.pings, held.pings)
    assert_frame_equal(saved.quarters, held.quarters)
    assert saved.report.rejected == held.report.rejected
    assert saved.report.rejected.total() > 100


@pytest.mark.parametrize(
    "row",
    [
        "7;39,9;116.4;{}Z;5",
        "7;39.9;180.000000001;{}Z;5",
        "7;inf;16.4;{}Z;5",
        "7;nan;16.4;{}Z;5",
        "7;39.9;116.4;{}.Z;5",
    ],
)
def test_a_row_that_is_nearly_valid_is_left_out(row, tmp_path):
    lines = pings().with_columns(TIMES["zulu"]).write_csv(separator=";").splitlines()
    lines.insert(4000, row.format("2025-03-09T12:00:00"))
    (tmp_path / "p").write_text("\n".join(lines))
    assert scan_pings(tmp_path / "p", ReadOptions(), near).report.rejected.total() == 1


@pytest.mark.parametrize("order", [["timestamp"], ["uid", "timestamp"]], ids=" then ".join)
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_local_times_in_the_hour_that_repeats(form, order, tmp_path):
    midnight = 1_730_606_400  # In Toronto, on 3 November 2024.
    table = pings().with_columns(timestamp=midnight + pl.col("timestamp") % (4 * 3600)).sort(order)
    for number, part in enumerate(table.with_columns(TIMES["clock"]).iter_slices(1600)):
        WRITERS[form](part, tmp_path / f"{number}.{form}")
    result = scan_pings(tmp_path, ReadOptions(timezone="America/Toronto"), near)
    assert_scan_of(table, result, "America/Toronto")


def test_an_accuracy_that_is_no_number_is_mentioned():
    result = scan_pings(pings().with_columns(accuracy=pl.lit("30 ft")), ReadOptions(), near)
    assert result.pings["accuracy_m"].is_null().all()
    assert "no accuracy" in result.report.notes[0]


def test_faults_in_typed_columns():
    dirt = pl.DataFrame(
        {
            "uid": [None, 1, 1, 1],
            "lat": [39.9, np.nan, 39.9, 39.9],
            "lon": 116.4,
            "timestamp": [START, START, None, 2**62],
            "accuracy": 1,
        }
    )
    result = scan_pings(pl.concat([pings(), dirt], how="vertical_relaxed"), ReadOptions(), near)
    assert_scan_of(pings(), result)
    assert len(result.report.rejected) == 4


@pytest.mark.parametrize("datum", ["gcj02", "bd09"])
def test_pings_in_a_shifted_datum_are_kept_up_to_a_campus_margin(datum):
    rng = np.random.default_rng(0)
    table = pings().with_columns(lat=rng.uniform(39.89, 39.91, 6000), lon=rng.uniform(116.39, 116.42, 6000))
    lat, lon = from_wgs84(table["lat"], table["lon"], datum)
    kept = scan_pings(
        table.with_columns(lat=lat, lon=lon), ReadOptions(datum=datum), near_campuses(HOSPITALS, datum)
    ).pings

    def in_reach(rows):
        return rows[HOSPITALS.campuses.contacts(rows["lat"], rows["lon"], np.full(len(rows), 20.0)).ping]

    assert 100 < kept.height < 1000
    assert_frame_equal(
        *(in_reach(rows).select("lat", "lon") for rows in (kept, table)), rel_tol=0, abs_tol=1e-7
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.rename({"lat": "lon", "lon": "lat"}), "swapped"),
        (lambda t: t.with_columns(pl.col("timestamp") + 61_340_000_000), "impossible or stray date"),
        (lambda t: t.with_columns(pl.col("timestamp") // 1000), "impossible or stray date"),
        (lambda t: t.with_columns(pl.col("uid").cast(pl.Float64)), "rounded"),
        (lambda t: t.drop("uid"), "uid"),
    ],
)
def test_refusals_name_the_cause_and_no_one(change, cause, tmp_path):
    change(pings()).write_csv(tmp_path / "p")
    with pytest.raises(InputError, match=cause) as caught:
        scan_pings(tmp_path / "p", ReadOptions(), near)
    told = "".join(traceback.format_exception(caught.value))
    assert not any(str(cell)[:7] in told for cell in pings().row(0)[:3])


def test_a_file_cut_inside_its_last_time(tmp_path):
    (tmp_path / "p").write_text(pings().drop("accuracy").write_csv()[:-4])
    with pytest.raises(InputError, match="truncated"):
        scan_pings(tmp_path / "p", ReadOptions(), near)


def test_broken_json_lines_are_tallied(tmp_path):
    lines = pings().write_ndjson().splitlines()
    lines.insert(4000, lines[0][:30])
    (tmp_path / "p").write_text("\n".join(lines))
    result = scan_pings(tmp_path / "p", ReadOptions(), near)
    assert_scan_of(pings(), result)
    assert result.report.rejected == {"a line that is not a JSON object": 1}


def test_parts_of_different_types_with_reduce_and_progress(tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "REDUCE_ROWS", 40)
    monkeypatch.setattr(source, "PARQUET_SPAN_BYTES", 1)
    monkeypatch.setattr(source, "BATCH_ROWS", 700)
    table = pings()
    table[:2000].write_parquet(tmp_path / "1.parquet")
    table[2000:].cast({"uid": pl.String}).write_csv(tmp_path / "2.csv")
    table[:0].write_csv(tmp_path / "3.csv")
    shares, batches = [], []

    def reduce(kept):
        batches.append(kept.height)
        return kept

    assert_scan_of(table, scan_pings(tmp_path, ReadOptions(), near))
    scan.PingScanner(ReadOptions(), near, reduce).read_all(origins(tmp_path), shares.append)
    assert shares == sorted(shares)
    assert shares[-1] == 1
    assert len(batches) > 1


def test_a_column_named_utc_is_not_local_time():
    table = pl.DataFrame(
        {"caid": "a", "latitude": 40.099, "longitude": 116.4, "utc_timestamp": "2025-01-01 00:00:00"}
    )
    assert scan_pings(table, ReadOptions(timezone="Asia/Shanghai"), near).last == datetime(
        2025, 1, 1, tzinfo=UTC
    )


def test_nothing_near_is_an_empty_frame():
    result = scan_pings(pings(), ReadOptions(), lambda lat, lon: np.zeros(len(lat), bool))
    assert result.pings.shape == (0, 5)
    assert result.quarters["rows"].sum() == 6000


@pytest.mark.parametrize("day", ["2025-03-04", "2025-03", datetime(2025, 3, 4).date()])
def test_days_or_months_are_no_times_of_pings(day):
    log = pl.DataFrame({"uid": "phone", "lat": [41.0, 42.0], "lon": 2.0, "time": day})
    with pytest.raises(InputError, match="no time of day"):
        scan_pings(log, ReadOptions(), near)

import re

import polars as pl
import pytest

from carecast.readers.hospitals import read_hospitals
from carecast.tabular.options import ReadOptions


@pytest.fixture
def check(cli, tmp_path):
    def run(text, *arguments, fails=False):
        (tmp_path / "export.csv").write_text(text, "utf-8")
        result = cli("check", tmp_path / "export.csv", *arguments, fails=fails)
        return re.sub(" +", " ", result.stderr if fails else result.stdout)

    return run


SERIES = "Jour;Nb\n13/01/2025 0:00;5\n13/01/2025 1:00;6\n13/01/2025 2:00;n/d\n13/01/2025 4:00;7\n13/01/2025 5:00;7\n"


def test_a_series(check, tmp_path):
    shown = check(SERIES, "--timezone", "Europe/Paris", "-o", tmp_path / "clean.parquet")
    for fact in (
        "Kind: series",
        "semicolons",
        "4 of 5 used",
        "Date order: dmy",
        "2025-01-13T00:00+01:00 to 2025-01-13T05:00+01:00",
        "Europe/Paris",
        "2 of 6 steps of 1 hour have no reading; the longest gap is 2 hours, after 2025-01-13T01:00",
        "value Nb",
        "row 4",
    ):
        assert fact in shown
    assert pl.read_parquet(tmp_path / "clean.parquet")["value"].to_list() == [5, 6, 7, 7]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("name,lat,lon\nGeneral,45.5,-73.5\n", "hospitals"),
        ("Arrival,Start\n2025-01-01 10:00,2025-01-01 10:30\n", "visits"),
        ("when\n2025-01-01 10:07\n2025-01-01 10:30\n", "series, counted from a list of arrivals"),
        ("a,b\n1,2\n", "table"),
    ],
)
def test_kinds(check, text, kind):
    assert f"Kind: {kind}\n" in check(text)


def test_pings_show_no_id_and_no_position(check):
    shown = check(
        "caid,utc_timestamp,latitude,longitude\nphone7,1741400000,39.91,116.41\nphone7,1741410000,39.91,116.41\n"
    )
    assert "Kind: pings" in shown
    assert "2 of 4 steps of 1 hour have no ping" in shown
    assert not re.search(r"phone7|39\.9|116\.4", shown)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--column", "value"], "equals sign"),
        (["--column", "value=Nbb"], 'Did you mean "Nb"'),
        (["--column", "colour=Nb"], "NAME is one of"),
        (["--where", "Nb=99"], "No rows are left"),
        (["--date-order", "ydm"], "one of: dmy mdy ymd"),
        (["--date-order", "mdy"], "a time that cannot be read"),
        (["--timezone", "Paris"], "not a time zone"),
        (["--kind", "visits"], '--column "arrived_at'),
    ],
)
def test_mistaken_options(check, arguments, cause):
    assert cause in check(SERIES, *arguments, fails=True)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx", ".json"])
def test_hospitals_that_are_written_out_keep_their_outlines(check, tmp_path, suffix):
    check(
        'Etab,lat,lon,wkt,services\nNorth,,,"POLYGON ((-73.6 45.5, -73.59 45.5, -73.59 45.512345678, -73.6 45.5))",'
        "\nSouth,45.4,-73.5,,general;children\n",
        *("--column", "name=Etab", "-o", tmp_path / f"clean{suffix}"),
    )
    given, _ = read_hospitals(tmp_path / "export.csv", ReadOptions(columns={"name": "Etab"}))
    assert given[0].outline is not None
    assert list(read_hospitals(tmp_path / f"clean{suffix}")[0]) == list(given)

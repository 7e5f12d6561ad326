import json
from datetime import date, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

NOW = ("--now", "2025-04-30T23:50")


@pytest.fixture
def quebec(cli, data, tmp_path):
    cli(
        "init",
        tmp_path / "w",
        "--hospitals",
        data / "quebec" / "hospitals.csv",
        "--timezone",
        "America/Toronto",
    )
    return "-w", tmp_path / "w"


@pytest.fixture
def two(cli, tmp_path):
    (tmp_path / "h.csv").write_text("id,name,lat,lon\n01,North,45.5,-73.5\n02,South,45.4,-73.5\n")
    cli("init", tmp_path / "w", "--hospitals", tmp_path / "h.csv", "--timezone", "America/Toronto")
    return "-w", tmp_path / "w"


def test_quebec_from_published_counts_to_a_ranking(cli, data, quebec, tmp_path):
    series = data / "quebec" / "hourly.parquet"
    said = cli("ingest", "series", series, "--column", "value=present", "--metric", "present", *quebec).stdout
    assert "not registered" in said
    cli("update", *quebec, *NOW)
    ranked = json.loads(cli("recommend", "--from", "45.5089,-73.5617", "--json", *quebec, *NOW).stdout)
    services = dict(
        pl.read_csv(data / "quebec" / "hospitals.csv", infer_schema=False).select("id", "services").rows()
    )
    assert {services[entry["hospital_id"]] for entry in ranked} == {"general"}
    assert all(entry["distance_km"] < 10 and entry["crowding"] is not None for entry in ranked[:3])
    assert all(entry["wait_min"] is None for entry in ranked)

    (feed,) = json.loads(cli("status", "--json", *quebec, *NOW).stdout)["feeds"]
    assert len(feed["fresh"]) > 100
    assert "no recent data" in cli("status", *quebec, "--now", "2025-05-02").stdout
    cli("export", "forecasts", "-o", tmp_path / "f.parquet", *quebec)
    assert pl.read_parquet(tmp_path / "f.parquet")["hospital_id"].n_unique() > 100


def test_the_ministrys_files_ingest_as_published_and_their_mapping_is_remembered(cli, data, quebec, tmp_path):
    first, *later = sorted((data / "quebec" / "feed").iterdir())
    mapping = ("--column", "hospital_id=No_permis_installation", "--column", "time=Mise_a_jour")
    for metric, theirs in (("present", "presents_a_lurgence"), ("waiting", "en_attente_de_PEC")):
        value = ("--column", f"value=Nombre_total_de_patients_{theirs}")
        cli("ingest", "series", first, *mapping, *value, "--metric", metric, *quebec)
    assert "remembered" in cli("ingest", "series", *later, *quebec).stdout

    cli("export", "series", "-o", tmp_path / "s.parquet", *quebec)
    stored = pl.read_parquet(tmp_path / "s.parquet").with_columns(pl.col("time").dt.replace_time_zone(None))
    archive = pl.read_parquet(data / "quebec" / "hourly.parquet").filter(
        pl.col("time") >= stored["time"].min()
    )
    archive = archive.unpivot(
        ["present", "waiting"], index=["hospital_id", "time"], variable_name="metric"
    ).drop_nulls()
    assert_frame_equal(stored, archive, check_row_order=False, check_column_order=False, check_dtypes=False)


def test_series_are_matched_to_registered_hospitals(cli, two, tmp_path):
    source = tmp_path / "s.csv"
    source.write_text("time,North,02,Elsewhere\n2025-04-30 10:00,5,6,7\n2025-04-30 11:00,8,9,10\n")
    assert "--metric" in cli("ingest", "series", source, *two, fails=True).stderr
    said = cli("ingest", "series", source, "--metric", "present", *two).stdout
    assert "4 new readings" in said and "2 rows: the hospital is not registered (Elsewhere)" in said

    source.write_text(
        f"time,value\n2025-04-30 10:00,5\n2025-04-30 11:00,1\n{date.today() + timedelta(days=9)} 10:00,3\n"
    )
    assert "--hospital" in cli("ingest", "series", source, "--metric", "present", *two, fails=True).stderr
    said = cli("ingest", "series", source, "--metric", "present", "--hospital", "01", *two).stdout
    assert "1 already stored" in said and "1 reading conflicted" in said and "Left out 1 row" in said


def test_an_empty_workspace_answers_and_is_not_overwritten(cli, two, tmp_path):
    assert "No readings" in cli("status", *two).stdout
    assert "no readings" in cli("update", *two).stdout
    assert "carecast update" in cli("export", "forecasts", "-o", tmp_path / "f.csv", *two, fails=True).stderr
    again = cli("init", two[1], "--hospitals", tmp_path / "h.csv", "--timezone", "UTC", fails=True)
    assert "already holds" in again.stderr
    assert "not the demo's" in cli("demo", "--dir", two[1], "--no-serve", fails=True).stderr
    assert "not a workspace" in cli("status", "-w", tmp_path, fails=True).stderr


@pytest.mark.parametrize(
    "bad", [("--timezone", "Mars/Olympus"), ("--holidays", "XX-YY"), ("--roads", "none.pbf")]
)
def test_a_failed_init_leaves_nothing(cli, two, tmp_path, bad):
    cli("init", tmp_path / "new", "--hospitals", tmp_path / "h.csv", "--timezone", "UTC", *bad, fails=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["h.csv", "w"]


def test_count_and_the_workspace_agree_on_a_simulated_city(cli, tmp_path):
    city, workspace = tmp_path / "city", ("-w", tmp_path / "w")
    cli("simulate", city, "--days", 2, "--ping-gap-min", 30)
    where = ("--hospitals", city / "hospitals.geojson", "--timezone", "Europe/Paris")
    assert "Warm-up" in cli("count", city / "pings.parquet", *where, "-o", tmp_path / "a.csv").stdout
    cli("init", tmp_path / "w", *where)
    cli("ingest", "pings", city / "pings.parquet", *workspace)
    cli("export", "counts", "-o", tmp_path / "b.csv", *workspace)
    assert_frame_equal(pl.read_csv(tmp_path / "a.csv"), pl.read_csv(tmp_path / "b.csv"), abs_tol=0.011)


def test_the_demo_ranks_a_simulated_city_and_learns_its_share_of_phones(cli, tmp_path):
    said = cli("demo", "--dir", tmp_path, "--no-serve").stdout
    assert " 1. " in said and "(simulated)" in said

    from carecast.workspace import Workspace

    with Workspace(tmp_path).store.read() as session:
        scales = session.record("phone_scales", dict[str, float])
    assert list(scales.values()) == pytest.approx([1 / 0.4] * 8, rel=0.25)


def test_the_metric_picks_its_own_column_among_several(cli, two, tmp_path):
    (tmp_path / "s.csv").write_text("hospital_id,time,Present,waiting\n01,2025-04-30 10:00,40,7\n")
    for metric in ("waiting", "present"):
        cli("ingest", "series", tmp_path / "s.csv", "--metric", metric, *two)
    cli("export", "series", "-o", tmp_path / "out.csv", *two)
    assert dict(pl.read_csv(tmp_path / "out.csv")["metric", "value"].rows()) == {"present": 40, "waiting": 7}

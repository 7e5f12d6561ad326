import json
import re
from datetime import datetime, timedelta

import polars as pl
import pytest

from benchmarks.workspaces import new_workspace
from carecast.errors import WorkspaceError
from carecast.hospitals import Hospital, Hospitals
from carecast.settings import Region


@pytest.fixture
def folder(cli, tmp_path):
    table = tmp_path / "hospitals.csv"
    table.write_text("name,lat,lon,emergency\n[bold]Near\x1b[2J,-33.87,151.2,no\nFar,-33.9,151.2,yes\n")
    cli("init", tmp_path / "w", "--hospitals", table, "--timezone", "Australia/Sydney")
    return tmp_path / "w"


def test_it_works_with_no_data(cli, folder):
    noon = ("--now", "2025-03-10T12:00")
    out = cli("recommend", "-w", folder, "--from", "-33.86, 151.2", *noon).stdout
    call, signs, nearest = out.splitlines()[:3]
    assert call == "In an emergency, call your local emergency number." and "chest pain" in signs
    assert nearest.startswith("Nearest emergency department: Far")
    assert "1. [bold]Near" in out and "\x1b" not in out
    assert "no recent data" in out and "straight-line" in out
    (entry,) = json.loads(
        cli("recommend", "-w", folder, "--from", "-33.86,151.2", "--json", "--limit", 1, *noon).stdout
    )
    assert [entry[name] for name in ("wait_min", "crowding", "as_of")] == [None] * 3
    assert entry["distance_km"] == pytest.approx(1.11, abs=0.01)


@pytest.mark.parametrize(
    ("origin", "cause"),
    [("here", "LAT,LON"), ("-33.86,151.2,7", "LAT,LON"), ("151.2,-33.86", "swap"), ("48.85,2.35", "outside")],
)
def test_a_bad_position_gets_its_cause_and_the_guidance(cli, folder, origin, cause):
    done = cli("recommend", "-w", folder, "--from", origin, "--json", fails=True)
    assert cause in done.stderr and "emergency number" in done.stderr
    assert origin not in done.stderr and not done.stdout


def test_a_refusal_still_says_to_call_now_however_the_emergency_is_spelled(cli, folder):
    done = cli("recommend", "-w", folder, "--from", "here", "--need", "Urgences", fails=True)
    assert "Call your local emergency number now" in done.stderr


def test_an_emergency_answer_does_not_depend_on_the_waits(cli, folder, monkeypatch):
    def broken(*_):
        raise WorkspaceError("The wait model is damaged.")

    monkeypatch.setattr("carecast.products.waits.outlook.expected_waits", broken)
    command = ("recommend", "-w", folder, "--from", "-33.86,151.2")
    assert "damaged" in cli(*command, fails=True).stderr
    assert "1. Far" in cli(*command, "--need", "emergency").stdout


def ingest(cli, folder, metric, values):
    """Hourly readings of each hospital, up to 09:00 on 10 March 2025."""
    table = folder.parent / "series.csv"
    rows = [
        f"{name},{datetime(2025, 3, 10, 9) - timedelta(hours=back)},{value}"
        for name, readings in values.items()
        for back, value in enumerate(reversed(readings))
    ]
    table.write_text("\n".join(["hospital_id,time,value", *rows]))
    cli("ingest", "series", table, "--metric", metric, "-w", folder)
    return "recommend", "-w", folder, "--from", "-33.86,151.2", "--now", "2025-03-10T09:00"


def test_the_time_until_seen_leads_an_entry_and_its_parts_add_up(cli, folder):
    out = cli(*ingest(cli, folder, "wait_min", {"Far": [10.45]})).stdout
    assert re.search(r"1. Far\n +Seen in about 21 min: about 11 min away .*, then a wait of 10 min\n", out)


def test_a_hospital_that_has_been_empty_for_days_is_not_quiet(cli, folder):
    entries = json.loads(cli(*ingest(cli, folder, "present", {"Far": [0] * 100}), "--json").stdout)
    assert [entry["crowding"] for entry in entries] == [None, None]
    assert "keeps repeating" in entries[1]["reason"]


@pytest.mark.parametrize(
    "command",
    [
        ("recommend",),
        ("recommend", "--json"),
        ("recommend", "--need", "emergency"),
        ("recommend", "--need", "unheard of"),
        ("route", "--to", "Far"),
        ("route", "--to", "Far", "--geojson"),
    ],
)
def test_every_answer_from_a_simulated_workspace_says_so(cli, tmp_path, command):
    hospitals = Hospitals([Hospital(id="far", name="Far", lat=-33.9, lon=151.2)])
    new_workspace(tmp_path / "w", hospitals, [Region(timezone="UTC", simulated=True)])
    done = cli(*command, "-w", tmp_path / "w", "--from", "-33.86,151.2", fails="unheard of" in command)
    assert "simulated" in done.stdout[:150] + done.stderr


def test_quebec_ranks_nearby_general_departments_first(cli, data, tmp_path):
    folder, now = tmp_path / "w", ("--now", "2025-04-30T23:50")
    cli("init", folder, "--hospitals", data / "quebec/hospitals.csv", "--timezone", "America/Toronto")
    hourly = pl.read_parquet(data / "quebec/hourly.parquet")
    hourly.filter(pl.col("time") >= datetime(2025, 2, 1)).write_parquet(tmp_path / "lately.parquet")
    series = (tmp_path / "lately.parquet", "--column", "value=present", "--metric", "present")
    cli("ingest", "series", *series, "-w", folder)
    cli("update", "-w", folder, *now)
    done = cli("recommend", "-w", folder, "--from", "45.5089,-73.5617", "--json", "--limit", 200, *now)
    entries = json.loads(done.stdout)
    assert len(entries) == 108  # Seven of the 115 are for children, the heart or mental health.
    assert max(entry["distance_km"] for entry in entries[:3]) < 3
    assert max(entry["distance_km"] for entry in entries[:10]) < 10
    assert all(e["crowding"] and e["reason"] and e["wait_min"] is None for e in entries[:10])

    def first_ten(origin, *more):
        return json.loads(cli("recommend", "-w", folder, "--from", origin, "--json", *more, *now).stdout)

    assert "RIMOUSKI" in first_ten("48.449,-68.524", "--need", "children")[0]["name"]
    assert "LE ROYER" in first_ten("49.317,-67.60")[0]["name"]  # Not Matane, across the St Lawrence.
    (shut,) = [entry for entry in first_ten("46.55,-72.10") if "FORTIERVILLE" in entry["name"]]
    assert shut["rank"] > 1 and shut["crowding"] is None and "may be closed" in shut["reason"]

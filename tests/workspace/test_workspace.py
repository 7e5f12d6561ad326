"""The public class, as a program uses it."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import msgspec
import polars as pl
import psycopg
import pytest

import carecast
from benchmarks.workspaces import everything
from carecast.forecasting.auto import Auto
from carecast.inputs import INPUTS
from carecast.products import PRODUCTS
from carecast.store.link import Link
from carecast.waits.model import FittedWaits
from carecast.workspace.catalog import TABLES
from tests.logs import HOSPITALS, at
from tests.store.workspaces import add_pings, day_of_pings, visit_log

NOW = at(24 * 4)
HERE = (39.9, 116.39)
SERIES = pl.DataFrame(
    {"hospital_id": "east", "time": map(at, range(97)), "value": [3.5 + hour % 24 for hour in range(97)]}
)


@pytest.fixture(scope="module")
def city(tmp_path_factory, new_url):
    made = carecast.Workspace.create(tmp_path_factory.mktemp("city"), HOSPITALS, "UTC", database=new_url())
    made.ingest("series", SERIES, metric="present")
    made.ingest("visits", visit_log([f"visit-{number}" for number in range(150)], first_h=59))
    add_pings(made, day_of_pings(3, ["a", "b"]))
    for hours in (2, 0):
        assert not made.update(NOW - timedelta(hours=hours)).failures
    return made


def select(city, query):
    if (link := city.folder / "database.toml").exists():
        connection = psycopg.connect(msgspec.toml.decode(link.read_bytes(), type=Link).url)
    else:
        connection = sqlite3.connect(city.folder / "carecast.db")
    with closing(connection):
        return connection.execute(query).fetchall()


@pytest.mark.parametrize(
    "table", ["hospitals", "readings", "visits", "counts", "forecasts", "waits", "scores"]
)
def test_sql_gives_the_figures_of_the_export(city, table):
    exported = city.export(table)
    times = [isinstance(kind, pl.Datetime) for kind in exported.dtypes]

    def plain(row):
        cells = [
            datetime.fromisoformat(str(cell)).timestamp() if time and cell else cell
            for cell, time in zip(row, times, strict=True)
        ]
        return repr([float(cell) if isinstance(cell, int) else cell for cell in cells])

    found = select(city, f"""SELECT "{'", "'.join(exported.columns)}" FROM {table}""")
    assert found and sorted(map(plain, found)) == sorted(map(plain, exported.rows()))


def test_each_row_knows_its_ingest(city):
    kinds = dict(city.ingests().select("id", "kind").rows())
    for rows, kind in (
        ("readings WHERE source = 'published'", "series"),
        ("visits", "visits"),
        ("counts", "pings"),
    ):
        assert [kinds[id_] for (id_,) in select(city, f"SELECT DISTINCT ingest FROM {rows}")] == [kind]


def test_a_recommendation_is_the_commands(city, cli):
    table = city.recommend(*HERE, now=NOW)
    told = json.loads(
        cli("recommend", "--from", "39.9,116.39", "--json", "--now", NOW, "-w", city.folder).stdout
    )
    assert set(table.columns) == set(told[0]) and len(told) == 2
    for name in ("rank", "hospital_id", "travel_min", "wait_min", "crowding", "reason"):
        assert table[name].to_list() == [entry[name] for entry in told]
    with pytest.raises(carecast.InputError, match="emergency"):
        city.recommend(-33.9, 18.4, now=NOW)


def test_one_hospitals_conditions_outlook_and_route(city):
    assert city.conditions("east", NOW).count == 3.5
    assert city.conditions("east", NOW - timedelta(hours=1)).count == 26.5
    assert city.outlook("east", NOW).filter(time=NOW + timedelta(hours=12))["count"].item() == pytest.approx(
        15.5, abs=2
    )
    trip = city.travel_times(*HERE).filter(hospital_id="east").row(0, named=True)
    assert trip["basis"] == "straight_line"
    assert city.route(*HERE, "east").travel_min == pytest.approx(trip["travel_min"], abs=0.1)
    assert city.find("West")[0].name == "West"
    with pytest.raises(carecast.InputError, match="No hospital has the id"):
        city.conditions("north")


def test_serving_fits_nothing_and_still_has_the_publics_forecast(city, monkeypatch):
    fitted = []
    monkeypatch.setattr(Auto, "predict", lambda *_: fitted.append("forecast"))
    monkeypatch.setattr(FittedWaits, "fit", lambda *_, **__: fitted.append("waits"))
    later = NOW + timedelta(minutes=80)
    published = city.published(later)
    assert published.profile(published.positions["east"], later).count.ahead[8].q90 is not None
    assert fitted == []


def test_a_table_about_people_expires_and_is_erased():
    """A hash, or a column that a visit log has, marks a table as one."""
    telling = {"visit_id", "uid", "device", "arrived_at", "started_at"}
    owned = {table.name: each for each in INPUTS for table in each.tables}
    for table in TABLES:
        assert table.personal or not (telling & set(table.columns) or pl.UInt64 in table.columns.values()), (
            table.name
        )
        if table.personal:
            assert table.name in owned, "only an input may keep rows about people"
            assert owned[table.name].person and owned[table.name].expire and owned[table.name].forget, (
                table.name
            )
    assert len({table.name for table in TABLES}) == len(TABLES) > len(PRODUCTS)


def test_every_table_of_visits_lets_go_of_a_forgotten_and_of_an_expired_one(tmp_path, monkeypatch):
    monkeypatch.setattr("carecast.inputs.visits.expiry.GRACE", timedelta(0))
    made = carecast.Workspace.create(tmp_path, HOSPITALS, "UTC")
    log = visit_log(["first", "second"])
    for export in (log, log.with_columns(ended_at=at(9))):
        made.ingest("visits", export)
    made.forget("visit", "first", "west")
    personal = [table.name for table in TABLES if table.personal]

    def hashes():
        tables = everything(made)
        return {id_ for name in personal for id_ in tables[name].get_column("visit_id", default=[])}

    assert len(hashes()) == 1
    made.ingest("visits", visit_log(list("abcdefgh"), first_h=24 * 500), warn=False)
    made.update(datetime.now(UTC) + timedelta(days=40))
    tables = everything(made)
    assert len(hashes()) == 8 and not any(
        tables[name].filter(pl.col("time") < at(24 * 30)).height for name in personal
    )


def test_the_record_of_ingests_has_no_id_query_or_password(tmp_path, cli):
    made = carecast.Workspace.create(tmp_path / "w", HOSPITALS, "UTC")
    log = visit_log(["zq-1", "zq-2", "zq-3"])
    with closing(sqlite3.connect(tmp_path / "ward.db")) as connection, connection:
        connection.execute("CREATE TABLE visits (visit_id, hospital_id, arrived_at, started_at, ended_at)")
        connection.executemany("INSERT INTO visits VALUES (?, ?, ?, ?, ?)", log.cast(pl.String).rows())
    log[0].write_csv(tmp_path / "zq-1.csv")
    log.write_csv(tmp_path / "monday.csv")
    made.ingest(
        "visits", f"sqlite:///{tmp_path}/ward.db", query="SELECT * FROM visits WHERE visit_id != 'zq-2'"
    )
    made.ingest("visits", tmp_path / "zq-1.csv")
    made.ingest(
        "visits", tmp_path / "monday.csv", where={"visit_id": "zq-3"}, timezone="Asia/Tokyo", warn=False
    )
    told = cli("ingests", "-w", made.folder).stdout
    assert "monday.csv" in told and "--timezone Asia/Tokyo" in told
    assert len(json.loads(cli("ingests", "--json", "-w", made.folder).stdout)) == 3
    assert "zq" not in repr(
        [getattr(part, "rows", lambda part=part: part)() for part in everything(made).values()]
    )

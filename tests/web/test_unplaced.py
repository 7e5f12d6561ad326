"""A hospital with no position has its own figures, and patients never learn of it."""

import re
import shutil

import polars as pl
import pytest
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient

from carecast import InputError, Workspace
from carecast.web.app import create_app
from tests.web.conftest import NOW

NAME, ID = "Hidden Infirmary", "hidden-one"
HERE = {"lat": 47.008, "lon": 2.612}


def assert_only_staff_see_it(workspace):
    key = {"Authorization": f"Bearer {workspace.keys.add('desk', 'view')}"}
    with TestClient(create_app(workspace, NOW)) as site:
        for route in iter_route_contexts(site.app.routes):
            if "GET" in (route.methods or ()):
                path = re.sub(r"\{\w+:path\}", ID, route.path).format(table="readings", file="waits.csv")
                for query in ({}, {"hospital": ID, "hospital_id": ID}):
                    assert NAME not in (public := site.get(path, params=query)).text, path
                    assert ID not in public.text or public.status_code >= 400, path
                    assert (
                        max(public.status_code, site.get(path, params=query, headers=key).status_code) < 500
                    )
        for mode in ("car", "transit"):
            for emergency in (False, True):
                answer = site.post(
                    "/api/v1/recommendations", json=HERE | {"mode": mode, "emergency": emergency}
                )
                assert answer.status_code == 200 and ID not in answer.text and "112" in answer.text
        assert site.post("/api/v1/routes", json=HERE | {"hospital_id": ID}).status_code == 404
        found = site.post("/api/v1/places", json={"query": "Hidden"})
        assert found.status_code == 200 and NAME not in found.text
        listed = site.get("/api/v1/hospitals", headers=key).json()["hospitals"][-1]
        assert (listed["hospital_id"], listed["lat"], listed["lon"]) == (ID, None, None)
        for page in (f"/ops/performance?hospital={ID}", f"/ops/board/{ID}", f"/ops/hospitals/{ID}"):
            assert NAME in site.get(page, headers=key).text
    with pytest.raises(InputError, match="no position"):
        workspace.route(*HERE.values(), ID)


@pytest.fixture
def visits(city):
    log = pl.read_csv(city.folder.parent / "inputs" / "visits.csv")
    return log.filter(hospital_id=city.hospitals.ids[0]).with_columns(hospital_id=pl.lit(ID)).tail(300)


def test_a_table_of_names_makes_a_workspace_for_its_own_staff(tmp_path, cli, visits):
    (names := tmp_path / "h.csv").write_text(f"id,name,emergency\n{ID},{NAME},yes\n")
    folder = tmp_path / "w"
    said = cli(
        "init", folder, "--hospitals", names, "--timezone", "Europe/Paris", "--emergency-number", "112"
    )
    assert "never shown or offered to patients" in said.stdout
    workspace = Workspace(folder)
    workspace.ingest("visits", visits, warn=False)
    assert not workspace.update(NOW).failures
    assert workspace.export("hospitals")["lat"].to_list() == [None]
    assert_only_staff_see_it(workspace)

    cli("hospitals", "edit", ID, "capacity=30", "-w", folder)
    cli("hospitals", "edit", ID, "lat=47.01", "lon=2.6", "-w", folder)
    cli("hospitals", "sync", names, "-w", folder)
    assert Workspace(folder).recommend(*HERE.values(), now=NOW)["hospital_id"].to_list() == [ID]


def test_one_among_others_changes_no_answer_and_a_blank_that_is_a_slip_is_refused(
    city, tmp_path, cli, visits
):
    folder = shutil.copytree(city.folder, tmp_path / "w")
    cli("hospitals", "add", f"id={ID}", f"name={NAME}", "emergency=yes", "-w", folder)
    workspace = Workspace(folder)
    for mode in ("car", "transit"):
        was, now = (each.recommend(*HERE.values(), mode, now=NOW) for each in (city, workspace))
        assert now.equals(was)
    workspace.ingest("visits", visits, warn=False)
    workspace.ingest("pings", city.folder.parent / "inputs" / "pings.parquet", now=NOW, warn=False)
    assert not workspace.export("counts").filter(hospital_id=ID)["outpatients"].count()
    assert_only_staff_see_it(workspace)

    cli("hospitals", "list", "-w", folder, "-o", listed := tmp_path / "h.csv")
    assert "Nothing changed" in cli("hospitals", "sync", listed, "-w", folder).stdout
    with pytest.raises(InputError, match="no position"):
        Workspace.create(tmp_path / "other", listed, "Europe/Paris")
    pl.read_csv(listed).with_columns(lat=None, lon=None, outline=None).write_csv(listed)
    assert "no position" in cli("hospitals", "sync", listed, "-w", folder, fails=True).stderr

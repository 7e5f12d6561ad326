import shutil
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from carecast.pipeline import ingest
from carecast.pipeline.update import update
from carecast.pipeline.upkeep.create import create_workspace
from carecast.settings import Region
from carecast.simulate.city import Scenario
from carecast.simulate.files import write_city
from carecast.store.workspace import Workspace
from carecast.tabular.options import ReadOptions
from carecast.web.server import serving

NOW = datetime(2025, 3, 12, 14, 20, tzinfo=ZoneInfo("Europe/Paris"))


@pytest.fixture(scope="session")
def city(tmp_path_factory):
    """A simulated workspace at NOW, with pings, visits, roads and buses. Write only to `own_city`."""
    folder = tmp_path_factory.mktemp("city")
    made = write_city(folder / "inputs", NOW, Scenario(days=9, phone_share=0.15))
    region = Region(timezone="Europe/Paris", emergency_number="112", simulated=True)
    create_workspace(folder / "w", made.hospitals, region, roads=made.roads, transit=made.transit, now=NOW)
    workspace = Workspace(folder / "w")
    ingest.pings(workspace, folder / "inputs" / "pings.parquet", ReadOptions(), NOW)
    ingest.visits(workspace, folder / "inputs" / "visits.csv", ReadOptions())
    update(workspace, NOW)
    return workspace


@pytest.fixture
def own_city(city, tmp_path):
    return Workspace(shutil.copytree(city.folder, tmp_path / "city"))


@pytest.fixture(scope="session")
def served(city):
    """The address of `city`, served on loopback."""
    with serving(city, now=NOW) as url:
        yield url

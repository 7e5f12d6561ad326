import shutil
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from carecast.simulate.city import Scenario
from carecast.simulate.files import write_city
from carecast.web.server import serving
from carecast.workspace import Workspace

NOW = datetime(2025, 3, 12, 14, 20, tzinfo=ZoneInfo("Europe/Paris"))


@pytest.fixture(scope="session")
def city(tmp_path_factory):
    """A simulated workspace at NOW, with pings, visits, roads and buses. Write only to `own_city`."""
    folder = tmp_path_factory.mktemp("city")
    made = write_city(folder / "inputs", NOW, Scenario(days=9, phone_share=0.15))
    region = {"emergency_number": "112", "simulated": True}
    workspace = Workspace.create(
        folder / "w",
        made.hospitals,
        "Europe/Paris",
        roads=made.roads,
        transit=made.transit,
        now=NOW,
        **region,
    )
    workspace.ingest("pings", folder / "inputs" / "pings.parquet", now=NOW, warn=False)
    workspace.ingest("visits", folder / "inputs" / "visits.csv", warn=False)
    workspace.update(NOW)
    return workspace


@pytest.fixture
def own_city(city, tmp_path):
    return Workspace(shutil.copytree(city.folder, tmp_path / "city"))


@pytest.fixture(scope="session")
def served(city):
    """The address of `city`, served on loopback."""
    with serving(city, now=NOW) as url:
        yield url

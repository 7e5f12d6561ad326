"""Make a workspace."""

import shutil
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from carecast.crowd.rules import CountingRules
from carecast.errors import WorkspaceError
from carecast.forecasting.days import Calendar
from carecast.hospitals import Hospitals
from carecast.pipeline.forecasts import Forecasting
from carecast.pipeline.travel import add_roads, add_transit
from carecast.pipeline.waits import Waits
from carecast.recommend.settings import RankingSettings
from carecast.settings import Region
from carecast.store.workspace import SETTINGS_FILE, Workspace


def create_workspace(
    folder: Path,
    hospitals: Hospitals,
    region: Region,
    *,
    roads: Path | None = None,
    transit: Path | None = None,
    now: datetime | None = None,
) -> list[str]:
    """Returns sentences on the roads and the timetable. It is built aside, so a failure leaves nothing behind."""
    if (folder / SETTINGS_FILE).exists():
        raise WorkspaceError(f"{folder} already holds a workspace. Choose another folder.")
    Calendar(region.holidays)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".carecast-", dir=folder if folder.is_dir() else folder.parent) as scratch:
        workspace = Workspace.create(
            scratch, hospitals, [region, CountingRules(), Forecasting(), Waits(), RankingSettings()]
        )
        notes = add_roads(workspace, roads) if roads else []
        notes += add_transit(workspace, transit, now) if transit else []
        # The settings file goes last: it is what makes the folder a workspace.
        parts = sorted(Path(scratch).iterdir(), key=lambda part: part.name == SETTINGS_FILE)
        if taken := [part.name for part in parts if (folder / part.name).exists()]:
            raise WorkspaceError(f"{folder} already has {', '.join(taken)}. Choose another folder.")
        folder.mkdir(exist_ok=True)
        for part in parts:
            shutil.move(part, folder)
    return notes

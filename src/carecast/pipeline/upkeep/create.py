"""Make a workspace."""

from datetime import datetime
from pathlib import Path

from carecast.crowd.rules import CountingRules
from carecast.forecasting.days import Calendar
from carecast.hospitals import Hospitals
from carecast.pipeline.answers.disclosure import Disclosure
from carecast.pipeline.issuing.forecasts import Forecasting
from carecast.pipeline.issuing.surges import Surges
from carecast.pipeline.issuing.waits import Waits
from carecast.pipeline.retention import Retention
from carecast.pipeline.travel import add_roads, add_transit
from carecast.recommend.settings import RankingSettings
from carecast.service.inbox import InboxSettings
from carecast.settings import Region
from carecast.store.copying import built_aside
from carecast.store.workspace import Workspace


def create_workspace(
    folder: Path,
    hospitals: Hospitals,
    region: Region,
    *,
    roads: Path | None = None,
    transit: Path | None = None,
    now: datetime | None = None,
    database_url: str | None = None,
) -> list[str]:
    """Returns sentences on the roads and the timetable. It is built aside, so a failure leaves nothing behind."""
    Calendar(region.holidays)
    with built_aside(folder, database_url) as scratch:
        workspace = Workspace.create(
            scratch,
            hospitals,
            [
                region,
                CountingRules(),
                Forecasting(),
                Waits(),
                Retention(),
                RankingSettings(),
                Disclosure(),
                Surges(),
                InboxSettings(),
            ],
        )
        notes = add_roads(workspace, roads) if roads else []
        notes += add_transit(workspace, transit, now) if transit else []
    return notes

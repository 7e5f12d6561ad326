"""A workspace's roads and timetable."""

from datetime import datetime
from os import PathLike

from carecast.hospitals import Hospitals
from carecast.store.workspace import Session, Workspace
from carecast.times import moment
from carecast.travel import Travel, TravelSettings, storage


def open_travel(session: Session, kept: Travel | None = None) -> Travel:
    workspace = session.workspace
    return storage.open_travel(workspace.folder, session.hospitals, workspace.settings(TravelSettings), kept)


def refresh_travel(workspace: Workspace) -> None:
    storage.refresh_travel(workspace.folder, _hospitals(workspace))


def add_roads(workspace: Workspace, path: str | PathLike[str]) -> list[str]:
    return storage.add_roads(workspace.folder, _hospitals(workspace), path)


def add_transit(
    workspace: Workspace, path: str | PathLike[str], now: str | datetime | None = None
) -> list[str]:
    return storage.add_transit(workspace.folder, _hospitals(workspace), path, moment(now, workspace.zone))


def _hospitals(workspace: Workspace) -> Hospitals:
    with workspace.read() as session:
        return session.hospitals

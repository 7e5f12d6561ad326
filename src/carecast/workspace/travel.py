"""A workspace's roads and timetable."""

from carecast.store.store import Session, Store
from carecast.travel import Travel, TravelSettings, storage


def open_travel(session: Session, kept: Travel | None = None) -> Travel:
    return storage.open_travel(
        session.store.folder, session.hospitals, session.store.settings(TravelSettings), kept
    )


def refresh_travel(store: Store) -> None:
    with store.read() as session:
        hospitals = session.hospitals
    storage.refresh_travel(store.folder, hospitals)

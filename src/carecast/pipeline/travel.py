"""A workspace's roads and timetable."""

from carecast.recommend.travel import Travel
from carecast.store.workspace import Session


def open_travel(session: Session) -> Travel:
    return Travel(session.hospitals)

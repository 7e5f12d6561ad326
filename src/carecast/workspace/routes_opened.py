"""Keep the count of routes opened across restarts. Nothing about a client is stored."""

from carecast.recommend.advice import RoutesOpened
from carecast.recommend.settings import RankingSettings
from carecast.store.store import Store

_RECORD = "routes_opened"


def load_routes_opened(store: Store) -> RoutesOpened:
    with store.read() as session:
        positions = {id_: position for position, id_ in enumerate(session.hospitals.ids)}
        stored = session.record(_RECORD, list[tuple[str, float, float]]) or []
    routes = [(positions[id_], opened_s, ends_s) for id_, opened_s, ends_s in stored if id_ in positions]
    return RoutesOpened(store.settings(RankingSettings), routes)


def save_routes_opened(store: Store, opened: RoutesOpened) -> None:
    """Replace the stored count. Times are cut to the minute. It does not wait for another writer."""
    with store.write(quiet=True, wait_s=0) as session:
        ids = session.hospitals.ids
        routes = [(ids[row], start_s // 60 * 60, end_s // 60 * 60) for row, start_s, end_s in opened.routes()]
        session.save_record(_RECORD, routes)

"""Tell a webhook of each surge once. Its URL is a secret, so it is in no log, error or page."""

import html
import logging
import threading
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar
from urllib.error import URLError

import msgspec

from carecast.errors import CarecastError
from carecast.products.declaration import Product, Updated
from carecast.products.surges import WARNINGS, Surges, Watch, watch
from carecast.store.store import Session, Store

logger = logging.getLogger(__name__)

TIMEOUT_S = 10.0
_PRESENT = timedelta(hours=1)
"""An update for a time further than this from the clock is a replay."""
_CALM = timedelta(hours=3)
_FORGOTTEN = timedelta(hours=24)
_CLAIM = timedelta(minutes=5)
_NAMED = 20


class Episode(msgspec.Struct):
    id: str
    active_at: datetime
    """When a surge was last at least possible."""
    unsent: dict[str, Any] | None
    claimed_at: datetime | None = None
    """An update is sending it, so another must not. The claim lapses, in case that one was killed."""


class Deliveries(msgspec.Struct):
    record: ClassVar[str] = "surges/episodes"

    episodes: dict[str, Episode] = {}
    """The open ones, by hospital id."""
    tried_at: datetime | None = None
    problem: str | None = None
    """Why the last try failed."""


def deliveries(session: Session) -> Deliveries:
    return session.record(Deliveries.record, Deliveries) or Deliveries()


def warn_of_surges(store: Store, now: datetime) -> list[str]:
    """Call it after an update's transaction. It never raises, and returns sentences for the user."""
    try:
        url = store.settings(Surges).webhook_url
        if not url or abs(datetime.now(UTC) - now) > _PRESENT:
            return []
        due, problem = _deliver(store, url, now.astimezone(UTC))
    except Exception as error:  # The forecasts are stored by now, and the update has not failed.
        due, problem = 0, str(error) if isinstance(error, CarecastError) else type(error).__name__
    if problem:
        logger.warning("Surge warnings were not sent", extra={"problem": problem})
        return [f"Surge warnings were not sent, and the next update tries again: {problem.rstrip('.')}."]
    return [f"Surge warnings sent to the webhook: {due:,}."] if due else []


def _deliver(store: Store, url: str, now: datetime) -> tuple[int, str | None]:
    with store.read() as session:
        seen = watch(session, now)
    with store.write(quiet=True) as session:
        state = deliveries(session)
        _follow(state.episodes, seen, now)
        due = {}
        for episode in state.episodes.values():
            if episode.unsent and (episode.claimed_at is None or now - episode.claimed_at > _CLAIM):
                episode.claimed_at, due[episode.id] = now, episode.unsent
        session.save_record(Deliveries.record, state)
    if not due:
        return 0, None
    problem = _post(url, _message(list(due.values()), store.region.simulated))
    with store.write(quiet=True) as session:
        state = deliveries(session)
        state.tried_at, state.problem = now, problem
        for episode in state.episodes.values():
            if episode.id in due:
                episode.claimed_at, episode.unsent = None, episode.unsent if problem else None
        session.save_record(Deliveries.record, state)
    return len(due), problem


def _follow(episodes: dict[str, Episode], seen: Watch, now: datetime) -> None:
    """Open and close episodes. It takes hours of real calm to close one, so a wavering chance warns once."""
    for id_ in [id_ for id_, episode in episodes.items() if now - episode.active_at > _FORGOTTEN]:
        del episodes[id_]
    for row in seen.hospitals.drop(
        "freshness", "reason", "stopped", "stopped_state", "low", "high", "threshold_is_set"
    ).iter_rows(named=True):
        id_, alert = row["hospital_id"], row["alert"]
        episode = episodes.get(id_)
        if alert in WARNINGS and (episode is None or episode.unsent):
            episode = episodes.setdefault(id_, Episode(f"{id_}@{now:%Y-%m-%dT%H:%M:%SZ}", now, None))
            chance = row["chance"] and round(row["chance"], 3)
            episode.unsent = msgspec.to_builtins({"episode": episode.id, **row, "chance": chance})
        if episode is None or alert == "unknown":
            continue
        if alert != "calm":
            episode.active_at = now
        elif now - episode.active_at >= _CALM:
            del episodes[id_]


def _message(surges: list[dict[str, Any]], simulated: bool) -> bytes:
    """`text` is what chat services show. They read angle brackets as mentions and links."""
    lines = ["Surge warning" + " (simulated data)" * simulated, *map(_sentence, surges[:_NAMED])]
    if len(surges) > _NAMED:
        lines.append(f"And {len(surges) - _NAMED:,} more.")
    text = html.escape("\n".join(lines), quote=False)
    return msgspec.json.encode({"text": text, "simulated": simulated, "surges": surges})


def _sentence(surge: dict[str, Any]) -> str:
    start = "{name}: {metric} is {value:,.0f}".format_map(surge)
    if surge["alert"] == "over":
        return f"{start}, over its threshold of {surge['threshold']:g}."
    chance, hour = min(surge["chance"], 0.99), datetime.fromisoformat(surge["chance_at"])
    return (
        f"{start}, with a {chance:.0%} chance of passing {surge['threshold']:g}, most likely at {hour:%H:%M}."
    )


def _post(url: str, body: bytes) -> str | None:
    """Returns what went wrong, in words of our own: a library's may quote the URL."""
    from urllib import request

    if not url.startswith(("http://", "https://")):
        return "webhook_url must start with https:// or http://"
    # With no handler for redirects, one is an error like any other status.
    opener = request.OpenerDirector()
    for handler in (request.ProxyHandler(), request.HTTPHandler(), request.HTTPSHandler()):
        opener.add_handler(handler)
    outcome: list[str | None] = []

    def send() -> None:
        headers = {"Content-Type": "application/json", "User-Agent": "carecast"}
        try:
            with opener.open(request.Request(url, body, headers), timeout=2 * TIMEOUT_S) as answer:
                outcome.append(None if answer.status // 100 == 2 else f"the webhook answered {answer.status}")
        except Exception as error:
            cause = error.reason if isinstance(error, URLError) else error
            outcome.append(f"the webhook could not be reached ({type(cause).__name__})")

    # A socket's timeout starts again with each byte, and does not cover looking up the host.
    sender = threading.Thread(target=send, daemon=True)
    sender.start()
    sender.join(TIMEOUT_S)
    return outcome[0] if outcome else f"the webhook did not answer in {TIMEOUT_S:g} seconds"


def _update(store: Store, now: datetime, done: Updated) -> None:
    done.notes += warn_of_surges(store, now)


PRODUCT = Product(stage="surge warning", update=_update, settings=(Surges,))

"""Tell each address of each surge once, and keep a record of what was delivered."""

import logging
from datetime import UTC, datetime, timedelta
from hashlib import blake2b
from typing import Any, ClassVar, NamedTuple

import msgspec

from carecast.errors import CarecastError, InputError
from carecast.products.declaration import Product, Updated
from carecast.products.sending import send, service_of
from carecast.products.surges import WARNINGS, Surges, Watch, watch
from carecast.store.store import SETTINGS_FILE, Session, Store

logger = logging.getLogger(__name__)

_PRESENT = timedelta(hours=1)
"""An update for a time further than this from the clock is a replay."""
_CALM = timedelta(hours=3)
_FORGOTTEN = timedelta(hours=24)
_CLAIM = timedelta(minutes=5)
_NAMED = 20
_RECORDED = 50
_FIELDS = (
    "hospital_id",
    "name",
    "region",
    "metric",
    "as_of",
    "value",
    "threshold",
    "chance",
    "chance_at",
    "alert",
)


class Episode(msgspec.Struct):
    id: str
    active_at: datetime
    """When a surge was last at least possible."""
    unsent: dict[str, Any] | None
    claimed_at: datetime | None = None
    """An update is sending it, so another must not. The claim lapses, in case that one was killed."""
    told: list[str] = []
    """The marks of the addresses that have it."""
    dropped: bool = False
    """The surge passed before every address had it. The others are told if it comes back."""


class WarningDelivery(msgspec.Struct):
    at: datetime
    to: str
    hospitals: dict[str, str]
    """Id to name. A test message has none."""
    problem: str | None = None


class Deliveries(msgspec.Struct):
    record: ClassVar[str] = "surges/episodes"

    episodes: dict[str, Episode] = {}
    """The open ones, by hospital id."""
    tried_at: datetime | None = None
    problem: str | None = None
    """Why the last try failed."""
    recent: list[WarningDelivery] = []
    """Newest first."""

    def note(self, tries: list[WarningDelivery]) -> None:
        self.tried_at, self.recent = tries[0].at, [*tries, *self.recent][:_RECORDED]
        failed = [each.problem + f" ({each.to})" * (len(tries) > 1) for each in tries if each.problem]
        self.problem = "; ".join(failed) or None


class _Address(NamedTuple):
    secret: str
    name: str
    mark: str


def deliveries(session: Session) -> Deliveries:
    return session.record(Deliveries.record, Deliveries) or Deliveries()


def warn_of_surges(store: Store, now: datetime) -> list[str]:
    """Call it after an update's transaction. It never raises, and returns sentences for the user."""
    try:
        if not (addresses := _addresses(store)) or abs(datetime.now(UTC) - now) > _PRESENT:
            return []
        due, problem = _deliver(store, addresses, now.astimezone(UTC))
    except Exception as error:  # The forecasts are stored by now, and the update has not failed.
        due, problem = 0, str(error) if isinstance(error, CarecastError) else type(error).__name__
    if problem:
        logger.warning("Surge warnings were not sent", extra={"problem": problem})
        return [f"Surge warnings were not sent, and the next update tries again: {problem.rstrip('.')}."]
    return [f"Surge warnings sent: {due:,}."] if due else []


def send_test(store: Store) -> list[WarningDelivery]:
    if not (addresses := _addresses(store)):
        raise InputError(
            "No address is set. Give one as webhook_url under [surges].", source=store.folder / SETTINGS_FILE
        )
    now = datetime.now(UTC)
    lines = ["This is a test, and there is no surge. Surge warnings will arrive here."]
    fields = {"simulated": store.region.simulated, "surges": [], "test": True}
    tries = [
        WarningDelivery(
            now, address.name, {}, send(address.secret, "Test message from carecast", lines, fields)
        )
        for address in addresses
    ]
    with store.write(quiet=True) as session:
        (state := deliveries(session)).note(tries)
        session.save_record(Deliveries.record, state)
    return tries


def _addresses(store: Store) -> list[_Address]:
    given = store.settings(Surges).webhook_url
    urls = dict.fromkeys(filter(None, map(str.strip, [given] if isinstance(given, str) else given)))
    return [
        _Address(
            url,
            service_of(url) + f", address {number}" * (len(urls) > 1),
            blake2b(url.encode(), key=store.key, digest_size=8).hexdigest(),
        )
        for number, url in enumerate(urls, 1)
    ]


def _deliver(store: Store, addresses: list[_Address], now: datetime) -> tuple[int, str | None]:
    with store.read() as session:
        seen = watch(session, now)
    with store.write(quiet=True) as session:
        state = deliveries(session)
        if passed := _follow(state.episodes, seen, now):
            state.recent.insert(
                0, WarningDelivery(now, "Nobody", passed, "dropped, since the surge had passed")
            )
        due = {}
        for episode in state.episodes.values():
            if episode.unsent and (episode.claimed_at is None or now - episode.claimed_at > _CLAIM):
                episode.claimed_at, due[episode.id] = now, (episode.unsent, episode.told)
        session.save_record(Deliveries.record, state)
    if not due:
        return 0, None
    tries, title = [], "Surge warning" + " (simulated data)" * store.region.simulated
    for address in addresses:
        if new := [(surge, told) for surge, told in due.values() if address.mark not in told]:
            surges = [surge for surge, _ in new]
            fields = {"simulated": store.region.simulated, "surges": surges}
            problem = send(address.secret, title, _lines(surges, seen.now), fields)
            tries.append(
                WarningDelivery(now, address.name, {s["hospital_id"]: s["name"] for s in surges}, problem)
            )
            for _, told in () if problem else new:
                told.append(address.mark)
    with store.write(quiet=True) as session:
        state = deliveries(session)
        if tries:
            state.note(tries)
        for episode in state.episodes.values():
            if episode.id in due:
                episode.claimed_at, episode.told = None, due[episode.id][1]
                if all(address.mark in episode.told for address in addresses):
                    episode.unsent = None
        session.save_record(Deliveries.record, state)
    return (len(due), state.problem) if tries else (0, None)


def _follow(episodes: dict[str, Episode], seen: Watch, now: datetime) -> dict[str, str]:
    """Open and close episodes. It takes hours of real calm to close one, so a wavering chance warns once.

    Returns the ids and names of the hospitals whose unsent message is now dropped.
    """
    passed, rows = {}, {row["hospital_id"]: row for row in seen.hospitals.select(_FIELDS).to_dicts()}
    for id_, old in list(episodes.items()):
        alert = rows[id_]["alert"] if id_ in rows else "calm"
        # With no new reading, nothing says that the surge is over. But it is no news for ever.
        if old.unsent and alert not in WARNINGS and (alert != "unknown" or now - old.active_at > 2 * _CALM):
            passed[id_], old.unsent, old.dropped = old.unsent["name"], None, True
        if now - old.active_at > _FORGOTTEN:
            del episodes[id_]
    for id_, row in rows.items():
        alert, episode = row["alert"], episodes.get(id_)
        if alert in WARNINGS and (episode is None or episode.unsent or episode.dropped):
            episode = episodes.setdefault(id_, Episode(f"{id_}@{now:%Y-%m-%dT%H:%M:%SZ}", now, None))
            chance, episode.dropped = row["chance"] and round(row["chance"], 3), False
            episode.unsent = msgspec.to_builtins({"episode": episode.id, **row, "chance": chance})
        if episode is None or alert == "unknown":
            continue
        if alert != "calm":
            episode.active_at = now
        elif now - episode.active_at >= _CALM:
            del episodes[id_]
    return passed


def _lines(surges: list[dict[str, Any]], now: datetime) -> list[str]:
    more = [f"And {len(surges) - _NAMED:,} more."] * (len(surges) > _NAMED)
    return [*(_sentence(surge, now) for surge in surges[:_NAMED]), *more]


def _sentence(surge: dict[str, Any], now: datetime) -> str:
    """With the time of its figure, since a message may be sent or read long after."""
    as_of = datetime.fromisoformat(surge["as_of"])
    when = f"{as_of:%H:%M}" + f" on {as_of.day} {as_of:%b}" * (as_of.date() != now.date())
    start = "{name}: {metric} was {value:,.0f} at ".format_map(surge) + when
    if surge["alert"] == "over":
        return f"{start}, over its threshold of {surge['threshold']:g}."
    chance, hour = min(surge["chance"], 0.99), datetime.fromisoformat(surge["chance_at"])
    day = f" on {hour:%a}" * (hour.date() != as_of.date())
    return f"{start}, with a {chance:.0%} chance of passing {surge['threshold']:g}, most likely at {hour:%H:%M}{day}."


def _update(store: Store, now: datetime, done: Updated) -> None:
    done.notes += (notes := warn_of_surges(store, now))
    if notes:
        with store.read() as session:
            done.made["unsent_warnings"] = sum(bool(e.unsent) for e in deliveries(session).episodes.values())


PRODUCT = Product(stage="surge warning", update=_update, settings=(Surges,))

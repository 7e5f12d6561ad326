"""Routes that people lately opened: patients on their way whom no reading shows yet."""

import secrets
import threading
from collections import OrderedDict
from collections.abc import Iterable
from datetime import datetime
from hashlib import blake2b

import numpy as np

from carecast.arrays import Floats
from carecast.recommend.settings import RankingSettings
from carecast.times import HOUR_S

KEPT_S = 4 * HOUR_S
_ROUNDING_S = 300
_LONGEST_TRIP_MIN = 120

OpenedRoute = tuple[int, float, float]
"""A hospital's position in the list, and the epoch seconds at which a route to it was opened and ends."""


class RoutesOpened:
    """A capped count, safe to share between threads.

    A client counts once an hour. It is known only by a hash, in memory, under a key that is never stored.
    No position is taken, and a trip's length is rounded to five minutes.
    """

    def __init__(self, settings: RankingSettings, routes: Iterable[OpenedRoute] = ()) -> None:
        self._settings = settings
        self._routes = np.array(list(routes), np.float64).reshape(-1, 3)
        self._clients: OrderedDict[bytes, float] = OrderedDict()
        self._key = secrets.token_bytes(32)
        self._lock = threading.Lock()

    def add(self, client: str, position: int, travel_min: float, now: datetime) -> bool:
        """Note that `client`, such as a network address, opened a route. Returns whether it counted."""
        now_s = now.timestamp()
        who = blake2b(client.encode(errors="replace"), key=self._key, digest_size=8).digest()
        with self._lock:
            while self._clients and next(iter(self._clients.values())) <= now_s - HOUR_S:
                self._clients.popitem(last=False)
            if who in self._clients or not 0 <= travel_min <= _LONGEST_TRIP_MIN:
                return False
            routes = self._routes[self._routes[:, 1] > now_s - KEPT_S]
            this_hour = routes[routes[:, 1] > now_s - HOUR_S, 0]
            if (
                len(this_hour) >= self._settings.routes_per_hour
                or np.count_nonzero(this_hour == position) >= self._settings.routes_per_hospital_hour
            ):
                return False
            self._clients[who] = now_s
            ends_s = now_s + round(travel_min * 60 / _ROUNDING_S) * _ROUNDING_S
            self._routes = np.vstack([routes, (position, now_s, ends_s)])
            return True

    def routes(self) -> list[OpenedRoute]:
        return [(int(position), opened_s, ends_s) for position, opened_s, ends_s in self._routes.tolist()]

    def unseen(self, as_of_s: Floats, now_s: float) -> Floats:
        """For each hospital, how many more than usual were sent there and had not arrived by its reading.

        The usual flow of advised patients is in the readings and forecasts already. Counting it again would
        turn people away from a large hospital merely because it is large.
        """
        position, opened_s, ends_s = self._routes.T
        rows = position.astype(np.intp)
        kept = (opened_s <= now_s) & (opened_s > now_s - KEPT_S)
        since_s = np.fmax(as_of_s, now_s - KEPT_S / 2)[rows]
        # Each route weighs 1 if it is unseen, less its part in the rate of the last hours.
        usual = (now_s - since_s + ends_s - opened_s) / KEPT_S
        return np.bincount(rows, kept * ((ends_s > since_s) - usual), len(as_of_s)).astype(np.float64)

"""Everything that a ranking needs, as arrays. It is made once, never changed, and shared by all requests."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from carecast.errors import CarecastError, InputError
from carecast.hospitals import Hospitals
from carecast.metrics import Metric
from carecast.recommend.answers import Conditions, Freshness
from carecast.recommend.crowding import WORDS, levels, measure_crowding
from carecast.recommend.hours import CLOSED, OPEN, Hours
from carecast.recommend.outlook import STEP_S, Floats, Outlook, Positions
from carecast.recommend.services import GENERAL, service_name, sounds_narrow
from carecast.recommend.settings import RankingSettings
from carecast.settings import Region, zone
from carecast.times import DAY_S, HOUR_S, time_type
from carecast.travel import Travel

_CONSULTATION_MIN = 20.0
_WORTH_SHARE, _WORTH_MIN, _WORTH_PEOPLE = 0.1, 15.0, 3.0
"""Nobody should put off care for less than this share of the wait or crowd, and these minutes or people."""
_NEARLY = 0.1
"""A sooner time that gives up no more than this share of the gain is as good as the quietest."""
_TIME_TO_BE_SEEN_S = HOUR_S
"""The last hour before closing is often the emptiest, and no time to be sent."""


def known(value: float, digits: int = 1) -> float | None:
    return None if value != value else round(value, digits)


class _Busyness(NamedTuple):
    path: Floats
    """Hospitals by times: the wait, or else the count. Infinite where it has no shape, or nobody can go."""
    by_wait: NDArray[np.bool_]
    fresh_until_s: Floats


class Quietest(NamedTuple):
    """For each hospital, the best time to arrive. NaN where that is unknown."""

    time_s: Floats
    saved: Floats
    """Against going at once, in minutes or else as a share of the crowd. NaN if unknown, or none."""
    by_wait: NDArray[np.bool_]


class Snapshot:
    def __init__(
        self,
        hospitals: Hospitals,
        region: Region,
        now: datetime,
        *,
        travel: Travel | None = None,
        settings: RankingSettings | None = None,
        outlooks: Mapping[Metric, Outlook] | None = None,
        service_waits: Mapping[str, Outlook] | None = None,
        phone_scales: Mapping[str, float] | None = None,
    ) -> None:
        """`outlooks` holds the measures that exist, and `service_waits` the waits of single services."""
        outlooks = outlooks or {}
        self.hospitals, self.region, self.now = hospitals, region, now
        self.zone = zone(region.timezone)
        self.travel = travel or Travel(hospitals)
        self.settings = settings or RankingSettings()
        self.crowding = measure_crowding(hospitals, outlooks, phone_scales or {}, now.timestamp())
        unknown = Outlook.unknown(len(hospitals), now.timestamp())
        self._waits: dict[str | None, Outlook] = {None: outlooks.get("wait_min", unknown)}
        self._waits.update((service_waits or {}).items())
        country = region.holidays and region.holidays[:2].upper()
        self.hours = Hours([h.opening_hours for h in hospitals], now, self.zone, country)

        self.level = np.array([h.level for h in hospitals], np.float64)
        self.emergency = np.array([h.emergency is True for h in hospitals])
        self.maybe_emergency = np.array([h.emergency is None for h in hospitals])
        self.narrow = np.array([sounds_narrow(h.name) for h in hospitals])
        self.services: dict[str, NDArray[np.bool_]] = {GENERAL: np.zeros(len(hospitals), bool)}
        for position, hospital in enumerate(hospitals):
            # Every answer, the emergency one too, chooses among those that offer a service.
            for service in () if hospital.retired else hospital.services:
                offers = self.services.setdefault(service_name(service), np.zeros(len(hospitals), bool))
                offers[position] = True

        # A department sees patients about as fast as they come.
        doctors = np.array([h.doctors or np.nan for h in hospitals])
        pace = self.waits().added
        pace = np.where(np.isnan(pace), 60 / np.maximum(outlooks.get("arrivals", unknown).usual, 1.0), pace)
        pace = np.where(np.isnan(pace), _CONSULTATION_MIN / doctors, pace)
        self.min_per_patient = np.where(np.isnan(pace), self.settings.min_per_patient, pace)

        self.times_s = unknown.times_s
        shut = self.hours.closed(self.times_s) | self.hours.closed(self.times_s + _TIME_TO_BE_SEEN_S - 1)
        # An empty hospital with no hours given may simply be shut.
        no_hours = np.array([h.opening_hours is None and not h.emergency for h in hospitals])
        no_visits = self.waits().deserted & np.isnan(self.waits().path[:, :, 0])
        self._maybe_shut = (self.crowding.counts.deserted | no_visits) & no_hours[:, None]
        shut |= self._maybe_shut
        steps = _TIME_TO_BE_SEEN_S // STEP_S - 1
        shut[:, :-steps] |= self._maybe_shut[:, steps:]
        self._busyness = {service: self._busyness_of(waits, shut) for service, waits in self._waits.items()}

    def _busyness_of(self, waits: Outlook, shut: NDArray[np.bool_]) -> _Busyness:
        counts, now_s = self.crowding.counts, self.now.timestamp()
        by_wait = (waits.fresh_until_s >= now_s) & (waits.shaped_until_s >= now_s + DAY_S / 2)
        until_s = np.where(by_wait, waits.shaped_until_s, counts.shaped_until_s)
        path = np.where(by_wait[:, None], waits.path[:, :, 0], counts.path[:, :, 0])
        usable = ~shut & np.isfinite(path) & (self.times_s <= until_s[:, None])
        usable &= (until_s >= now_s + DAY_S / 2)[:, None]
        fresh_until_s = np.where(by_wait, waits.fresh_until_s, counts.fresh_until_s)
        return _Busyness(np.where(usable, path, np.inf), by_wait, fresh_until_s)

    def seconds(self, at: datetime | None) -> float:
        """The moment of a request, which by default is the snapshot's own."""
        at_s = (at or self.now).timestamp()
        if not self.times_s[0] <= at_s <= self.times_s[-1] - DAY_S:
            raise CarecastError("A snapshot serves for 105 minutes from its own time. Load a new one.")
        return at_s

    def time(self, time_s: float) -> datetime:
        return datetime.fromtimestamp(round(time_s), self.zone)

    def waits(self, service: str | None = None) -> Outlook:
        return self._waits.get(service, self._waits[None])

    def offering(self, service: str) -> NDArray[np.bool_]:
        if service not in self.services:
            offered = ", ".join(sorted(name for name, rows in self.services.items() if rows.any()))
            raise InputError(f"No hospital here lists that service. Ask for emergency, or one of: {offered}.")
        return self.services[service]

    def maybe_shut(self, rows: Positions, time_s: Floats) -> NDArray[np.bool_]:
        """Whether each hospital gives no hours and is usually empty at its own time."""
        step = np.minimum((time_s - self.times_s[0]) // STEP_S, len(self.times_s) - 1)
        return self._maybe_shut[rows, step.astype(np.intp)]

    def quietest(self, rows: Positions, earliest_s: Floats, now_s: float, service: str | None) -> Quietest:
        """Within a day, from `earliest_s` on. That is itself the answer unless a later time is worth it."""
        busyness = self._busyness.get(service, self._busyness[None])
        by_wait, fresh_until_s = busyness.by_wait[rows], busyness.fresh_until_s[rows]
        possible = (self.times_s > earliest_s[:, None] - STEP_S) & (self.times_s <= now_s + DAY_S)
        values, each = np.where(possible, busyness.path[rows], np.inf), np.arange(len(rows))
        lowest = np.where(fresh_until_s >= now_s, values.min(axis=1), np.inf)
        lowest[lowest == np.inf] = np.nan
        at_once = values[each, possible.argmax(axis=1)]
        # Where going at once is no choice, as just before closing, there is no gain to measure.
        at_once[at_once == np.inf] = np.nan
        step = (values <= np.fmax(lowest, lowest + (at_once - lowest) * _NEARLY)[:, None]).argmax(axis=1)
        gain = at_once - values[each, step]
        go_now = gain < np.maximum(at_once * _WORTH_SHARE, np.where(by_wait, _WORTH_MIN, _WORTH_PEOPLE))
        time_s = np.where(go_now, earliest_s, np.maximum(self.times_s[step], earliest_s))
        saved = np.where(go_now, np.nan, gain) / np.where(by_wait, 1, at_once)
        return Quietest(np.where(np.isnan(lowest), np.nan, time_s), saved, by_wait)

    def freshness(
        self, position: int, now_s: float, has_wait: bool, service: str | None = None
    ) -> tuple[Freshness, float]:
        """The state of the feed behind a hospital's wait or else its crowd, and the time of its reading."""
        feeds = (self.waits(service), self.crowding.counts)[:: 1 if has_wait else -1]
        for feed in feeds:
            if feed.fresh_until_s[position] >= now_s:
                return "fresh", feed.as_of_s[position]
        as_of_s = np.fmax(*(feed.as_of_s[position] for feed in feeds))
        if any(feed.frozen[position] for feed in feeds):
            return "frozen", as_of_s
        return "none" if np.isnan(as_of_s) else "stale", as_of_s

    def conditions(self, position: int, at: datetime | None = None) -> Conditions:
        return self.conditions_of(np.array([position]), at)[0]

    def conditions_of(
        self, rows: Positions, at: datetime | None = None, service: str | None = None
    ) -> list[Conditions]:
        """The waits and the quietest times are those for `service`."""
        now_s, crowding, found = self.seconds(at), self.crowding, []
        when_s = np.full(len(rows), now_s)
        counts = crowding.counts.expected(rows, when_s, now_s)[:, 0]
        columns = (
            rows,
            np.where(np.isnan(counts), np.nan, crowding.counts.latest[rows]),
            counts / crowding.yardstick[rows],
            levels(crowding.pressure(rows, counts)),
            self.waits(service).expected(rows, when_s, now_s),
            self.hours.at(rows, when_s)[0],
            self.quietest(rows, when_s, now_s, service).time_s,
        )
        for row, count, share, level, waits, state, quietest_s in zip(
            *(column.tolist() for column in columns), strict=True
        ):
            (wait, low, high), share = map(known, waits), known(share, 2)
            freshness, as_of_s = self.freshness(row, now_s, wait is not None, service)
            found.append(
                Conditions(
                    hospital_id=self.hospitals[row].id,
                    freshness=freshness,
                    as_of=None if freshness == "none" else self.time(as_of_s),
                    open={OPEN: True, CLOSED: False}.get(state),
                    metric=crowding.metric[row],
                    count=count if count == count else None,
                    crowding=share,
                    crowding_word=None if share is None else WORDS[level],
                    crowding_basis=None if share is None else crowding.basis[row],
                    wait_min=wait,
                    wait_min_q10=low,
                    wait_min_q90=high,
                    quietest_at=self.time(quietest_s) if quietest_s == quietest_s else None,
                )
            )
        return found

    def outlook(self, position: int, at: datetime | None = None) -> pl.DataFrame:
        """One hospital's next 24 hours by the quarter hour. What is unknown is null."""
        now_s, columns = self.seconds(at), {}
        for name, outlook in (("count", self.crowding.counts), ("wait_min", self.waits())):
            times_s, values = outlook.next_day(position, now_s)
            columns["time"] = pl.Series(times_s * 1e6).cast(pl.Int64).cast(time_type(self.region.timezone))
            for ending, column in zip(("", "_q10", "_q90"), values.T, strict=True):
                columns[name + ending] = pl.Series(column).fill_nan(None)
        rows = np.full(len(times_s), position)
        columns["crowding"] = (columns["count"] / self.crowding.yardstick[position]).fill_nan(None)
        columns["closed"] = pl.Series(self.hours.at(rows, times_s)[0] == CLOSED)
        return pl.DataFrame(columns)

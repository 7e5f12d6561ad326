"""Everything that a ranking needs, as arrays. It is made once, never changed, and shared by all requests."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from carecast.arrays import Flags, Floats
from carecast.errors import CarecastError
from carecast.hospitals import Hospitals
from carecast.metrics import Metric
from carecast.recommend.answers import Conditions, Freshness
from carecast.recommend.crowding import WORDS, levels, measure_crowding
from carecast.recommend.hours import CLOSED, Hours
from carecast.recommend.opening import Opening
from carecast.recommend.outlook import Outlook, Positions
from carecast.recommend.quietest import Quietest, QuietTimes
from carecast.recommend.services import GENERAL, URGENT, service_name, sounds_like_clinic, sounds_narrow
from carecast.recommend.settings import RankingSettings
from carecast.settings import Region, zone
from carecast.times import DAY_S, time_type
from carecast.travel import Travel

_CONSULTATION_MIN = 20.0


def known(value: float, digits: int = 1) -> float | None:
    return None if value != value else round(value, digits)


class ShownWait(NamedTuple):
    wait_min: float | None
    wait_min_q10: float | None
    wait_min_q90: float | None
    wait_low_min: float | None
    wait_high_min: float | None

    @classmethod
    def of(cls, expected: list[float], bounds: list[float]) -> Self:
        """Bounds go only with a wait that is current, and one that has no upper end has no single figure."""
        (wait, q10, q90), (low, high) = map(known, expected), map(known, bounds)
        if wait is None or low is None:
            return cls(wait, q10, q90, None, None)
        return cls(None if high is None else wait, None, None, low, high)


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
        self.outlooks = outlooks = outlooks or {}
        self.hospitals, self.region, self.now = hospitals, region, now
        self.zone = zone(region.timezone)
        self.travel = travel or Travel(hospitals)
        self.settings = settings or RankingSettings()
        self.crowding = measure_crowding(hospitals, outlooks, phone_scales or {}, now.timestamp())
        unknown = Outlook.unknown(len(hospitals), now.timestamp())
        self._waits: dict[str | None, Outlook] = {None: outlooks.get("wait_min", unknown)}
        self._waits.update((service_waits or {}).items())
        self.hours = Hours([h.opening_hours for h in hospitals], now, self.zone, region.holidays)

        self.level = np.array([h.level for h in hospitals], np.float64)
        active = np.array([h.offered for h in hospitals])
        self.emergency = active & [h.emergency is True for h in hospitals]
        self.maybe_emergency = active & [h.emergency is None for h in hospitals]
        self.narrow = np.array([sounds_narrow(h.name) for h in hospitals])
        self.clinic_by_name = np.array([sounds_like_clinic(h.name) for h in hospitals])
        self.services: dict[str, Flags] = {GENERAL: np.zeros(len(hospitals), bool)}
        offering: dict[str, list[int]] = {}
        # Every answer, the emergency one too, chooses among those that offer a service.
        for position in active.nonzero()[0].tolist():
            for service in hospitals[position].services:
                offering.setdefault(service, []).append(position)
        for service, rows in offering.items():
            self.services.setdefault(service_name(service), np.zeros(len(hospitals), bool))[rows] = True
        # The general emergency departments, known or likely.
        self.takes_anyone = self.services[GENERAL] & (
            self.emergency | (self.maybe_emergency & ~self.clinic_by_name)
        )

        # A department sees patients about as fast as they come.
        doctors = np.array([h.doctors or np.nan for h in hospitals])
        pace = self.waits().added
        pace = np.where(np.isnan(pace), 60 / np.maximum(outlooks.get("arrivals", unknown).usual, 1.0), pace)
        pace = np.where(np.isnan(pace), _CONSULTATION_MIN / doctors, pace)
        self.min_per_patient = np.where(np.isnan(pace), self.settings.min_per_patient, pace)

        self.times_s = unknown.times_s
        no_visits = self.waits().deserted & np.isnan(self.waits().path[:, :, 0])
        local_hours = [self.time(time_s).hour for time_s in self.times_s.tolist()]
        deserted = self.crowding.counts.deserted | no_visits
        self.opening = Opening(hospitals, self.hours, self.times_s, local_hours, deserted)

        # Whoever goes to an emergency department, or to a place that treats only urgent needs, must not wait.
        routine = np.any([rows for name, rows in self.services.items() if name not in URGENT], axis=0)
        can_wait = routine & ~self.emergency & ~self.maybe_emergency
        self._quiet_times = {
            service: QuietTimes(can_wait, self.opening, waits, self.crowding.counts, now.timestamp())
            for service, waits in self._waits.items()
        }

    def seconds(self, at: datetime | None) -> float:
        """The moment of a request, which by default is the snapshot's own."""
        at_s = (at or self.now).timestamp()
        if not self.times_s[0] <= at_s <= self.times_s[-1] - DAY_S:
            raise CarecastError("A snapshot serves for 105 minutes from its own time. Load a new one.")
        return at_s

    def time(self, time_s: float) -> datetime:
        return datetime.fromtimestamp(round(float(time_s)), self.zone)

    def waits(self, service: str | None = None) -> Outlook:
        return self._waits.get(service, self._waits[None])

    def offering(self, service: str) -> Flags:
        return self.services[service] if service in self.services else np.zeros(len(self.hospitals), bool)

    def takes(self, position: int) -> tuple[str, ...]:
        """The services to which a hospital is limited. None for a general one."""
        if self.services[GENERAL][position]:
            return ()
        return tuple(dict.fromkeys(map(service_name, self.hospitals[position].services)))

    def quietest(self, rows: Positions, earliest_s: Floats, now_s: float, service: str | None) -> Quietest:
        found = self._quiet_times.get(service, self._quiet_times[None]).best(rows, earliest_s, now_s)
        return found._replace(time_s=found.time_s * np.nan) if service in URGENT else found

    def freshness(
        self, position: int, now_s: float, has_wait: bool, service: str | None = None
    ) -> tuple[Freshness, float]:
        """The state of the feed behind a hospital's wait or else its crowd, and the time of its reading."""
        feeds = (self.waits(service), self.crowding.counts)[:: 1 if has_wait else -1]
        for feed in feeds:
            if feed.fresh_until_s.item(position) >= now_s:
                return "fresh", feed.as_of_s.item(position)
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
        doors = self.opening.at(rows, when_s)
        shut = doors.closed | doors.may_be_closed
        columns = (
            rows,
            np.where(np.isnan(counts), np.nan, crowding.counts.latest[rows]),
            np.where(shut, np.nan, counts / crowding.yardstick[rows]),
            levels(crowding.pressure(rows, counts)),
            np.where(shut[:, None], np.nan, self.waits(service).expected(rows, when_s, now_s)),
            np.where(doors.hours_unknown | doors.may_be_closed, np.array(None), ~doors.closed),
            doors.may_be_closed,
            self.quietest(rows, when_s, now_s, service).time_s,
        )
        for row, count, share, level, waits, is_open, may_be_closed, quietest_s in zip(
            *(column.tolist() for column in columns), strict=True
        ):
            wait, share = ShownWait.of(waits, self.waits(service).bounds[row].tolist()), known(share, 2)
            freshness, as_of_s = self.freshness(row, now_s, waits[0] == waits[0], service)
            found.append(
                Conditions(
                    hospital_id=self.hospitals[row].id,
                    freshness=freshness,
                    as_of=None if freshness == "none" else self.time(as_of_s),
                    open=is_open,
                    may_be_closed=may_be_closed,
                    metric=crowding.metric[row],
                    count=count if count == count else None,
                    crowding=share,
                    crowding_word=None if share is None else WORDS[level],
                    crowding_basis=None if share is None else crowding.basis[row],
                    **wait._asdict(),
                    wait_priorities=None if wait.wait_min is None else self.waits(service).priorities[row],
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

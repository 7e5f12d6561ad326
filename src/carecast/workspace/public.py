"""All that the public may see of a workspace. It is loaded once, and every page and API call is made from it."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, Literal, Self

import msgspec
import numpy as np
import polars as pl

from carecast.arrays import Floats
from carecast.inputs.visits.tables import VISITS
from carecast.products.waits.usual import UsualWaitAtHour
from carecast.recommend.answers import Conditions
from carecast.recommend.outlook import PAST_H, Clock, Outlook
from carecast.recommend.services import GENERAL, service_name
from carecast.recommend.snapshot import Snapshot, known
from carecast.series.disclosure import Count, Disclosure, hidden, shown
from carecast.series.tables import counts_table
from carecast.store.store import Session, Store
from carecast.times import day_start
from carecast.travel import Travel
from carecast.workspace.public_clock import PublicQuarter
from carecast.workspace.snapshots import load_snapshot

_STAYS_SPAN = timedelta(days=28)
_STAY_HOURS = (2, 4, 6)
_FEWEST_STAYS = 50
_DRIFTING = (("wait_min", "wait_min_q10", "wait_min_q90"), ("crowding", "crowding_word"))


class PublicConditions(Conditions, frozen=True, kw_only=True):
    """How one hospital stands. What is unknown is null."""

    count: Count | None  # type: ignore[assignment]
    count_as_of: datetime | None
    """A wait from the visit log can be newer than the count."""


class Point(msgspec.Struct, frozen=True):
    time: datetime
    value: float | None
    q10: float | None = None
    q90: float | None = None


class Curves(msgspec.Struct, frozen=True):
    """A small count in any of these is the stand-in."""

    today: list[Point]
    """The latest reading of each hour since local midnight."""
    ahead: list[Point]
    """The next 24 hours by the quarter hour. Empty if the feed is not fresh."""
    week: list[list[float | None]]
    """The usual value, by day from Monday and by local hour. Empty without two days of history."""
    few_up_to: int


class LongStays(msgspec.Struct, frozen=True):
    """Of four weeks: the shares of `visits` that lasted so long, or of those `present` who had stayed so long."""

    of: Literal["visits", "present"]
    over_2h: float
    over_4h: float
    over_6h: float


class HospitalProfile(msgspec.Struct, frozen=True):
    count: Curves | None
    wait: Curves | None
    wait_source: Literal["visits", "posted"] | None
    """Predicted from the visit log, from arrival to start, or the hospital's own figure."""
    long_stays: LongStays | None
    usual_wait: UsualWaitAtHour | None
    """Only where a visit log has stopped."""


class Published:
    def __init__(
        self, snapshot: Snapshot, long_stays: dict[str, LongStays], step: PublicQuarter | None = None
    ) -> None:
        self.snapshot, self.long_stays, self.step = snapshot, long_stays, step
        self.positions = {h.id: position for position, h in enumerate(snapshot.hospitals) if not h.retired}
        self.offered = {h.id: position for position, h in enumerate(snapshot.hospitals) if h.offered}
        """Those of them that the public may see."""
        self._hours_s = Clock.at(snapshot.now).hours_s[: PAST_H + 1]
        self._everyone = lru_cache(maxsize=4)(self._make_conditions)
        self._profile = lru_cache(maxsize=2 * len(snapshot.hospitals))(self._make_profile)

    @classmethod
    def load(cls, store: Store, now: datetime, travel: Travel | None = None) -> Self:
        with store.read() as session:
            step = PublicQuarter(session, now)
            at = step.mark.astimezone(now.tzinfo)
            long_stays = long_stays_of(session, at, store.settings(Disclosure).few_up_to)
        return cls(load_snapshot(store, now, public=True, travel=travel, step=step), long_stays, step)

    def renewed(self, store: Store, now: datetime, travel: Travel | None = None) -> Self:
        """With what has been stored since, except that figures from visits or pings wait for the next mark."""
        if not (self.step and self.step.hospital_ids and self.step.holds_at(now)):
            return self.load(store, now, travel)
        snapshot = load_snapshot(store, now, public=True, travel=travel, step=self.step)
        return type(self)(snapshot, self.long_stays, self.step)

    def conditions(self, position: int, now: datetime, service: str | None = None) -> PublicConditions:
        return self._everyone(self.minute(now), service)[position]

    def profile(self, position: int, now: datetime, service: str | None = None) -> HospitalProfile:
        return self._profile(position, self.minute(now), service)

    def minute(self, now: datetime) -> float:
        """What is asked within one minute is worked out once."""
        return max(now.timestamp() // 60 * 60, self.snapshot.now.timestamp())

    def is_few(self, position: int) -> bool:
        counts = self.snapshot.crowding.counts
        return bool(0 < counts.latest[position] <= counts.few_up_to[position])

    def own_wait(self, need: str) -> str | None:
        """The service, if its waits are known apart from the others'."""
        service = service_name(need)
        return (
            None if service == GENERAL or self.snapshot.waits(service) is self.snapshot.waits() else service
        )

    def _make_conditions(self, now_s: float, service: str | None) -> list[PublicConditions]:
        counts, everyone = self.snapshot.crowding.counts, []
        exact = self.snapshot.conditions_of(np.arange(len(counts.latest)), self.snapshot.time(now_s), service)
        self._hold_still(exact, service)
        for own, few_up_to, as_of_s in zip(
            exact, counts.few_up_to.tolist(), counts.as_of_s.tolist(), strict=True
        ):
            found: dict[str, Any] = msgspec.structs.asdict(own) | {"count_as_of": None}
            if own.count is not None:
                found.update(count=shown(own.count, few_up_to), count_as_of=self.snapshot.time(as_of_s))
            everyone.append(PublicConditions(**found))
        return everyone

    def _hold_still(self, everyone: list[Conditions], service: str | None) -> None:
        """Between marks, a figure from visits or pings does not drift along its forecast."""
        if self.step and (
            rows := [row for id_, row in self.positions.items() if id_ in self.step.hospital_ids]
        ):
            at_load = self.snapshot.conditions_of(np.array(rows), None, service)
            for row, then in zip(rows, at_load, strict=True):
                for names in _DRIFTING:
                    if None not in (getattr(then, names[0]), getattr(everyone[row], names[0])):
                        held = {name: getattr(then, name) for name in names}
                        everyone[row] = msgspec.structs.replace(everyone[row], **held)

    def _make_profile(self, position: int, now_s: float, service: str | None) -> HospitalProfile:
        waits = self.snapshot.waits(service)
        count, wait = (self._curves(each, position, now_s) for each in (self.snapshot.crowding.counts, waits))
        source: Literal["visits", "posted"] = "visits" if waits.from_log[position] else "posted"
        id_ = self.snapshot.hospitals.ids[position]
        usual = self.step.usual_waits.get(id_) if self.step else None
        return HospitalProfile(count, wait, source if wait else None, self.long_stays.get(id_), usual)

    def _curves(self, outlook: Outlook, position: int, now_s: float) -> Curves | None:
        if np.isnan(outlook.as_of_s[position]):
            return None
        few_up_to = outlook.few_up_to[position]

        def points(times_s: Floats, values: Floats) -> list[Point]:
            rows = zip(times_s.tolist(), hidden(values, few_up_to).tolist(), strict=True)
            listed = [Point(self.snapshot.time(time_s), *map(known, row)) for time_s, row in rows]
            return listed if np.isfinite(values).any() else []

        midnight = day_start(self.snapshot.time(now_s))
        today = self._hours_s >= midnight.timestamp()
        week = hidden(outlook.week[position], few_up_to).reshape(7, 24)
        return Curves(
            points(self._hours_s[today], outlook.last_day[position, today, None]),
            points(*outlook.next_day(position, now_s)),
            [[*map(known, day)] for day in week.tolist()] if np.isfinite(week).any() else [],
            int(few_up_to),
        )


def long_stays_of(session: Session, now: datetime, few_up_to: int) -> dict[str, LongStays]:
    """From whole days that are over and settled, so that no hour's count can be had as a difference."""
    end = day_start(now).astimezone(UTC) - timedelta(days=1)
    overs = [f"over_{hours}h" for hours in _STAY_HOURS]
    # An hour with a small count is left out: its stand-in would make every share 0 or 1.
    crowded = pl.col("outpatients") >= few_up_to + 0.5
    present = counts_table(session).read(end - _STAYS_SPAN, end).filter(crowded).group_by("hospital_id")
    gone = pl.coalesce("left_at", "ended_at")
    lasted = pl.when(gone <= now, gone >= pl.col("arrived_at")).then(gone - pl.col("arrived_at"))
    visits = session.table(VISITS).read(end - _STAYS_SPAN, end).group_by("hospital_id")
    longer = [(lasted > timedelta(hours=hours)).sum().alias(f"over_{hours}h") for hours in _STAY_HOURS]
    # Where most visits have no end, those that do are no fair sample.
    ended = pl.when(2 * lasted.count() >= pl.col("arrived_at").count()).then(lasted.count()).otherwise(0)
    sums: dict[Literal["visits", "present"], pl.DataFrame] = {
        "present": present.agg(pl.col("outpatients", *overs).sum()),
        "visits": visits.agg(ended.alias("ended"), *longer),
    }
    return {
        id_: LongStays(of, *(hidden(np.array(over, float), few_up_to) / whole).round(2).tolist())
        for of, table in sums.items()
        for id_, whole, *over in table.iter_rows()
        if whole >= max(_FEWEST_STAYS, 2 * few_up_to)
    }

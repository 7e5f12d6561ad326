"""Which readings are believed. Rankings, forecasts, thresholds, scores and pages all get theirs from here."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from weakref import WeakKeyDictionary

import polars as pl

from carecast.judgment.neighbours import nearest
from carecast.judgment.verdicts import Finding, judge
from carecast.metrics import METRICS, Metric
from carecast.series.disclosure import Disclosure, hidden_readings
from carecast.series.history import history
from carecast.series.hourly import by_hour
from carecast.store.store import Session
from carecast.times import HOUR_S, day_start, to_us

RECENT = timedelta(weeks=8)
"""How much history says what is usual."""
_JUDGED_BEFORE = timedelta(hours=25)
"""Thresholds count their weeks back from local midnight."""
BELIEVED = pl.col("verdict") == "believed"

Limits = Mapping[Metric, dict[str, int]]


def recent_since(now: datetime) -> datetime:
    """The recent weeks move on once a day, so that what is worked out from them holds in between."""
    return day_start(now.astimezone(UTC)) - RECENT


class Judgment:
    """The verdicts on a workspace's recent readings, from what was known at `now`.

    Every metric and hospital is judged together, since each is evidence about the others.
    """

    def __init__(
        self,
        now: datetime,
        readings: Mapping[Metric, pl.DataFrame],
        neighbours: Mapping[str, Sequence[str]],
        limits: Limits,
    ) -> None:
        self.now, self.limits = now.astimezone(UTC), limits
        """For each metric, each hospital's largest count that the public may not see."""
        self._readings, self._neighbours = readings, neighbours

    @cached_property
    def _judged(self) -> dict[Metric, pl.DataFrame]:
        return judge(self._readings, self._neighbours)

    @cached_property
    def public(self) -> "Judgment":
        """Of the same readings with stand-ins for small counts, so that no verdict tells one from another."""
        return _Public(self) if any(any(own.values()) for own in self.limits.values()) else self

    @property
    def has_derived(self) -> bool:
        return any(rows["derived"].any() for rows in self._readings.values())

    def readings(self, metric: Metric, since: datetime | None = None) -> pl.DataFrame:
        """Those of `history`, with `verdict` and `reason`, for the recent weeks or a part of them."""
        return self._judged[metric].filter(self._from(since))

    def believed(self, metric: Metric, since: datetime | None = None) -> pl.DataFrame:
        return self._judged[metric].filter(self._from(since) & BELIEVED)

    def _from(self, since: datetime | None) -> pl.Expr:
        return pl.col("time").dt.epoch("us") >= to_us(since or recent_since(self.now))

    def latest(self, metric: Metric) -> pl.DataFrame:
        """Each hospital's last reading, believed or not."""
        rows = self._judged[metric]
        return rows[rows["hospital_id"].rle().struct.field("len").cum_sum() - 1]

    def doubts(self, metric: Metric) -> dict[str, Finding]:
        """The hospitals whose latest reading is not believed."""
        rows = self.latest(metric).filter(~BELIEVED).select("hospital_id", "verdict", "reason")
        return {id_: Finding(*finding) for id_, *finding in rows.iter_rows()}

    def back_to(
        self, session: Session, metric: Metric, since: datetime, only: list[str] | None = None
    ) -> pl.DataFrame:
        """As `readings`, for any length of time. Older ones are judged without the other metrics."""
        recent, edge = self.readings(metric, since), recent_since(self.now) - _JUDGED_BEFORE
        if only is not None:
            recent = recent.filter(pl.col("hospital_id").is_in(only))
        if since >= edge:
            return recent
        older = judge({metric: history(session, metric, self.now, since, only)}, self._neighbours)[metric]
        older = older.filter(pl.col("time").dt.epoch("us") < to_us(edge))
        return pl.concat([older, recent]).sort("hospital_id", maintain_order=True)


class _Public(Judgment):
    def __init__(self, true: Judgment) -> None:
        readings = {
            metric: hidden_readings(rows, true.limits[metric]) for metric, rows in true._readings.items()
        }
        super().__init__(true.now, readings, true._neighbours, true.limits)
        self._true = true

    def doubts(self, metric: Metric) -> dict[str, Finding]:
        # Among stand-ins, a feed that sticks on a small count passes for a quiet night. Saying so tells no count.
        frozen = {id_: doubt for id_, doubt in self._true.doubts(metric).items() if doubt.verdict == "frozen"}
        return super().doubts(metric) | frozen


_made: WeakKeyDictionary[Session, Judgment] = WeakKeyDictionary()


def judgment(session: Session, now: datetime) -> Judgment:
    """It is made once for a session, unless that has written something since."""
    now = now.astimezone(UTC)
    if session.changed() or session not in _made or _made[session].now != now:
        since = recent_since(now)
        readings = {metric: history(session, metric, now, since - _JUDGED_BEFORE) for metric in METRICS}
        disclosure = session.store.settings(Disclosure)
        limits = {metric: disclosure.limits(session, metric, since) for metric in METRICS}
        places = tuple((h.id, *h.point) for h in session.hospitals if h.offered)
        _made[session] = Judgment(now, readings, nearest(places), limits)
    return _made[session]


def hourly_readings(
    session: Session, metric: Metric, now: datetime, since: datetime, only: list[str] | None = None
) -> pl.DataFrame:
    """Believed, and as the forecasts see them, so that a threshold or a score compares like with like."""
    return by_hour(judgment(session, now).back_to(session, metric, since, only).filter(BELIEVED), metric)


def as_rates(readings: pl.DataFrame, metric: Metric) -> pl.DataFrame:
    """What adds up may be counted by the quarter hour, or by the day. An hour's worth compares."""
    step_s = pl.col("time").dt.epoch("s").diff().median().over("hospital_id").fill_null(HOUR_S)
    return readings.with_columns(pl.col("value") * HOUR_S / step_s) if METRICS[metric].adds_up else readings

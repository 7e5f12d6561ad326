"""Issue a workspace's hourly forecasts, and keep each as it was issued."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Annotated, Any, NamedTuple

import msgspec
import polars as pl

from carecast.errors import Message, Option, plural
from carecast.forecasting.distribution import chance_above, quantile_column
from carecast.inputs import ledger
from carecast.inputs.declaration import Export
from carecast.inputs.marks import CountsAtMark
from carecast.inputs.visits.tables import stored_visits
from carecast.metrics import METRICS, Metric
from carecast.products.declaration import Product, Updated
from carecast.products.issues import keep_issue, latest_issue
from carecast.series.belief import BELIEVED, Judgment, judgment
from carecast.series.disclosure import small_among
from carecast.series.hourly import by_hour, too_coarse
from carecast.series.retention import Retention
from carecast.settings import Section
from carecast.store.store import Session, Store
from carecast.store.tables import TIME, Table
from carecast.times import HOUR_US, TICK

STORED_LEVELS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_QUANTILES = [quantile_column(level) for level in STORED_LEVELS]
_BAND = ["mean", "q10", "q90"]
_LIFE = timedelta(hours=48)
"""A forecast whose latest reading is older than this is not shown."""
_HOSPITALS_AT_ONCE = 250
_NAMED = 5

_ISSUED = {"hospital_id": pl.String, "metric": pl.String, "issued_at": TIME, "time": TIME}
_KEY = ("metric", "issued_at", "time", "hospital_id")
FORECASTS = Table(
    "forecasts",
    {**_ISSUED, "model": pl.String, **dict.fromkeys(["mean", *_QUANTILES], pl.Float64), "as_of": TIME},
    _KEY,
    time="issued_at",
)
PUBLIC_FORECASTS = Table(
    "public_forecasts",
    {**_ISSUED, **dict.fromkeys(_BAND, pl.Float64), "as_of": TIME, "few_up_to": pl.Int64},
    _KEY,
    time="issued_at",
)
"""For the hospitals whose counts up to `few_up_to` are hidden. No such count has gone into them."""


class Forecasting(Section, frozen=True, kw_only=True):
    table = "forecasting"

    model: str = "auto"
    """Any model that `carecast forecast` takes."""
    horizon_hours: Annotated[int, msgspec.Meta(ge=48, le=335)] = 48
    """How far ahead each update forecasts."""
    history_days: Annotated[int, msgspec.Meta(ge=2, le=1830)] = 800
    """How much history is fitted, which bounds the cost. The default sees each holiday twice, and over 1,000 lets
    `auto` learn more of the yearly pattern."""
    special_days: tuple[Any, ...] = ()
    """Dates and named ranges, such as `[2025-12-24, "2026-06-13=Festival", "2026-07-20..2026-08-31=Summer"]`."""


class _Basis(NamedTuple):
    """Of a metric's newest issue: the last ingest before it, and how many up to that had been undone."""

    issued_at: datetime
    ingest: int
    undone: int


def _basis(session: Session, metric: Metric) -> tuple[datetime | None, bool]:
    """When the newest issue was made, and whether an ingest behind it has since been undone."""
    if (basis := session.record(f"forecast basis/{metric}", _Basis)) is None:
        return None, False
    return basis.issued_at.astimezone(UTC), ledger.undone_up_to(session, basis.ingest, metric) > basis.undone


def _standing(
    session: Session, table: Table, metric: Metric, now: datetime, columns: list[str] | None = None
) -> pl.DataFrame:
    """The last issue up to `now`. One that rests on an undone ingest stays on record, and is not used."""
    issues, (newest, undone) = session.table(table, metric=metric), _basis(session, metric)
    rows = latest_issue(issues, now, columns)
    return rows.clear() if undone and newest == (issues.latest(now) or now).astimezone(UTC) else rows


def latest_forecasts(session: Session, metric: Metric, now: datetime) -> pl.DataFrame:
    """The rows of the last issue up to `now`, some of which may be past. `as_of` is its latest reading."""
    return _standing(session, FORECASTS, metric, now).sort("hospital_id", "time")


def forecast_bands(session: Session, metric: Metric, now: datetime, limits: dict[str, int]) -> pl.DataFrame:
    """The latest `hospital_id, time, mean, q10, q90, expires_at`. One with a limit gets those made for the public."""
    columns = ["hospital_id", "time", *_BAND]
    limit = pl.col("hospital_id").replace_strict(limits, default=0, return_dtype=pl.Int64)
    parts = [_standing(session, FORECASTS, metric, now, [*columns, "as_of"]).filter(limit == 0)]
    if any(limits.values()):
        public = _standing(session, PUBLIC_FORECASTS, metric, now, [*columns, "as_of", "few_up_to"])
        parts.append(public.filter(pl.col("few_up_to") == limit).select(*columns, "as_of"))
    bands = pl.concat(parts).select(*columns, expires_at=pl.col("as_of") + _LIFE)
    return bands.filter(pl.col("expires_at") > now).sort("hospital_id", "time")


def chance_of_passing(forecasts: pl.DataFrame, metric: Metric, threshold: float) -> pl.Series:
    """For each stored row, the chance of a value over `threshold`: from 0.005 to 0.995."""
    quantiles, whole = forecasts.select(_QUANTILES).to_numpy(), METRICS[metric].counts_people
    return pl.Series("chance_above", chance_above(quantiles, STORED_LEVELS, threshold, whole))


@dataclass
class _MetricForecasts:
    """One metric's forecasts for some hospitals."""

    rows: pl.DataFrame = field(default_factory=pl.DataFrame)
    public: pl.DataFrame = field(default_factory=pl.DataFrame)
    skipped: dict[str, str] = field(default_factory=dict)


class _Forecaster:
    """A workspace's model and settings, at one moment."""

    def __init__(self, store: Store, now: datetime) -> None:
        from carecast.forecasting.catalog import model_named
        from carecast.forecasting.days import Calendar
        from carecast.forecasting.request import ForecastRequest

        settings = store.settings(Forecasting)
        calendar = Calendar(store.region.holidays, settings.special_days)
        self._store, self._now = store, now.astimezone(UTC)
        self._model = model_named(settings.model)
        self._since = self._now - timedelta(days=settings.history_days)
        self._request = ForecastRequest(
            settings.horizon_hours, STORED_LEVELS, calendar, step_us=HOUR_US, smooth=True, judged=True
        )
        with store.read() as session:
            self._judged = self._at_mark = judgment(session, now)
            if stored_visits(session):
                self._at_mark = judgment(CountsAtMark(session, now).over(session), now)

    def make(self, metric: Metric, hospital_ids: Sequence[str]) -> _MetricForecasts:
        with self._store.read() as session:
            readings = self._judged.back_to(session, metric, self._since, list(hospital_ids))
        if readings.is_empty():
            return _MetricForecasts()
        rows, skipped = self._forecast(metric, readings, self._judged)
        limits = self._judged.limits[metric]
        limit = pl.col("hospital_id").replace_strict(limits, return_dtype=pl.Int64)
        public = rows.filter(limit > 0)
        # A forecast from true counts could give the small ones away, so the public's is made from stand-ins.
        if any(limits.values()) and (have_small := small_among(readings, limits)):
            theirs = pl.col("hospital_id").is_in(list(have_small))
            hidden = self._at_mark.public
            afresh, _ = self._forecast(metric, hidden.readings(metric).filter(theirs), hidden)
            public = pl.concat([public.filter(~theirs), afresh])
        return _MetricForecasts(rows, public.with_columns(few_up_to=limit), skipped)

    def _forecast(
        self, metric: Metric, readings: pl.DataFrame, judged: Judgment
    ) -> tuple[pl.DataFrame, dict[str, str]]:
        """Also why each other hospital has none."""
        from carecast.forecasting.engine import forecast_series

        own = set(readings["hospital_id"].rle().struct.field("value"))
        # An unconfirmed reading is passed over, and the forecast is ready if the next one is believed.
        doubts = {
            id_: d for id_, d in judged.doubts(metric).items() if id_ in own and d.verdict != "unconfirmed"
        }
        readings = readings.filter(BELIEVED, ~pl.col("hospital_id").is_in(list(doubts)))
        start = (self._now + timedelta(hours=1)).astimezone(self._store.zone)
        made = forecast_series(by_hour(readings, metric), self._model, self._request, start, self._now + TICK)
        skipped = {
            id_: f"its latest reading is {doubt.verdict}: {doubt.reason}" for id_, doubt in doubts.items()
        }
        skipped |= dict.fromkeys(too_coarse(readings, metric), "its readings say nothing of single hours")
        as_of = readings.group_by("hospital_id").agg(as_of=pl.col("time").max())
        rows = made.frame().drop_nulls("mean").join(as_of, "hospital_id", maintain_order="left")
        return rows.with_columns(pl.col(pl.Float64).round(3)), skipped | made.skipped


def _update(store: Store, now: datetime, done: Updated) -> None:
    """Forecast each metric that has data, for the hours after the one that holds `now`."""
    forecaster = _Forecaster(store, now)
    with store.read() as session:
        ids = session.hospitals.in_service
    done.made |= {"forecasts": {}, "skipped": {}}
    for metric in METRICS:
        with done.failures.stage(stage := f"{metric} forecast"):
            parts = [
                part
                for start in range(0, len(ids), _HOSPITALS_AT_ONCE)
                for part in done.failures.together_or_apart(
                    stage, partial(forecaster.make, metric), ids[start : start + _HOSPITALS_AT_ONCE]
                )
                if part.rows.height or part.skipped
            ]
            if parts:
                _keep(store, metric, now, parts, done)
    if not (done.made["forecasts"] or done.failures):
        done.summary.append(
            Message(
                "There are no readings to forecast from. Ingest some, or replay older ones with ",
                Option("now"),
                ".",
            )
        )


def _keep(
    store: Store, metric: Metric, now: datetime, parts: Collection[_MetricForecasts], done: Updated
) -> None:
    from carecast.forecasting.attempt import Failure

    rows, public = pl.concat(part.rows for part in parts), pl.concat(part.public for part in parts)
    with store.write() as session:
        at, (newest, undone) = now.astimezone(UTC), _basis(session, metric)
        if newest == at and undone:
            for table in (FORECASTS, PUBLIC_FORECASTS):
                session.table(table, metric=metric).delete(at, at + TICK)
        if rows.height and (newest != at or undone):
            last = ledger.next_id(session) - 1
            basis = _Basis(at, last, ledger.undone_up_to(session, last, metric))
            session.save_record(f"forecast basis/{metric}", basis)
        keep_issue(
            session.table(FORECASTS, metric=metric), rows, now, store.settings(Retention).forecasts_days
        )
        keep_issue(session.table(PUBLIC_FORECASTS, metric=metric), public, now, _LIFE.days + 1)
    skipped = []
    for hospital_id, reason in sorted(pair for part in parts for pair in part.skipped.items()):
        if isinstance(reason, Failure):
            done.failures.add(f"{metric} forecast", reason, hospital_id)
        else:
            skipped.append(Message(f"  None for {hospital_id}: ", reason, "."))
    done.made["forecasts"][metric] = issued = rows["hospital_id"].n_unique()
    done.made["skipped"] |= {metric: len(skipped)} if skipped else {}
    done.summary += [f"Forecast {metric} for {plural(issued, 'hospital')}.", *skipped[:_NAMED]]
    done.summary += [f"  None for {len(skipped) - _NAMED:,} more."] * (len(skipped) > _NAMED)


def _issued(session: Session, since: datetime | None) -> pl.DataFrame:
    tables = [session.table(FORECASTS, metric=metric).read(since) for metric in METRICS]
    return pl.concat(table.sort("issued_at", "hospital_id", "time") for table in tables)


PRODUCT = Product(
    stage="forecast",
    update=_update,
    tables=(FORECASTS, PUBLIC_FORECASTS),
    settings=(Forecasting,),
    exports={"forecasts": Export(_issued, "Run carecast update first")},
)

"""Each hospital against its threshold: now, and the chance of being over it in each coming hour."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

import msgspec
import numpy as np
import polars as pl
import polars.selectors as cs

from carecast.metrics import METRICS, Metric
from carecast.products.forecasts import chance_of_passing, latest_forecasts
from carecast.recommend.crowding import CROWD_METRICS
from carecast.series.belief import judgment
from carecast.series.feeds import REPLACED_AFTER_S, feeds
from carecast.series.hourly import by_hour
from carecast.series.outlook import by_hospital
from carecast.series.usual import on_ordinary_days
from carecast.settings import Section
from carecast.store.store import Session
from carecast.times import time_type, to_us

Alert = Literal["over", "at_risk", "possible", "calm", "unknown"]
WARNINGS: tuple[Alert, ...] = ("over", "at_risk")
WATCHED: tuple[Metric, ...] = (*CROWD_METRICS, "arrivals", "wait_min")
"""A hospital is watched on the metric that its threshold is set for, or else on the first that is fresh."""

THRESHOLD_WEEKS = 8
LEAST_THRESHOLD = 5
"""Three people where two are usual is no surge."""
_FEWEST_HOURS = 72


class Surges(Section, frozen=True, kw_only=True):
    table = "surges"

    hours: Annotated[int, msgspec.Meta(ge=1, le=24)] = 6
    """How far ahead a warning looks."""
    warn_chance: Annotated[float, msgspec.Meta(ge=0.05, le=0.95)] = 0.25
    """A surge is rarely more likely than not until it has begun."""
    rare_share: Annotated[float, msgspec.Meta(ge=0.001, le=0.5)] = 0.02
    """A default threshold is the level that the hospital passed in this share of recent hours."""
    webhook_url: str | tuple[str, ...] = ""
    """Where warnings go: a webhook, a chat service or a mailbox, or a list of them."""
    thresholds: dict[Metric, dict[str, Annotated[float, msgspec.Meta(ge=0, le=1e6)]]] = {}  # noqa: RUF012
    """Metric to hospital id to threshold. With the metric named, it is never held against another unit."""


@dataclass(frozen=True)
class Watch:
    now: datetime
    settings: Surges
    hospitals: pl.DataFrame
    """A row for each one that is not retired: `hospital_id, name, region, metric, freshness, reason,
    stopped, stopped_state, as_of, value, low, high, threshold, threshold_is_set, chance, chance_at, alert`.

    `freshness` is a `FeedState` or "none", and `value` is null unless it is fresh. `stopped` names the metric that it
    would be watched on, had that not failed, and `reason` is then of that one.
    A lesser one can still raise a warning, but cannot call it calm.

    `chance` is that of passing the threshold within the warning's reach, taken as that of the riskiest hour,
    `chance_at`. A crowd lasts for hours, so combining the hours' chances overstates it.
    """
    hours: pl.DataFrame
    """The next 24 of each fresh hospital: `hospital_id, issued_at, time, mean, q10, q90, chance`."""


def watch(session: Session, now: datetime) -> Watch:
    settings, now = session.store.settings(Surges), now.astimezone(session.store.zone)
    latest = _latest(session, now, settings)
    parts = [
        _look_ahead(session, metric, latest.filter(metric=metric), now, settings)
        for metric in WATCHED
        if metric == "present" or metric in latest["metric"]  # One at least, for the columns.
    ]
    watched, hours = (pl.concat(tables) for tables in zip(*parts, strict=True))
    peaks = (
        hours.filter(pl.col("time").dt.epoch("s") <= now.timestamp() + settings.hours * 3600)
        .group_by("hospital_id")
        .agg(pl.col("chance").max(), chance_at=pl.col("time").get(pl.col("chance").arg_max()))
    )
    chance = pl.col("chance")
    alert = (
        pl.when(pl.col("value") > pl.col("threshold"))
        .then(pl.lit("over"))
        .when(chance >= settings.warn_chance)
        .then(pl.lit("at_risk"))
        .when(chance >= settings.warn_chance / 2)
        .then(pl.lit("possible"))
        .when(chance.is_not_null() & pl.col("stopped").is_null())
        .then(pl.lit("calm"))
        .otherwise(pl.lit("unknown"))
    )
    hospitals = pl.DataFrame(
        [(h.id, h.name, h.region) for h in session.hospitals if not h.retired],
        dict.fromkeys(["hospital_id", "name", "region"], pl.String),
        orient="row",
    )
    for table in (watched, peaks):
        hospitals = hospitals.join(table, on="hospital_id", how="left", maintain_order="left")
    return Watch(
        now, settings, hospitals.with_columns(pl.col("freshness").fill_null("none"), alert=alert), hours
    )


def _latest(session: Session, now: datetime, settings: Surges) -> pl.DataFrame:
    """The metric that each hospital is watched on, and its latest reading."""
    pinned = {id_: metric for metric in reversed(WATCHED) for id_ in settings.thresholds.get(metric, ())}
    each, rows = {metric: feeds(session, metric, now) for metric in WATCHED}, []
    for id_ in session.hospitals.in_service:
        own = {m: each[m][id_] for m in WATCHED if id_ in each[m] and pinned.get(id_, m) == m}
        if not own:
            continue
        first = next(iter(own))
        metric = next((m for m, feed in own.items() if feed.state == "fresh"), first)
        feed, missed = own[metric], own[first].as_of.timestamp() + REPLACED_AFTER_S > now.timestamp()
        stopped = first != metric and own[first].failing and missed
        doubt = (own[first].reason, first, own[first].state) if stopped else (feed.reason, None, None)
        value = feed.value if feed.state == "fresh" else None
        rows.append((id_, metric, feed.state, *doubt, to_us(feed.as_of), value, feed.low, feed.high))
    schema = dict.fromkeys(
        ["hospital_id", "metric", "freshness", "reason", "stopped", "stopped_state"], pl.String
    )
    numbers = dict.fromkeys(["value", "low", "high"], pl.Float64)
    table = pl.DataFrame(rows, {**schema, "as_of": pl.Int64, **numbers}, orient="row")
    return table.cast({"as_of": time_type(session.timezone)})


def _look_ahead(
    session: Session, metric: Metric, latest: pl.DataFrame, now: datetime, settings: Surges
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Hospitals with their thresholds, and their coming hours."""
    own = pl.col("hospital_id").replace_strict(
        settings.thresholds.get(metric, {}), default=None, return_dtype=pl.Float64
    )
    defaults = default_thresholds(session, metric, now, settings.rare_share)
    watched = latest.join(defaults, on="hospital_id", how="left").with_columns(
        threshold=pl.coalesce(own, "threshold"), threshold_is_set=own.is_not_null()
    )
    ahead_s = pl.col("time").dt.epoch("s") - now.timestamp()
    hours = latest_forecasts(session, metric, now).filter(ahead_s > 0, ahead_s <= 24 * 3600)
    hours = hours.join(watched.drop_nulls("value").select("hospital_id", "threshold"), on="hospital_id")
    # Measured from each row's own threshold, all rows are done in one call.
    threshold = pl.col("threshold").floor() if METRICS[metric].counts_people else pl.col("threshold")
    chance = chance_of_passing(hours.select(cs.matches(r"^q\d") - threshold), metric, 0).fill_nan(None)
    hours = hours.select("hospital_id", "issued_at", "time", "mean", "q10", "q90", chance=chance)
    return watched, hours.sort("hospital_id", "time")


def default_thresholds(session: Session, metric: Metric, now: datetime, rare_share: float) -> pl.DataFrame:
    """From the weeks up to last midnight, so that today's surge does not raise its own bar.

    A capacity would not do: beds or stretchers are often far fewer than the people present on an ordinary day.
    """
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0).astimezone(UTC)
    readings = judgment(session, now).believed(metric, midnight - timedelta(weeks=THRESHOLD_WEEKS))
    readings = by_hour(readings.filter(pl.col("time").dt.epoch("s") <= midnight.timestamp()), metric)
    rows = []
    for row, table in by_hospital(session, readings, "value"):
        if len(table) >= _FEWEST_HOURS:
            level = np.quantile(table[on_ordinary_days(*table.T), 1], 1 - rare_share, method="higher")
            rows.append((session.hospitals.ids[row], max(np.ceil(level), LEAST_THRESHOLD)))
    return pl.DataFrame(rows, {"hospital_id": pl.String, "threshold": pl.Float64}, orient="row")

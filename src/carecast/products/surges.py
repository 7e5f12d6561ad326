"""Each hospital against its threshold: now, and the chance of being over it in each coming hour."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

import msgspec
import numpy as np
import polars as pl
import polars.selectors as cs

from carecast.boards.census import take_census
from carecast.metrics import METRICS, Metric
from carecast.products.boards import recent_visits
from carecast.products.forecasts import chance_of_passing, latest_forecasts
from carecast.recommend.crowding import CROWD_METRICS
from carecast.recommend.settings import RankingSettings
from carecast.series.belief import judgment
from carecast.series.feeds import REPLACED_AFTER_S, Feed, feeds
from carecast.series.hourly import by_hour
from carecast.series.usual import on_ordinary_days
from carecast.settings import Section
from carecast.store.store import Session
from carecast.times import HOUR_MS, NEVER_MS, day_start, from_ms, time_type, to_ms, to_us

Alert = Literal["over", "at_risk", "possible", "calm", "unknown"]
WARNINGS: tuple[Alert, ...] = ("over", "at_risk")
WATCHED: tuple[Metric, ...] = (*CROWD_METRICS, "arrivals", "wait_min")
"""A hospital is watched on the metric that its threshold is set for, or else on the first that is fresh."""

_LIVE: tuple[Metric, ...] = ("present", "waiting")

THRESHOLD_WEEKS = 8
LEAST_THRESHOLD = 5
"""Three people where two are usual is no surge."""
_FEWEST_HOURS = 72


class Surges(Section, frozen=True, kw_only=True):
    table = "surges"

    hours: Annotated[int, msgspec.Meta(ge=1, le=24)] = 6
    """How far ahead a warning looks."""
    warn_chance: Annotated[float, msgspec.Meta(ge=0.05, le=0.95)] = 0.25
    """The chance at which it warns. A surge is rarely more likely than not until it has begun."""
    rare_share: Annotated[float, msgspec.Meta(ge=0.001, le=0.5)] = 0.02
    """A default threshold is the level that the hospital passed in this share of recent hours."""
    webhook_url: str | tuple[str, ...] = ""
    """Where warnings go: a webhook, a chat service or a mailbox, or a list of them."""
    thresholds: dict[Metric, dict[str, Annotated[float, msgspec.Meta(ge=0, le=1e6)]]] = {}  # noqa: RUF012
    """Your own, by metric and hospital id: `north = 110` under `[surges.thresholds.present]`. With the metric
    named, one is never held against another unit."""


@dataclass(frozen=True)
class Watch:
    now: datetime
    settings: Surges
    hospitals: pl.DataFrame
    """A row for each one that is not retired: `hospital_id, name, region, metric, freshness, reason,
    stopped, stopped_state, as_of, value, low, high, live, threshold, threshold_is_set, forecast_as_of, outrun, chance,
    chance_at, alert`.

    `freshness` is a `FeedState` or "none", and `value` is null unless it is fresh. `stopped` names the metric that it
    would be watched on, had that not failed, and `reason` is then of that one.
    A lesser one can still raise a warning, but cannot call it calm.

    `chance` is that of passing the threshold within the warning's reach, taken as that of the riskiest hour,
    `chance_at`. A crowd lasts for hours, so combining the hours' chances overstates it.

    A `live` value is the board's, counted at the visit log's latest event. `forecast_as_of` is set if the forecast was
    made from an older reading than the value. It is `outrun` if it would not be calm, had it known the value.
    """
    hours: pl.DataFrame
    """The next 24 of each fresh hospital: `hospital_id, issued_at, time, mean, q10, q90, chance`."""


def watch(session: Session, now: datetime) -> Watch:
    settings, now = session.store.settings(Surges), now.astimezone(session.store.zone)
    latest = _latest(session, now, settings)
    parts = [
        _look_ahead(session, metric, latest.filter(metric=metric), now, settings)
        for metric in WATCHED
        if metric == WATCHED[0] or metric in latest["metric"]  # One at least, for the columns.
    ]
    watched, hours = (pl.concat(tables) for tables in zip(*parts, strict=True))
    peaks = (
        hours.filter(pl.col("time").dt.epoch("s") <= now.timestamp() + settings.hours * 3600)
        .group_by("hospital_id")
        .agg(pl.col("chance").max(), chance_at=pl.col("time").get(pl.col("chance").arg_max()))
    )
    chance, outrun = pl.col("chance"), pl.col("outrun").fill_null(False)
    alert = (
        pl.when(pl.col("value") > pl.col("threshold"))
        .then(pl.lit("over"))
        .when(chance >= settings.warn_chance)
        .then(pl.lit("at_risk"))
        .when(chance >= settings.warn_chance / 2)
        .then(pl.lit("possible"))
        .when(chance.is_not_null() & pl.col("stopped").is_null() & ~outrun)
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
    # A chance is withheld where it is known to be too low, unless it warns as it is.
    chance = pl.when(~outrun | (chance >= settings.warn_chance / 2)).then(chance)
    hospitals = hospitals.with_columns(
        pl.col("freshness").fill_null("none"), outrun, chance=chance, alert=alert
    )
    return Watch(now, settings, hospitals, hours)


def _latest(session: Session, now: datetime, settings: Surges) -> pl.DataFrame:
    """The metric that each hospital is watched on, and its latest reading."""
    pinned = {id_: metric for metric in reversed(WATCHED) for id_ in settings.thresholds.get(metric, ())}
    each, rows = {metric: feeds(session, metric, now) for metric in WATCHED}, []
    live = _live_feeds(session, now)
    for (metric, id_), counted in live.items():
        each[metric][id_] = counted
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
        reading = to_us(feed.as_of), value, feed.low, feed.high, (metric, id_) in live
        rows.append((id_, metric, feed.state, *doubt, *reading))
    schema = dict.fromkeys(
        ["hospital_id", "metric", "freshness", "reason", "stopped", "stopped_state"], pl.String
    )
    numbers = dict.fromkeys(["value", "low", "high"], pl.Float64)
    table = pl.DataFrame(rows, {**schema, "as_of": pl.Int64, **numbers, "live": pl.Boolean}, orient="row")
    return table.cast({"as_of": time_type(session.timezone)})


def _live_feeds(session: Session, now: datetime) -> dict[tuple[Metric, str], Feed]:
    """The counts that come from a visit log, taken at its latest event and not at the last full hour."""
    judged, stale_ms = judgment(session, now), session.store.settings(RankingSettings).stale_after_h * HOUR_MS
    derived = {
        (metric, id_): to_ms(time)
        for metric in _LIVE
        for id_, time in judged.latest(metric).filter("derived").select("hospital_id", "time").iter_rows()
    }
    found = {}
    for id_, visits in recent_visits(session, now, sorted({id_ for _, id_ in derived})).items():
        census = take_census(visits, to_ms(now))
        for metric, rows in zip(_LIVE, (census.present, census.waiting), strict=True):
            newer_than = max(derived.get((metric, id_), NEVER_MS), to_ms(now) - stale_ms)
            if rows is not None and census.as_of is not None and census.as_of >= newer_than:
                # As in the hourly series that the threshold comes from, a visit is over once its care has ended.
                count = int(np.sum(census.log.gone[rows] == NEVER_MS))
                found[metric, id_] = Feed("fresh", None, from_ms(census.as_of), count)
    return found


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
    readings = watched.drop_nulls("value").select(
        "hospital_id", "threshold", "value", "live", read_at="as_of"
    )
    forecasts = latest_forecasts(session, metric, now).join(readings, on="hospital_id")
    hours = forecasts.filter(ahead_s > 0, ahead_s <= 24 * 3600).join(
        _surprises(forecasts), on="hospital_id", how="left"
    )
    # Measured from each row's own threshold, all rows are done in one call.
    threshold = pl.col("threshold").floor() if METRICS[metric].counts_people else pl.col("threshold")
    chance, raised = (
        chance_of_passing(hours.select(cs.matches(r"^q\d") + rise - threshold), metric, 0).fill_nan(None)
        for rise in (pl.lit(0.0), pl.col("surprise").fill_null(0))
    )
    behind = (
        hours.with_columns(raised=raised)
        .filter(ahead_s <= settings.hours * 3600, pl.col("surprise").is_not_null())
        .group_by("hospital_id")
        .agg(
            forecast_as_of=pl.col("as_of").first(),
            outrun=((pl.col("surprise") > 0) & (pl.col("raised") >= settings.warn_chance / 2)).any(),
        )
    )
    hours = hours.select("hospital_id", "issued_at", "time", "mean", "q10", "q90", chance=chance)
    return watched.join(behind, on="hospital_id", how="left"), hours.sort("hospital_id", "time")


def _surprises(forecasts: pl.DataFrame) -> pl.DataFrame:
    """For each hospital with a reading that its forecast did not know, how far above the forecast that is.

    It is 0 for a reading that the forecast's range allows.
    """
    read_at, value = pl.col("read_at"), pl.col("value")
    # A forecast knows the hour of its last reading, and a published one may be later in that hour.
    hour = pl.when("live").then(read_at).otherwise(read_at.dt.truncate("1h"))
    nearest = (pl.col("time") - read_at).abs().arg_min()
    near = (
        forecasts.filter((hour > pl.col("as_of")) | (read_at > pl.col("issued_at")))
        .group_by("hospital_id")
        .agg(pl.col("value", "mean", "q90").get(nearest))
    )
    return near.select(
        "hospital_id", surprise=pl.when(value > pl.col("q90")).then(value - pl.col("mean")).otherwise(0)
    )


def default_thresholds(session: Session, metric: Metric, now: datetime, rare_share: float) -> pl.DataFrame:
    """From the weeks up to last midnight, so that today's surge does not raise its own bar.

    A capacity would not do: beds or stretchers are often far fewer than the people present on an ordinary day.
    """
    midnight = day_start(now).astimezone(UTC)
    readings = judgment(session, now).believed(metric, midnight - timedelta(weeks=THRESHOLD_WEEKS))
    readings = by_hour(readings.filter(pl.col("time").dt.epoch("s") <= midnight.timestamp()), metric)
    hospital, time_s = readings["hospital_id"].rle_id(), readings["time"].dt.epoch("s")
    ordinary = on_ordinary_days(hospital.to_numpy(), time_s.to_numpy(), readings["value"].to_numpy())
    level = pl.col("value").filter("ordinary").quantile(1 - rare_share, "higher")
    levels = readings.with_columns(ordinary=ordinary).group_by("hospital_id").agg(pl.len(), level)
    return levels.filter(pl.col("len") >= _FEWEST_HOURS).select(
        "hospital_id", threshold=pl.col("value").ceil().clip(LEAST_THRESHOLD)
    )

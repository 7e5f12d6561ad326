"""The hourly form of readings, which forecasts, thresholds, scores and exports all share."""

import polars as pl

from carecast.metrics import METRICS, Metric
from carecast.times import HOUR_S, each_distinct

_RECENT_GAPS = 200
_ABOUT_A_DAY_S = 17 * HOUR_S


def hour_of(times: pl.Series) -> pl.Series:
    """The start of each time's local hour."""
    return each_distinct(times, lambda own: own.dt.truncate("1h"))


def by_hour(readings: pl.DataFrame, metric: Metric, whole: bool = True) -> pl.DataFrame:
    """Of readings by hospital and time: each hour's latest, or its sum where the metric adds up.

    With `whole`, only what is fit to stand for an hour is kept: no sum that lacks some of its parts, and nothing from
    a hospital in `too_coarse`.
    """
    readings = readings.select("hospital_id", "time", "value")
    if whole and (coarse := too_coarse(readings, metric)):
        readings = readings.filter(~pl.col("hospital_id").is_in(coarse))
    hours, key = readings.with_columns(hour_of(readings["time"])), pl.col("hospital_id", "time")
    if not METRICS[metric].adds_up:
        return hours.filter(pl.any_horizontal(key.ne_missing(key.shift(-1))))
    sums = hours.group_by(key, maintain_order=True).agg(pl.col("value").sum(), parts=pl.len())
    usual_parts = pl.col("parts").tail(48).median().over("hospital_id")
    return (sums.filter(pl.col("parts") >= usual_parts) if whole else sums).drop("parts")


def too_coarse(readings: pl.DataFrame, metric: Metric) -> list[str]:
    """The hospitals whose readings say nothing of single hours: daily ones, or sums over several hours."""
    limit_s = 1.4 * HOUR_S if METRICS[metric].adds_up else _ABOUT_A_DAY_S
    # A short gap, so that missing readings do not lengthen the step.
    step_s = pl.col("time").tail(_RECENT_GAPS).dt.epoch("s").diff().quantile(0.25)
    steps = readings.group_by("hospital_id").agg(step_s=step_s)
    return sorted(steps.filter(pl.col("step_s") > limit_s)["hospital_id"])

"""Judge bed demand on later days than it learned from, beside the six-week mean that bed managers use."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from carecast.arrays import Floats, Ints
from carecast.beds.hospital import admissions_within, covered_runs
from carecast.beds.log import AdmissionLog, visits_by_hospital
from carecast.beds.model import FittedBeds
from carecast.errors import InputError, Option
from carecast.times import DAY_MS, HOUR_MS, column_to_ms, zone_of
from carecast.visits.log import known_at

USUAL_WEEKS = 6
_EVERY_MS = 5 * HOUR_MS


def beside_outcomes(predicted: pl.DataFrame, visits: pl.DataFrame) -> pl.DataFrame:
    """Each row with the `actual` admissions, and with two guesses that could have been made at its `issued_at`.

    `usual` is the mean of the same hours in the six weeks before, and `latest` is as many hours just past. Each is
    null where the log does not cover those hours.
    """
    logs, parts = visits_by_hospital(visits), []
    for (hospital_id,), own in predicted.partition_by("hospital_id", as_dict=True).items():
        log = AdmissionLog.of(logs.get(str(hospital_id), visits.clear()))
        runs = covered_runs(log)
        for (hours,), rows in own.partition_by("hours", as_dict=True).items():
            times, length = column_to_ms(rows["issued_at"]), round(hours * HOUR_MS)
            weeks = [_weeks_before(rows["issued_at"], back) for back in range(1, USUAL_WEEKS + 1)]
            actual, latest, *earlier = (
                pl.Series(_counted(log, runs, starts, length), nan_to_null=True)
                for starts in (times, times - length, *weeks)
            )
            usual = pl.DataFrame(earlier).mean_horizontal()
            parts.append(rows.with_columns(actual=actual, latest=latest, usual=usual))
    nothing = dict.fromkeys(("actual", "latest", "usual"), pl.lit(None, pl.Float64))
    return pl.concat(parts) if parts else predicted.with_columns(**nothing)


def _weeks_before(times: pl.Series, weeks: int) -> Ints:
    """At the same time by the local clock."""
    zone = zone_of(times)
    clock = times.dt.replace_time_zone(None).dt.offset_by(f"-{weeks}w")
    return column_to_ms(clock.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null"))


def _counted(log: AdmissionLog, runs: Ints, starts: Ints, length_ms: int) -> Floats:
    """In the first hours of a run, decisions on those who came before it are missing."""
    covered = (runs[:, :1] + DAY_MS // 2 <= starts) & (starts + length_ms <= runs[:, 1:])
    counts = admissions_within(log, starts, np.array([length_ms / HOUR_MS]))[:, 0]
    return np.where(covered.any(axis=0), counts, np.nan)


def scores(cases: pl.DataFrame) -> pl.DataFrame:
    """For each hospital and horizon, from what `beside_outcomes` gave."""
    actual = pl.col("actual")
    return (
        cases.drop_nulls(["mean", "actual", "usual"])
        .group_by("hospital_id", "hours")
        .agg(
            cases=pl.len(),
            admissions=actual.mean(),
            mae=(pl.col("mean") - actual).abs().mean(),
            six_week_mae=(pl.col("usual") - actual).abs().mean(),
            bias=(pl.col("mean") - actual).mean(),
            coverage=actual.is_between("q10", "q90").mean(),
        )
        .sort("hospital_id", "hours")
    )


def evaluate(
    visits: pl.DataFrame,
    hours: Sequence[float],
    train_share: float,
    features: Sequence[str] = (),
    seed: int = 0,
) -> pl.DataFrame:
    """Train on the first days, and ask every five hours of the rest."""
    if not 0 < train_share < 1:
        raise InputError(Option("train_share"), ", the share of days to train on, must be between 0 and 1.")
    arrived = np.sort(column_to_ms(visits["arrived_at"].drop_nulls()))
    days = np.unique(arrived // DAY_MS) * DAY_MS
    split = int(days[int(len(days) * train_share)]) if len(days) else 0
    fitted = FittedBeds.fit(known_at(visits, split), features, seed)
    times = (
        np.unique(arrived[arrived >= split + _EVERY_MS] // DAY_MS)[:, None] * DAY_MS + np.arange(24) * HOUR_MS
    )
    times = np.append(split, times[(times % _EVERY_MS == 0) & (times > split)])
    return scores(beside_outcomes(fitted.predict(visits, times, hours), visits))

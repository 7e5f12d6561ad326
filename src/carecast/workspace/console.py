"""The figures behind the operations console. Counts are true, small ones too."""

from datetime import UTC, date, datetime, time, timedelta

import polars as pl

from carecast.beds.constants import MOST_FREE_BEDS, MOST_HOURS
from carecast.inputs.visits.tables import VISITS
from carecast.metrics import METRICS, Metric
from carecast.products.forecasts import latest_forecasts
from carecast.products.scores import BEDS, SCORES, WAITS, daily_scores, mean_scores
from carecast.products.surges import WARNINGS, WATCHED, Watch
from carecast.products.waits.issued import issued_waits, waits_of_seen
from carecast.products.webhook import Deliveries, deliveries
from carecast.series.belief import BELIEVED, hourly_readings, judgment
from carecast.series.history import UNSETTLED
from carecast.series.hourly import by_hour
from carecast.series.tables import counts_table
from carecast.store.store import Session
from carecast.times import TICK

__all__ = [
    "BEDS",
    "MOST_FREE_BEDS",
    "MOST_HOURS",
    "WAITS",
    "WARNINGS",
    "WATCHED",
    "Figures",
    "Watch",
    "mean_scores",
]


class Figures:
    """Of one hospital or all, for the `days` up to `now`, from one snapshot of the workspace."""

    def __init__(self, session: Session, now: datetime, days: int, hospital_id: str | None = None) -> None:
        self._session, self._now, self._days = session, now.astimezone(UTC), days
        self._since = self._now - timedelta(days=days)
        self._ids = session.hospitals.ids if hospital_id is None else [hospital_id]
        self._own = pl.col("hospital_id").is_in(self._ids)

    def readings(self) -> pl.DataFrame:
        """As they are stored, each with its verdict and the reason. A wait posted as a bound has `low` or `high`."""
        judged = judgment(self._session, self._now)
        each = {metric: judged.back_to(self._session, metric, self._since, self._ids) for metric in METRICS}
        rows = pl.concat(
            [own.with_columns(metric=pl.lit(metric)) for metric, own in each.items()], how="diagonal"
        )
        return rows.select(
            "hospital_id",
            "time",
            "value",
            "metric",
            "verdict",
            "reason",
            "low",
            "high",
        )

    def doubted(self) -> pl.DataFrame:
        """The stretches of readings that are not believed, the latest first."""
        alike = ("hospital_id", "metric", "verdict", "reason")
        read_at, value = pl.col("time"), pl.col("value")
        rows = self.readings().with_columns(stretch=pl.struct(alike).rle_id()).filter(~BELIEVED)
        stretches = rows.group_by("stretch", *alike).agg(
            first=read_at.min(),
            last=read_at.max(),
            readings=pl.len(),
            lowest=value.min(),
            highest=value.max(),
        )
        return stretches.sort("last", "stretch", descending=[True, False]).drop("stretch")

    def hourly(self, metric: Metric) -> pl.DataFrame:
        return hourly_readings(self._session, metric, self._now, self._since, self._ids)

    def over_bounds(self) -> pl.DataFrame:
        """The hours whose latest posted wait had no upper end, with the `value` that it was over."""
        waits = judgment(self._session, self._now).back_to(self._session, "wait_min", self._since, self._ids)
        over = pl.when(pl.col("high").is_null()).then("low")
        return by_hour(waits.filter(BELIEVED).with_columns(value=over), "wait_min").drop_nulls("value")

    def forecast(self) -> pl.DataFrame:
        return pl.concat(latest_forecasts(self._session, metric, self._now) for metric in METRICS).filter(
            self._own
        )

    def counts(self) -> pl.DataFrame:
        """A settled count is left out until its stays have had time to end: before that it looks like a fall."""
        counts = counts_table(self._session, self._ids).read(self._since, self._now + TICK).drop("ingest")
        settled = pl.col("time") <= pl.col("time").max() - UNSETTLED
        return counts.with_columns(
            pl.when(settled).then(pl.exclude("hospital_id", "time", "outpatients_live"))
        )

    def waits(self) -> pl.DataFrame:
        """As they were predicted."""
        return issued_waits(self._session, self._since, self._now + TICK, self._ids)

    def waits_ahead(self) -> pl.DataFrame:
        """The last prediction for any service, if it is from the last two hours."""
        waits = issued_waits(self._session, self._now - timedelta(hours=2), self._now + TICK, self._ids)
        latest = waits.filter(pl.col("issued_at") == pl.col("issued_at").max(), pl.col("service").is_null())
        return latest.drop_nulls("wait_min").sort("time")

    def waited(self) -> pl.DataFrame:
        """The median `wait_min` of those who arrived in each hour."""
        waits = waits_of_seen(self._session, self._since, self._now, self._ids)
        return waits.group_by(time=pl.col("came").dt.truncate("1h")).agg(
            wait_min=pl.col("actual_min").median()
        )

    def arrived(self) -> pl.DataFrame:
        """At each hospital, the `latest` arrival in the visit log, and how many came in the `last_hour`."""
        came, now = pl.col("arrived_at"), pl.lit(self._now).dt.convert_time_zone(self._session.timezone)
        visits = self._session.table(VISITS, hospital_id=self._ids).read(
            self._since, columns=["hospital_id", "arrived_at"]
        )
        return (
            visits.filter(came <= now)
            .group_by("hospital_id")
            .agg(latest=came.max(), last_hour=(came > now - timedelta(hours=1)).sum())
        )

    def scores(self) -> pl.DataFrame:
        """By day, for a week at least."""
        return daily_scores(self._session, self._now, max(self._days, 7)).filter(self._own)

    def scores_between(self, first: date, last: date) -> pl.DataFrame:
        """Of those local days, and the ones between."""
        after = datetime.combine(last + timedelta(days=1), time(), self._session.store.zone)
        daily = daily_scores(self._session, min(self._now, after.astimezone(UTC)), (last - first).days + 3)
        return daily.filter(self._own, pl.col("time").dt.date().is_between(first, last))

    def first_scored(self) -> date | None:
        first = self._session.table(SCORES).summary(end=self._now, by="subject")["first"]
        return min(first.dt.date(), default=None)

    def deliveries(self) -> Deliveries:
        return deliveries(self._session)

"""What the public sees of visits and pings changes only at the quarter-hour marks."""

from datetime import UTC, datetime

import polars as pl

from carecast.inputs.marks import STEP, CountsAtMark, VisitsAtMark, step_end
from carecast.metrics import METRICS, Metric
from carecast.products.forecasts import forecast_bands
from carecast.products.phone_scales import phone_scales
from carecast.products.waits.expected import calibrated_waits
from carecast.products.waits.usual import usual_waits
from carecast.series.belief import recent_since
from carecast.series.disclosure import Disclosure
from carecast.series.tables import readings_table
from carecast.store.store import Session
from carecast.times import TICK


class PublicQuarter:
    """All that comes from visits or pings, for one quarter hour.

    It is made from what had happened by the mark. A server keeps it until the next, so that neither a late row nor
    an update between marks shows when it came.
    """

    def __init__(self, session: Session, now: datetime) -> None:
        disclosure = session.store.settings(Disclosure)
        self.counts = CountsAtMark(session, now)
        self.mark = self.counts.mark
        local = self.mark.astimezone(session.store.zone)
        waits = calibrated_waits(VisitsAtMark(session, now), local)
        self.waits = waits.with_columns(step_end(pl.col("as_of")), step_end(pl.col("trusted_until")))
        waitless = sorted(set(session.hospitals.in_service) - set(waits["hospital_id"].unique()))
        self.usual_waits = usual_waits(session, self.mark, waitless)
        self.hospital_ids = {*self.counts.hospital_ids, *waits["hospital_id"].unique()}
        self.phone_scales = phone_scales(self.counts.over(session), self.mark, disclosure)
        self._bands: dict[Metric, tuple[pl.Expr, pl.DataFrame]] = {}
        for metric in METRICS:
            own = (
                self.counts.readings.filter(metric=metric) if METRICS[metric].ingested else self.counts.phones
            )
            if own.height:
                theirs = pl.col("hospital_id").is_in(own["hospital_id"].unique().implode())
                limits = disclosure.limits(session, metric, recent_since(self.mark))
                before, since = (forecast_bands(session, metric, at, limits) for at in (local, now))
                # A replay's only update may lie between two marks.
                first = since.join(before, on="hospital_id", how="anti")
                self._bands[metric] = theirs, pl.concat([before, first]).filter(theirs)

    def holds_at(self, now: datetime) -> bool:
        return self.mark <= now.astimezone(UTC) < self.mark + STEP

    def bands(self, session: Session, now: datetime, metric: Metric, limits: dict[str, int]) -> pl.DataFrame:
        """The latest forecasts, with those of counts from visits or pings as they were at the mark."""
        latest = forecast_bands(session, metric, now, limits)
        if metric not in self._bands:
            return latest
        theirs, held = self._bands[metric]
        return pl.concat([latest.filter(~theirs), held]).sort("hospital_id", "time")

    def moment(self, session: Session, now: datetime) -> datetime:
        """When a snapshot is made for. It must not be the time of loading, which may be that of a patient's event."""
        if not self.hospital_ids:
            return now
        tables = (readings_table(session, metric, "published") for metric in METRICS)
        since = [table.summary(self.mark, now.astimezone(UTC) + TICK, "hospital_id") for table in tables]
        times = [self.mark, *pl.concat(since)["last"].dt.convert_time_zone("UTC").top_k(1)]
        return max(times).astimezone(now.tzinfo)

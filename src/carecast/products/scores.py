"""A running record of how issued forecasts, waits and beds did, against simple guesses made at the same moment.

Each update notes a few leads of what it issued beside those guesses, and scores the last days afresh, so that
late readings count. Older days stay as means for each hospital, and their notes are dropped.
"""

from datetime import UTC, datetime, timedelta

import msgspec
import polars as pl

from carecast.inputs.declaration import Export
from carecast.metrics import METRICS, Metric
from carecast.products.beds import scored_beds
from carecast.products.declaration import Product, Updated
from carecast.products.forecasts import latest_forecasts
from carecast.products.waits.issued import scored_waits
from carecast.series.belief import hourly_readings
from carecast.series.retention import Retention
from carecast.store.store import Session, Store
from carecast.store.tables import TIME, Table
from carecast.times import day_start

LEADS_H = (1, 3, 6, 12, 24)
WAITS = "waits"
BEDS = "beds"
"""The subjects of predicted waits and beds. The other subjects are the forecast metrics."""
OPEN_DAYS = 3
_USUAL = timedelta(weeks=4)
_DAY = timedelta(days=1)
_CASE = {"time": TIME, "subject": pl.String, "hospital_id": pl.String, "lead_min": pl.Int64}
_GUESSES = ("median", "q10", "q90", "latest", "usual")
_ERRORS = ("error", "latest_error", "usual_error")

_NOTED = Table("open_scores", {**_CASE, **dict.fromkeys(_GUESSES, pl.Float64)}, key=tuple(_CASE))
"""`time` is the hour that was forecast."""
SCORES = Table(
    "scores",
    {**_CASE, "cases": pl.Int64, **dict.fromkeys([*_ERRORS, "coverage"], pl.Float64)},
    key=tuple(_CASE),
)
"""`time` is a local day's start. The errors are mean absolute ones. Waits have no `usual_error`."""
_PROGRESS = "scorecard/progress"


class _Progress(msgspec.Struct, frozen=True):
    issued_at: datetime
    open_from: datetime
    """The days before this are final."""


def record_scores(session: Session, now: datetime) -> None:
    """Call it once an update has issued its forecasts and waits. A replay of an earlier time changes nothing."""
    now = now.astimezone(UTC)
    open_from = _day_start(session, now - OPEN_DAYS * _DAY)
    progress = session.record(_PROGRESS, _Progress) or _Progress(now, open_from)
    if now < progress.issued_at:
        return
    table = session.table(_NOTED)
    noted, scores, issued = table.read(), [_wait_scores(session, progress.open_from, now)], False
    scores.append(_bed_scores(session, progress.open_from, now))
    for metric in METRICS:
        own = noted.filter(subject=metric)
        forecasts = latest_forecasts(session, metric, now).filter(
            pl.col("issued_at").dt.epoch("us") == _us(now)
        )
        if own.is_empty() and forecasts.is_empty():
            continue
        readings = hourly_readings(session, metric, now, min(now - _USUAL, progress.open_from))
        scores.append(_daily(own.join(readings.rename({"value": "actual"}), on=["hospital_id", "time"])))
        if forecasts.height:
            issued = True
            notes = _notes(metric, forecasts, readings).join(own, on=list(_CASE), how="anti")
            table.insert(notes)
    session.table(SCORES).replace(
        pl.concat(scores, how="vertical_relaxed").sort(list(_CASE)), progress.open_from
    )
    # An update that issued nothing, as one run long after the data ends, must not close the days to come.
    if issued:
        table.delete(end=open_from)
        session.save_record(_PROGRESS, _Progress(now, open_from))


def daily_scores(session: Session, now: datetime, days: int) -> pl.DataFrame:
    """The scores of the last `days` local days. In a replay, the day that holds `now` knows too much to be shown."""
    progress, now = session.record(_PROGRESS, _Progress), now.astimezone(UTC)
    end = _day_start(session, now) if progress and now < progress.issued_at else now
    return session.table(SCORES).read(_day_start(session, now - (days - 1) * _DAY), end)


def mean_scores(daily: pl.DataFrame, *by: str) -> pl.DataFrame:
    """For each value of `by`: the cases, their mean absolute errors, and the share inside the 80% range.

    `best_error` takes the better guess at each lead. Either guess alone would be too easy to beat over all leads.
    """
    means = pl.col(*_ERRORS, "coverage")
    counts, total = pl.col("cases").sum(), pl.when(means.count() > 0).then(means.sum())
    leads = daily.with_columns(means * pl.col("cases")).group_by(list({*by, "lead_min"})).agg(counts, total)
    groups = leads.group_by(by).agg(
        counts, total, best_error=pl.min_horizontal("latest_error", "usual_error").sum()
    )
    return groups.select(*by, "cases", pl.col(*_ERRORS, "best_error", "coverage") / pl.col("cases")).sort(by)


def _notes(metric: Metric, forecasts: pl.DataFrame, readings: pl.DataFrame) -> pl.DataFrame:
    """The scored leads, with the latest reading and the usual one for that hour of the week, or else the day."""
    clock = {"weekday": pl.col("time").dt.weekday(), "hour": pl.col("time").dt.hour()}
    lead_min = (pl.col("time") - pl.col("issued_at").dt.truncate("1h")).dt.total_minutes().cast(pl.Int64)
    notes = forecasts.with_columns(subject=pl.lit(metric), lead_min=lead_min, median="q50", **clock)
    notes = notes.filter(pl.col("lead_min").is_in([60 * lead for lead in LEADS_H]))
    readings, value = readings.with_columns(**clock), pl.col("value")
    for by, guess in (
        (["hospital_id"], value.last().alias("latest")),
        (["hospital_id", "hour"], value.mean().alias("daily")),
        (["hospital_id", "hour", "weekday"], value.mean().alias("weekly")),
    ):
        notes = notes.join(readings.group_by(by).agg(guess), on=by, how="left")
    return notes.with_columns(usual=pl.coalesce("weekly", "daily")).select(*_CASE, *_GUESSES).drop_nulls()


def _wait_scores(session: Session, start: datetime, now: datetime) -> pl.DataFrame:
    """A case is a patient. Only the prediction for any service counts, so that nobody counts twice in a lead."""
    pairs = scored_waits(session, start - 2 * _DAY, now).filter(
        pl.col("service").is_null(), pl.col("time").dt.epoch("us") >= _us(start)
    )
    cases = pairs.select(
        "time",
        "hospital_id",
        subject=pl.lit(WAITS),
        lead_min=((pl.col("time") - pl.col("issued_at")).dt.total_seconds() / 1800).round().cast(pl.Int64)
        * 30,
        median="wait_min",
        q10="wait_min_q10",
        q90="wait_min_q90",
        latest="rolling_mean_min",
        actual="actual_min",
    )
    return _daily(cases.fill_nan(None).drop_nulls().with_columns(usual=pl.lit(None, pl.Float64)))


def _bed_scores(session: Session, start: datetime, now: datetime) -> pl.DataFrame:
    """A case is a window, on the day that it ends. The usual guess is the six-week mean."""
    cases = scored_beds(session, start, now).with_columns(
        subject=pl.lit(BEDS), lead_min=60 * pl.col("hours"), median="q50"
    )
    return _daily(cases.select(*_CASE, *_GUESSES, "actual").drop_nulls())


def _daily(cases: pl.DataFrame) -> pl.DataFrame:
    actual = pl.col("actual")
    errors = {
        name: (pl.col(guess) - actual).abs().mean().round(6)
        for name, guess in zip(_ERRORS, ("median", "latest", "usual"), strict=True)
    }
    inside = actual.is_between("q10", "q90")
    by_day = cases.with_columns(pl.col("time").dt.truncate("1d")).group_by(list(_CASE))
    return by_day.agg(cases=pl.len(), coverage=inside.mean(), **errors)


def _day_start(session: Session, time: datetime) -> datetime:
    return day_start(time.astimezone(session.store.zone)).astimezone(UTC)


def _us(time: datetime) -> pl.Expr:
    return pl.lit(time).dt.epoch("us")


def _update(store: Store, now: datetime, _done: Updated) -> None:
    with store.write() as session:
        record_scores(session, now)
        if latest := session.table(SCORES).latest(now):
            session.table(SCORES).delete(
                end=latest.astimezone(UTC) - timedelta(days=store.settings(Retention).scores_days)
            )


PRODUCT = Product(
    stage="scoring",
    update=_update,
    tables=(SCORES, _NOTED),
    exports={
        "scores": Export(
            lambda session, since: session.table(SCORES).read(since), "Run carecast update for a few hours"
        )
    },
)

"""The waits that a workspace expects, from its stored model or else its latest patients. Nothing is trained here.

A workspace with no visit log must not pay for Numba, so the model's modules are imported late.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, NamedTuple

import msgspec
import polars as pl

from carecast.inputs.visits.tables import VISITS, stored_visits, visits_revision
from carecast.products.failures import Failures
from carecast.products.issues import keep_issue
from carecast.products.waits.audience import (
    audience_kinds,
    audiences_of,
    for_audiences,
    of_audience,
    priorities_column,
)
from carecast.products.waits.training import RECENT, TrainingRun, model_of, training_run_by, visits_known
from carecast.series.retention import Retention
from carecast.settings import Section
from carecast.store.store import Session, Store
from carecast.store.tables import TIME, Table
from carecast.times import DAY_MS, HOUR_MS, MINUTE_MS, TICK, column_from_ms, from_ms, time_type, to_ms
from carecast.visits.log import EVENTS, VisitKind, VisitLog
from carecast.visits.silence import trusted_until
from carecast.waits.constants import WAIT_COLUMNS
from carecast.waits.recent import recent_waits

GRID_MIN = (*range(0, 120, 15), *range(120, 24 * 60 + 1, 30))
ISSUED_LEADS_MIN = (0, 30, 120, 360, 1440)
_SERVES_MIN = 75
"""How long an update's waits answer for, while the log stays as it was: until the next is overdue."""
_LATEST_GRID_MIN = (*range(0, 210, 15), *range(210, 24 * 60 + _SERVES_MIN + 30, 30))


class Waits(Section, frozen=True, kw_only=True):
    table = "waits"

    retrain_days: Annotated[float, msgspec.Meta(gt=0, le=3650)] = 7
    """The most days between trainings."""
    history_weeks: Annotated[int, msgspec.Meta(ge=1, le=520)] = 26
    """How much of the log is learned from."""
    stale_hours: Annotated[float, msgspec.Meta(gt=0, le=96)] = 24
    """A hospital whose log ends longer ago than this gets no wait."""
    priorities: dict[str, tuple[str | int, ...]] = {}  # noqa: RUF012
    """For a hospital's id, the priorities that its wait is for: `north = [4, 5]`, or `[]` for all. By default, the
    least urgent common ones."""


def _expected_schema(timezone: str) -> pl.Schema:
    time, number = time_type(timezone), pl.Float64()
    labels = {"hospital_id": pl.String(), "service": pl.String(), "time": time}
    more = {"as_of": time, "added_min": number, "rolling_mean_min": number, "model": pl.String()}
    return pl.Schema(
        {
            **labels,
            **dict.fromkeys(WAIT_COLUMNS, number),
            **more,
            "trusted_until": time,
            "priorities": pl.String(),
        }
    )


_KEY = ("issued_at", "hospital_id", "service", "time")
ISSUED = Table("waits", {"issued_at": TIME, **_expected_schema("UTC")}, _KEY, time="issued_at", unique=False)
_STRETCH = Table(
    "wait_calibration",
    {"time": TIME, "hospital_id": pl.String, "until": pl.Int64, "stretch": pl.Float64},
    key=("time", "hospital_id"),
)
_LATEST = Table(
    "latest_waits",
    {**ISSUED.columns, "good_until": pl.Int64, "stamp": pl.String},
    _KEY,
    time="issued_at",
    unique=False,
)
"""The latest update's whole grid, so that a ranking need not load the model."""
TABLES = (ISSUED, _STRETCH, _LATEST)


class _Predicted(NamedTuple):
    waits: pl.DataFrame
    stretches: list[tuple[datetime, str, int, float]]


def expected_waits(session: Session, now: datetime) -> pl.DataFrame:
    """The wait of someone who would walk in at each `time`, from now to a day ahead.

    A null `service` is any. There are no rows for a hospital whose log has stopped, nor for hours at which its log
    shows nobody coming. `added_min` is what one more walk-in adds to the wait, null where it is unknown.
    The wait is that of patients with one of the `priorities`, or if that is null, of all.
    After `trusted_until` the log will have been silent too long for the wait to be given.
    """
    if not stored_visits(session):
        return _expected_schema(session.timezone).to_frame()
    ready = _still_current(session, now)
    return _expected(session, now, GRID_MIN, Failures(), recalibrate=False).waits if ready is None else ready


def calibrated_waits(session: Session, now: datetime) -> pl.DataFrame:
    """As `expected_waits`, but from the session's own visits alone: an update's waits and ranges are not used."""
    if not stored_visits(session):
        return _expected_schema(session.timezone).to_frame()
    return _expected(session, now, GRID_MIN, Failures(), recalibrate=True).waits


def issue_waits(store: Store, now: datetime, failures: Failures) -> int:
    """Fit the ranges to the latest outcomes, and keep what is predicted now. Returns how many hospitals have a wait."""
    local, now = now.astimezone(store.zone), now.astimezone(UTC)
    moment, days = to_ms(now), store.settings(Retention).waits_days
    with store.read() as session:
        waits, stretches = _expected(session, now, _LATEST_GRID_MIN, failures, recalibrate=True)
        ready = waits.with_columns(
            issued_at=pl.lit(now),
            good_until=_good_until(session, moment),
            stamp=pl.lit(_stamp(session, moment)),
        )
    if waits.is_empty():
        return 0
    times = [moment + lead * MINUTE_MS for lead in ISSUED_LEADS_MIN]
    issued = waits.filter(pl.col("time").dt.epoch("ms").is_in(times))
    with store.write() as session:
        keep_issue(session.table(ISSUED), issued, local, days)
        rows = pl.DataFrame(stretches, dict(_STRETCH.columns), orient="row")
        session.table(_STRETCH).upsert(rows)
        session.table(_STRETCH).delete(end=now - timedelta(days=days))
        session.table(_LATEST).replace(ready, end=now + TICK)
    return waits["hospital_id"].n_unique()


def _stamp(session: Session, now: int) -> str:
    """All that waits depend on, apart from the clock."""
    run, settings = training_run_by(session, now), session.store.settings(Waits)
    model = run and (run.until, run.slot)
    return msgspec.json.encode(
        [visits_revision(session), model, settings, [each.id for each in session.hospitals if each.retired]]
    ).decode()


def _good_until(session: Session, now: int) -> int:
    """In a replay the log goes on after `now`, and its next event changes what is known."""
    visits = session.table(VISITS).read(from_ms(now) - RECENT, from_ms(now + 3 * DAY_MS))
    events = pl.concat([visits[name].dt.epoch("ms") for name in EVENTS])
    return min([now + _SERVES_MIN * MINUTE_MS, *events.filter(events > now).bottom_k(1)])


def _still_current(session: Session, now: datetime) -> pl.DataFrame | None:
    """An update's waits, from the last quarter hour on, if nothing that they came from has changed since."""
    moment, now = to_ms(now), now.astimezone(UTC)
    rows = session.table(_LATEST).read(now - timedelta(minutes=_SERVES_MIN), now + TICK)
    rows = rows.filter(pl.col("issued_at") == pl.col("issued_at").max(), pl.col("good_until") > moment)
    if rows.is_empty() or rows["stamp"][0] != _stamp(session, moment):
        return None
    ahead_min = (pl.col("time").dt.epoch("ms") - moment) / MINUTE_MS
    return rows.filter(
        ahead_min.is_between(-15, GRID_MIN[-1] + 30, "none"),
        pl.col("trusted_until").dt.epoch("ms") >= moment,
    ).select(_expected_schema(session.timezone).names())


def _trusted_queues(session: Session, log: VisitLog, as_of: dict[str, int], now: int) -> pl.DataFrame:
    """The `hospital_id`, `service` and `trusted_until` of each queue whose log is running at `now`."""
    stale_ms = int(session.store.settings(Waits).stale_hours * HOUR_MS)
    rows = [
        (kind.hospital, kind.service, min(until, as_of[kind.hospital] + stale_ms))
        for kind, until in trusted_until(log, now).items()
        if kind.hospital in as_of
    ]
    queues = pl.DataFrame(
        rows, {"hospital_id": pl.String, "service": pl.String, "until": pl.Int64}, orient="row"
    )
    queues = queues.filter(pl.col("until") >= now)
    return queues.select(
        "hospital_id", "service", trusted_until=column_from_ms(queues["until"].to_numpy(), session.timezone)
    )


def _expected(
    session: Session, now: datetime, leads_min: tuple[int, ...], failures: Failures, recalibrate: bool
) -> _Predicted:
    moment = to_ms(now)
    everyone = visits_known(session, from_ms(moment) - RECENT, from_ms(moment + 3 * DAY_MS), moment)
    run, schema = training_run_by(session, moment), _expected_schema(session.timezone)
    trusted = [schema.to_frame().select("hospital_id", "service", "trusted_until")]

    def work(hospital_ids: Sequence[str]) -> list[_Predicted]:
        visits = everyone.filter(pl.col("hospital_id").is_in(hospital_ids))
        log, parts = VisitLog.of(visits), []
        ends = {hospital: log.complete_until(rows, moment) for hospital, rows in log.by_hospital().items()}
        as_of = {hospital: end for hospital, end in ends.items() if end is not None}
        trusted.append(_trusted_queues(session, log, as_of, moment))
        as_of = {hospital: end for hospital, end in as_of.items() if hospital in trusted[-1]["hospital_id"]}
        audiences = audiences_of(log, session.store.settings(Waits).priorities)
        if run and (modelled := [hospital for hospital in as_of if hospital in run.hospitals]):
            own = visits.filter(pl.col("hospital_id").is_in(modelled))
            kinds = [k for k in audience_kinds(log, audiences) if run.by_priority and k.hospital in modelled]
            waits, stretches = _modelled(session, run, own, now, leads_min, kinds, recalibrate)
            parts.append(_Predicted(for_audiences(waits, log, audiences), stretches))
            as_of = {hospital: end for hospital, end in as_of.items() if hospital not in modelled}
        times = [moment + lead * MINUTE_MS for lead in leads_min]
        recent = recent_waits(log, as_of, times, of_audience(log, audiences))
        return parts + [
            _Predicted(table.with_columns(priorities_column(audiences), model=pl.lit("recent")), [])
            for table in recent
        ]

    found = failures.together_or_apart("wait prediction", work, sorted(everyone["hospital_id"].unique()))
    parts = [part for some in found for part in some]
    tables = [schema.to_frame().drop("trusted_until"), *(part.waits for part in parts)]
    waits = (
        pl.concat(tables, how="diagonal")
        .join(pl.concat(trusted).unique(), on=["hospital_id", "service"], nulls_equal=True)
        .sort("hospital_id", "service", "time")
        .select(schema.names())
    )
    return _Predicted(waits, [row for part in parts for row in part.stretches])


def _modelled(
    session: Session,
    run: TrainingRun,
    visits: pl.DataFrame,
    now: datetime,
    leads_min: tuple[int, ...],
    kinds: list[VisitKind],
    recalibrate: bool,
) -> _Predicted:
    from carecast.waits.live import LiveQueues

    model, time, rows = model_of(session, run), now.astimezone(UTC), []
    live = LiveQueues(model, visits, now, lagging=True)
    if recalibrate:
        # The oldest visits that were read have no queue history before them, and would be judged unfairly.
        stretch = live.calibrate("walk_in", to_ms(time - RECENT) + 3 * DAY_MS)
        rows = [(time, hospital, model.until, value) for hospital, value in stretch.items()]
    else:
        kept = session.table(_STRETCH).read(time - timedelta(days=2), time + TICK).filter(until=model.until)
        live.assume_stretch("walk_in", dict(kept.sort("time").select("hospital_id", "stretch").iter_rows()))
    name = model.predictors["walk_in"].spec.model
    return _Predicted(
        live.walk_ins(leads_min, kinds).drop_nulls("wait_min").with_columns(model=pl.lit(name)), rows
    )

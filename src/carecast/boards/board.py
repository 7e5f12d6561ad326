"""Draw up one hospital's board. The command, the Python calls, the API and the console all come here."""

from typing import TYPE_CHECKING, Annotated, NamedTuple

import msgspec
import numpy as np
import polars as pl

from carecast.arrays import Floats, Ints, groups
from carecast.boards.census import Census, take_census
from carecast.boards.tables import Board, Patient, Queue
from carecast.settings import Section
from carecast.times import HOUR_MS, MINUTE_MS, WEEK_MS, column_from_ms, column_to_ms, from_ms
from carecast.visits.priorities import common, priorities

if TYPE_CHECKING:
    from carecast.waits.model import FittedWaits

MARKS_H = (4, 12)
_FEWEST_WAITS = 20
_USUAL_SHARE = 0.9
_LATEST_WAITS = 10


class BoardSettings(Section, frozen=True, kw_only=True):
    table = "board"

    soon_min: Annotated[int, msgspec.Meta(ge=5, le=240)] = 60
    """How far ahead the board looks for those who will pass four or twelve hours."""
    targets_min: dict[str, Annotated[float, msgspec.Meta(ge=0, le=10_000)]] = {}  # noqa: RUF012
    """For a priority, the wait after which a patient is overdue. By default, the wait that 9 in 10 did not pass."""


class _Waiting(NamedTuple):
    """For each row of the log, and NaN where it is not known or the patient is not waiting."""

    overdue_from: Floats
    expected_start: Floats


def draw_board(
    hospital_id: str,
    visits: pl.DataFrame,
    now: int,
    settings: BoardSettings,
    model: "FittedWaits | None" = None,
) -> Board:
    """From that hospital's visits of the last weeks. A `model` of the moment "waiting" gives the expected starts."""
    census = take_census(visits, now)
    if census.as_of is None:
        return Board(hospital_id=hospital_id, state=census.state, as_of=None)
    log, as_of = census.log, census.as_of
    ordered = priorities(log, np.arange(len(log)))
    order: list[str | None] = [None, *(each.label for each in ordered)]
    patients = _patients(census, as_of, _waiting(census, as_of, settings, model), order, settings)
    figures: dict[str, object] = {}
    if census.waiting is not None:
        waiting = [patient for patient in patients if patient.stage == "waiting"]
        shown = {each.label for each in common(ordered)} | {patient.priority for patient in waiting}
        everyone = _queue(None, waiting, None)
        figures |= {name: getattr(everyone, name) for name in ("waiting", "overdue", "longest_wait_min")}
        figures["priorities"] = [
            _queue(
                label,
                [each for each in waiting if each.priority == label],
                settings.targets_min.get(label or ""),
            )
            for label in order
            if ordered and label in shown
        ]
    if census.present is not None:
        figures["present"] = len(census.present)
        for hours in MARKS_H:
            figures[f"over_{hours}h"] = int(np.sum(as_of - log.arrived[census.present] > hours * HOUR_MS))
            figures[f"soon_{hours}h"] = sum(patient.passes_h == hours for patient in patients)
    if census.boarding is not None:
        boarded = [patient.boarding_min for patient in patients if patient.boarding_min is not None]
        figures |= {"boarding": len(boarded), "longest_boarding_min": max(boarded, default=None)}
    return Board(
        hospital_id=hospital_id,
        state=census.state,
        as_of=column_from_ms(np.array([as_of]), log.timezone)[0],
        patients=patients,
        notes=list(census.notes),
        **figures,  # type: ignore[arg-type]
    )


def _queue(priority: str | None, waiting: list[Patient], target_min: float | None) -> Queue:
    judged = [patient.overdue for patient in waiting if patient.overdue is not None]
    return Queue(
        priority=priority,
        waiting=len(waiting),
        overdue=sum(judged) if judged or not waiting else None,
        longest_wait_min=max((patient.stay_min for patient in waiting), default=None),
        target_min=target_min,
    )


def _waiting(census: Census, as_of: int, settings: BoardSettings, model: "FittedWaits | None") -> _Waiting:
    """Each is compared with the last week's patients of their kind or, if those are few, of their service or hospital.

    Someone with an appointment is late only from then.
    """
    log = census.log
    found = _Waiting(*np.full((2, len(log)), np.nan))
    if census.waiting is None:
        return found
    turn = np.maximum(log.arrived, log.due)
    seen = np.flatnonzero(log.seen & (log.started > as_of - WEEK_MS))
    seen = seen[np.lexsort([turn[seen], log.started[seen]])]
    delay, levels = (log.started - turn)[seen], [log.level(depth) for depth in (2, 1, 0)]
    has_priority = np.array([kind.priority is not None for kind in log.kinds])
    for code, own in groups(log.kind[census.waiting]):
        rows = census.waiting[own]
        alike = (delay[level[log.kind[seen]] == level[code]] for level in levels)
        delays = next((some for some in alike if len(some) >= _FEWEST_WAITS), delay[:0])
        if (target_min := settings.targets_min.get(log.kinds[code].priority or "")) is not None:
            found.overdue_from[rows] = turn[rows] + target_min * MINUTE_MS
        elif len(delays):
            found.overdue_from[rows] = turn[rows] + max(np.quantile(delays, _USUAL_SHARE), 0)
        # Before triage a patient may be seen at once or last, and no one time is likely.
        peers = log.kind[seen][levels[1][log.kind[seen]] == levels[1][code]]
        untriaged = not has_priority[code] and has_priority[peers].sum() > _USUAL_SHARE * len(peers)
        for row in rows if census.state == "live" and not untriaged else ():
            # Nothing can be said of someone who has already waited longer than all of them.
            if len(longer := delays[delays >= as_of - turn[row]][-_LATEST_WAITS:]):
                found.expected_start[row] = turn[row] + np.median(longer)
    if model and np.isfinite(found.expected_start).any():
        rows, start = _predicted_starts(model, census, as_of)
        found.expected_start[rows] = np.where(np.isnan(found.expected_start[rows]), np.nan, start)
    return found


def _predicted_starts(model: "FittedWaits", census: Census, as_of: int) -> tuple[Ints, Ints]:
    from carecast.waits.live import LiveQueues

    queues = LiveQueues(model, census.visits.with_columns(visit_id=pl.int_range(pl.len())), from_ms(as_of))
    queues.assume_stretch("waiting", {})
    predicted = queues.waiting().drop_nulls("start_at")
    return predicted["visit_id"].to_numpy(), column_to_ms(predicted["start_at"])


def _patients(
    census: Census, as_of: int, waiting: _Waiting, order: list[str | None], settings: BoardSettings
) -> list[Patient]:
    """Those waiting, the overdue first, then by priority and turn. After them the others, by arrival."""
    log, nobody = census.log, np.empty(0, np.int64)
    present, waits, boards = (
        nobody if rows is None else rows for rows in (census.present, census.waiting, census.boarding)
    )
    rows = np.union1d(present, waits)
    is_waiting, is_boarding = np.isin(rows, waits), np.isin(rows, boards)
    arrived, overdue_from = log.arrived[rows], waiting.overdue_from[rows]
    passes_h = np.full(len(rows), np.nan)
    for hours in MARKS_H if census.present is not None else ():
        left_ms = arrived + hours * HOUR_MS - as_of
        passes_h[(left_ms >= 0) & (left_ms < settings.soon_min * MINUTE_MS)] = hours

    def minutes(duration_ms: Ints, where: np.ndarray | bool = True) -> pl.Series:
        return pl.Series(np.where(where, duration_ms / MINUTE_MS, np.nan), nan_to_null=True).round(2)

    def times(times_ms: Floats) -> pl.Series:
        known = pl.Series(np.isfinite(times_ms))
        return column_from_ms(np.nan_to_num(times_ms).astype(np.int64), log.timezone).set(~known, None)

    own = census.visits[rows]
    seen = "present" if census.waiting is None else "in_care"
    table = own.select("priority", "service", "scheduled_at").with_columns(
        stage=pl.Series(np.select([is_waiting, is_boarding], ["waiting", "boarding"], seen)),
        arrived_at=column_from_ms(arrived, log.timezone),
        stay_min=minutes(as_of - arrived),
        waited_min=minutes(np.minimum(log.started[rows], as_of) - arrived, is_waiting | log.seen[rows]),
        overdue=pl.Series(as_of > overdue_from).set(pl.Series(np.isnan(overdue_from)), None),
        expected_start=times(np.ceil(waiting.expected_start[rows] / MINUTE_MS) * MINUTE_MS),
        boarding_min=minutes(
            as_of - (log.arrived if census.decided is None else census.decided)[rows], is_boarding
        ),
        passes_h=pl.Series(passes_h, nan_to_null=True).cast(pl.Int64),
        passes_at=times(arrived + passes_h * HOUR_MS),
    )
    rank = np.array([order.index(kind.priority) for kind in log.kinds])[log.kind[rows]]
    turn = np.where(is_waiting, np.maximum(arrived, log.due[rows]), arrived)
    place = np.lexsort([arrived, turn, rank * is_waiting, ~(as_of > overdue_from), ~is_waiting])
    return [Patient(**row) for row in table[place].iter_rows(named=True)]

"""Hourly arrivals, patients waiting and patients present, for the hours that a log covers.

They depend on the visits and on when a live feed was connected, and not on which export brought which.
"""

from collections.abc import Iterator, Mapping, Sequence
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from carecast.arrays import Flags, Ints, groups
from carecast.metrics import Metric
from carecast.tables import series_schema
from carecast.times import HOUR_MS, MINUTE_MS, NEVER_MS, WEEK_MS, column_from_ms, from_ms
from carecast.visits.connections import Connections, Span, merged_spans
from carecast.visits.log import LONGEST_STAY_MS, VisitLog
from carecast.visits.silence import unbroken_runs
from carecast.visits.unclosed import EVIDENCE_MS, Closing

DERIVED: tuple[Metric, ...] = ("arrivals", "waiting", "present")
LOOKS_BACK_MS = 5 * WEEK_MS
LOOKS_AHEAD_MS = 3 * WEEK_MS
"""An hour's values depend only on the visits that were open between these two distances from it."""

_EDGE_MS = 15 * MINUTE_MS
"""A log that comes this near to the start or the end of an hour is taken to reach it."""
_SILENT_GAPS = 5
"""Events pause for this many of their usual gaps less than once in a hundred times."""
_LONGEST_WARM_UP_MS = 2 * WEEK_MS
_STARTS_WITHOUT_ENDS = 20


def hourly_series(
    log: VisitLog,
    start_ms: int = -NEVER_MS,
    end_ms: int = NEVER_MS,
    connected: Mapping[str, Sequence[Span]] | None = None,
) -> dict[Metric, pl.DataFrame]:
    """Arrivals in each hour from `start_ms` to before `end_ms`, and those waiting and present at its start."""
    series = {metric: [series_schema(log.timezone).to_frame()] for metric in DERIVED}
    for hospital, rows in log.by_hospital().items():
        spans = (connected or {}).get(hospital, ())
        for metric, times, values in _counts(
            log, rows[np.argsort(log.arrived[rows])], start_ms, end_ms, spans
        ):
            frame = pl.DataFrame({"time": column_from_ms(times, log.timezone), "value": values.astype(float)})
            series[metric].append(frame.select(pl.lit(hospital).alias("hospital_id"), pl.all()))
    return {metric: pl.concat(parts) for metric, parts in series.items()}


def span_affected(changed: VisitLog) -> tuple[int, int]:
    """The start and end of the hours whose values may change with these visits, as they were and as they are."""
    came = np.minimum(changed.arrived, changed.scheduled)
    last = np.where(
        changed.arrived == NEVER_MS, came, np.minimum(changed.gone, changed.arrived + LONGEST_STAY_MS)
    )
    return int(came.min()) - LOOKS_AHEAD_MS, int(last.max()) + LOOKS_BACK_MS


def _counts(
    log: VisitLog, rows: Ints, start_ms: int, end_ms: int, spans: Sequence[Span]
) -> Iterator[tuple[Metric, Ints, Ints]]:
    """Times and values at one hospital, whose `rows` are in order of arrival."""
    arrived = log.arrivals_so_far(rows)
    if not len(arrived):
        return
    hours, marks, covered_ms = _coverage(log, rows, arrived, Connections.of(spans, arrived))
    hours = hours[(hours >= start_ms) & (hours < end_ms)]
    yield "arrivals", hours, arrived.searchsorted(hours + HOUR_MS) - arrived.searchsorted(hours)

    wanted = (marks >= start_ms) & (marks < end_ms)
    marks, covered_ms, rows = marks[wanted], covered_ms[wanted], rows[log.queued[rows]]
    arrived, gone = log.arrived[rows], log.gone[rows]
    for week, part in groups(marks // WEEK_MS):
        until = week * WEEK_MS + EVIDENCE_MS // 2
        near = slice(*arrived.searchsorted([until - EVIDENCE_MS - LONGEST_STAY_MS, until]))
        own = rows[near][gone[near] >= until - EVIDENCE_MS]
        closing, times = Closing.of(log, own, until), marks[part]
        came = log.arrived[own].searchsorted(times, "right")
        # At first the log lacks those who came before it began. Most stays are a third of the longest.
        known = covered_ms[part] >= closing.patience_ms // 3
        waiting = came - np.sort(closing.waiting_until(log, own)).searchsorted(times, "right")
        if closing.records_starts:
            yield "waiting", times[known], waiting[known]
        if closing.records_ends:
            warm_up_ms = closing.patience_ms // 3 + max(closing.care_ms // 3, closing.median_care_ms)
            known = covered_ms[part] >= min(warm_up_ms, _LONGEST_WARM_UP_MS)
            known &= ~ends_stopped(log, own, times, closing.care_ms)
            present = came - np.sort(closing.present_until(log, own)).searchsorted(times, "right")
            yield "present", times[known], present[known]


def _coverage(log: VisitLog, rows: Ints, arrived: Ints, connections: Connections) -> tuple[Ints, Ints, Ints]:
    """The hours that the log covers whole, the hour marks that it reaches, and for how long it has run at each."""
    runs = [_hour_of(run[[0, -1]], log.timezone) for run in unbroken_runs(arrived)]
    hours = np.concatenate([np.arange(first, last + 1, HOUR_MS) for first, last in runs])
    firsts, lasts = np.array(runs).T
    first, end = arrived.searchsorted(hours), arrived.searchsorted(hours + HOUR_MS)
    opens = ~np.isin(hours, firsts) | (arrived.searchsorted(hours + _EDGE_MS, "right") > first)
    # In a busy hospital a few silent minutes already show that the export ended before the hour did.
    events = np.sort(np.concatenate([arrived, log.started[rows], log.finished[rows]]))
    in_hour = events.searchsorted(hours + HOUR_MS) - events.searchsorted(hours)
    quiet_from = hours + HOUR_MS - _SILENT_GAPS * HOUR_MS // np.maximum(in_hour, 1)
    lively = events.searchsorted(quiet_from) < events.searchsorted(hours + HOUR_MS + _EDGE_MS)
    closes = ~np.isin(hours, lasts) | (lively & (arrived.searchsorted(hours + HOUR_MS - _EDGE_MS) < end))
    marks = np.union1d(hours[opens], hours[closes] + HOUR_MS)
    hours = hours[opens & closes]
    for since, until in connections.live:
        within = np.arange(_hour_of(np.array([since + HOUR_MS - 1]), log.timezone)[0], until + 1, HOUR_MS)
        hours, marks = np.union1d(hours, within[:-1]), np.union1d(marks, within)
    for down, up in connections.outages:
        hours, marks = (
            hours[(hours + HOUR_MS <= down) | (hours >= up)],
            marks[(marks <= down) | (marks >= up)],
        )
    begun = np.array(
        [since for since, _ in merged_spans([*zip(firsts, lasts + HOUR_MS, strict=True), *connections.live])]
    )
    return hours, marks, marks - begun[begun.searchsorted(marks, "right") - 1]


def ends_stopped(log: VisitLog, rows: Ints, times: Ints, care_ms: int) -> Flags:
    """Whether patients have gone on starting, for longer than care takes, since the last recorded end."""
    rows = rows[log.seen[rows]]
    started, finished = np.sort(log.started[rows]), np.sort(log.finished[rows])
    last_end = np.append(-NEVER_MS, finished)[finished.searchsorted(times, "right")]
    outlasted = started.searchsorted(times - care_ms) > started.searchsorted(last_end)
    return outlasted & (started.searchsorted(times) - started.searchsorted(last_end) >= _STARTS_WITHOUT_ENDS)


def _hour_of(times: Ints, timezone: str | None) -> Ints:
    """The start of the local hour. Some zones are not a whole number of hours from UTC."""
    offset = from_ms(times[0]).astimezone(ZoneInfo(timezone or "UTC")).utcoffset()
    shift = int(offset.total_seconds() * 1000) if offset else 0
    return (times + shift) // HOUR_MS * HOUR_MS - shift

"""Hourly arrivals, patients waiting and patients present, for the hours that exports cover."""

from collections.abc import Mapping
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from carecast.arrays import Ints, groups
from carecast.metrics import Metric
from carecast.tables import series_schema
from carecast.times import DAY_MS, HOUR_MS, MINUTE_MS, NEVER_MS, WEEK_MS, column_from_ms, from_ms
from carecast.visits.log import VisitLog, longest_usual

DERIVED: tuple[Metric, ...] = ("arrivals", "waiting", "present")
_EDGE = 15 * MINUTE_MS
"""An export that comes this near to the start or the end of an hour is taken to reach it."""
_SILENT_GAPS = 5
"""Events pause for this many of their usual gaps less than once in a hundred times."""


def covered_hours(export: VisitLog) -> dict[str, Ints]:
    """For each hospital, the hours from the export's first arrival to its last, less unexplained silences."""
    covered = {}
    for hospital, rows in export.by_hospital().items():
        arrived = np.sort(export.arrived[rows])
        # Where appointments stand in for arrivals, those still to come cover nothing.
        timed = np.where(export.arrived[rows] == export.scheduled[rows], NEVER_MS, export.arrived[rows])
        events = np.concatenate([timed, export.started[rows], export.left[rows]])
        arrived = arrived[arrived <= events[events != NEVER_MS].max(initial=-NEVER_MS)]
        if len(arrived):
            hours = _hour_of(arrived, export.timezone)
            runs = np.split(hours, _silences(arrived) + 1)
            covered[hospital] = np.unique(np.concatenate([np.arange(r[0], r[-1] + 1, HOUR_MS) for r in runs]))
    return covered


def hourly_series(log: VisitLog, covered: Mapping[str, Ints]) -> dict[Metric, pl.DataFrame]:
    """Arrivals in each hour, and the patients waiting and present at its start.

    A week's values depend on the visits of that week and the two before it, and on nothing older.
    """
    patience, care = _weekly_limits(log)
    # Looking back, a recorded time is believed however late it came. Only a missing one is presumed.
    outcome = log.outcome
    recorded = (outcome != NEVER_MS) & (outcome - log.arrived <= WEEK_MS)
    stopped = np.where(recorded, np.maximum(outcome, log.arrived), log.stopped_waiting(patience))
    ended = np.where(log.finished - log.started <= WEEK_MS, log.finished, log.started + np.maximum(care, 0))
    gone = np.where(log.seen, ended, stopped)
    series = {metric: [series_schema(log.timezone).to_frame()] for metric in DERIVED}

    for hospital, rows in log.by_hospital().items():
        hours = covered.get(hospital)
        rows = rows[np.argsort(log.arrived[rows])]
        arrived = log.arrived[rows]
        if hours is None or arrived[0] == NEVER_MS:
            continue
        first, end = arrived.searchsorted(hours), arrived.searchsorted(hours + HOUR_MS)
        follows, followed = np.isin(hours - HOUR_MS, hours), np.isin(hours + HOUR_MS, hours)
        opens = follows | (arrived.searchsorted(hours + _EDGE, "right") > first)
        # In a busy hospital a few silent minutes already show that the export ended before the hour did.
        events = np.sort(np.concatenate([arrived, log.started[rows], log.finished[rows]]))
        in_hour = events.searchsorted(hours + HOUR_MS) - events.searchsorted(hours)
        quiet_from = hours + HOUR_MS - _SILENT_GAPS * HOUR_MS // np.maximum(in_hour, 1)
        lively = events.searchsorted(quiet_from) < events.searchsorted(hours + HOUR_MS + _EDGE)
        closes = followed | (lively & (arrived.searchsorted(hours + HOUR_MS - _EDGE) < end))
        found = {"arrivals": (hours[opens & closes], (end - first)[opens & closes])}

        marks = np.union1d(hours[opens], hours[closes] + HOUR_MS)
        covered_for = marks - hours[~follows][hours[~follows].searchsorted(marks, "right") - 1]
        latest = rows[np.maximum(arrived.searchsorted(marks) - 1, 0)]
        queued = rows[log.queued[rows]]
        came = log.arrived[queued].searchsorted(marks, "right")
        for name, until, stay in (("waiting", stopped, 0), ("present", gone, care[latest])):
            count = came - np.sort(until[queued]).searchsorted(marks, "right")
            # At first the log lacks those who came before it began. Most stays are a third of the longest.
            known = (stay >= 0) & (covered_for >= (patience[latest] + stay) // 3)
            found[name] = (marks[known], count[known])

        for metric in DERIVED:
            times, values = found[metric]
            frame = pl.DataFrame({"time": column_from_ms(times, log.timezone), "value": values.astype(float)})
            series[metric].append(frame.select(pl.lit(hospital).alias("hospital_id"), pl.all()))
    return {metric: pl.concat(parts) for metric, parts in series.items()}


def _weekly_limits(log: VisitLog) -> tuple[Ints, Ints]:
    """For each visit, the longest usual wait and time in care, the latter -1 where ends are not recorded.

    They come from the hospital's week before, and from the visit's own week too when that is not enough.
    """
    patience, care = np.zeros(len(log), dtype=np.int64), np.full(len(log), -1, dtype=np.int64)
    for rows in log.by_hospital().values():
        weeks = {week: rows[part] for week, part in groups(log.arrived[rows] // WEEK_MS)}
        for week, own in weeks.items():
            seen = weeks.get(week - 1, own[:0])
            if log.seen[seen].sum() < 100:
                seen = np.concatenate([seen, own])
            seen = seen[log.seen[seen]]
            patience[own] = longest_usual(log.started[seen] - log.arrived[seen], 4 * HOUR_MS)
            ended = seen[log.finished[seen] != NEVER_MS]
            still_recorded = np.any(log.finished[own] != NEVER_MS) or log.seen[own].sum() < 100
            if 2 * len(ended) >= max(len(seen), 1) and still_recorded:
                care[own] = min(
                    longest_usual(log.finished[ended] - log.started[ended], 12 * HOUR_MS), WEEK_MS
                )
    return patience, care


def _silences(arrived: Ints) -> Ints:
    """The arrivals after which an export is silent for longer than chance or closing hours explain."""
    at = np.flatnonzero(np.diff(arrived) > HOUR_MS)
    start, end = arrived[at], arrived[at + 1]
    usual = np.full(len(at), NEVER_MS)
    for shift in (-WEEK_MS, -DAY_MS, DAY_MS, WEEK_MS):
        inside = (start + shift >= arrived[0] - HOUR_MS) & (end + shift <= arrived[-1] + HOUR_MS)
        # The margins keep a closed night from being blamed for a day that opened a little earlier.
        margin = np.minimum((end - start) // 8, HOUR_MS)
        count = arrived.searchsorted(end + shift - margin) - arrived.searchsorted(start + shift + margin)
        usual = np.where(inside & (end - start < abs(shift)), np.minimum(usual, count), usual)
    if len(at):
        by_rate = np.minimum((end - start) / max(np.median(np.diff(arrived)), 1) / 2, len(arrived))
        usual = np.where(usual == NEVER_MS, np.where(end - start > 6 * HOUR_MS, NEVER_MS, by_rate), usual)
    return at[usual >= 10]


def _hour_of(times: Ints, timezone: str | None) -> Ints:
    """The start of the local hour. Some zones are not a whole number of hours from UTC."""
    offset = from_ms(times[len(times) // 2]).astimezone(ZoneInfo(timezone or "UTC")).utcoffset()
    shift = int(offset.total_seconds() * 1000) if offset else 0
    return (times + shift) // HOUR_MS * HOUR_MS - shift

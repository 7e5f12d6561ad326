"""What a model is shown of each case."""

import numpy as np
from numpy.typing import NDArray

from carecast.times import DAY_MS, HOUR_MS, MINUTE_MS, NEVER_MS, time_of_week_ms
from carecast.waits.cases import LONGEST_LEAD
from carecast.waits.queue import Cases, Columns, QueueHistory

# Of the queues that a visit shares or is a part of, a summary is enough.
_SUMMARY = (
    *("waiting", "ahead", "ahead_in_turn", "waited_longest", "work_ahead", "in_care", "spare"),
    *("wait_3", "wait_10", "wait_100", "pace_30", "since_start_3", "since_arrival_10"),
)
_SCOPES = ("hospital", "service", "priority")
CLOCK_TIMES = ("appointment_", "arrival_", "order_")
FEATURE = "feature:"
THEMES: dict[str, tuple[str, ...]] = {
    "How early or late for the appointment": ("early_by", "due_in", "booked", "notice"),
    "Who is waiting, and for how long": (
        *(
            "waiting",
            "ahead",
            "more_urgent",
            "slot_waiting",
            "load",
            "overdue",
            "came_earlier",
            "waited_",
            "work_ahead",
        ),
    ),
    "The latest waits": ("wait_", "delay_", "hold_", "called_arrival_age", "due_after_called"),
    "How fast patients are being called": ("pace_", "since_start_", "slot_started", "called_lately"),
    "How fast patients are arriving": ("since_arrival_",),
    "Patients in care": ("in_care", "spare"),
    "Time of day and week": ("hour", "minute", "weekday", "date", *CLOCK_TIMES),
}
"""Inputs in plain words, by how their names start."""


def queue_features(queues: QueueHistory, cases: Cases) -> Columns:
    """The visit itself, the clock, and the state of its queues at `now`."""
    profile = queues.profile
    week = time_of_week_ms(cases.due, queues.timezone)
    columns: Columns = {
        "hour": week % DAY_MS / HOUR_MS,
        "minute": week % HOUR_MS / MINUTE_MS,
        "weekday": (week // DAY_MS).astype(np.float32),
        "date": cases.now / DAY_MS,
        "booked": cases.booked.astype(np.float32),
        "early_by": (cases.due - cases.arrival) / MINUTE_MS,
        "due_in": np.minimum(cases.due - cases.now, LONGEST_LEAD) / MINUTE_MS,
        "lead": np.minimum(cases.arrival - cases.now, LONGEST_LEAD) / MINUTE_MS,
        "usual_wait": queues.mean_min[cases.kind],
        "usual_median": queues.median_min[cases.kind],
        "usual_delay": queues.delay_min[cases.kind],
        "usual_at_hospital": queues.mean_min[queues.levels[0][cases.kind]],
    }
    # With many hospitals in one model, trees could not learn each one's day from the clock alone.
    hour, part = np.divmod(week - HOUR_MS // 2, HOUR_MS)
    before, after = (queues.by_hour_min[cases.kind, at % 24] for at in (hour, hour + 1))
    columns["hourly_usual"] = before + (after - before) * (part / HOUR_MS)
    if profile.has_orders:
        known = (cases.ordered != NEVER_MS) & (cases.ordered <= cases.now)
        columns["notice"] = np.where(known, (cases.due - cases.ordered) / MINUTE_MS, np.nan)
    columns |= {FEATURE + name: values[cases.visit] for name, values in queues.features.items()}
    own, *others = profile.depths
    columns |= queues.state(cases, own)
    for depth in others:
        state = queues.state(cases, depth)
        columns |= {f"{_SCOPES[depth]}.{name}": state[name].copy() for name in _SUMMARY if name in state}
    return columns


def clock_features(queues: QueueHistory, cases: Cases) -> Columns:
    """The paper's inputs: the hour, minute and second of each known time, scaled to [0, 1]."""
    times = {"appointment": cases.due, "arrival": cases.anchor}
    if queues.profile.has_orders:
        times["order"] = np.where(cases.ordered <= cases.now, cases.ordered, cases.due)
    columns: Columns = {}
    for name, time in times.items():
        week = time_of_week_ms(time, queues.timezone)
        columns[f"{name}_hour"] = week % DAY_MS // HOUR_MS / 24
        columns[f"{name}_minute"] = week % HOUR_MS // MINUTE_MS / 60
        columns[f"{name}_second"] = week % MINUTE_MS // 1000 / 60
    return columns


def matrix(columns: Columns, names: list[str]) -> NDArray[np.float32]:
    return np.ascontiguousarray(np.array([columns[name] for name in names], dtype=np.float32).T)

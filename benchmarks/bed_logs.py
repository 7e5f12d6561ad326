"""A simulated emergency department with triage, decisions to admit and boarding, for the bed benchmark and tests."""

import heapq

import numpy as np
import polars as pl

from benchmarks.wait_logs import as_visits

_COMPLAINTS = {"injury": -1.2, "abdominal pain": 0.0, "chest pain": 0.5, "breathless": 1.0, "fever": -0.3}
_BY_WEEKDAY = np.array([1.12, 1.03, 1.0, 0.98, 1.0, 0.92, 0.95])


def department_log(
    days: int, seed: int, a_day: float = 180, hospital: str = "A", timezone: str | None = None
) -> pl.DataFrame:
    """The urgent are seen first, by doctors who fall behind each afternoon. Whole days are busy or quiet together.

    Admission depends on the priority, `age` and `complaint`, and its patients take longer to decide on.
    """
    rng = np.random.default_rng(seed)
    hour = np.arange(days * 24)
    busy = np.exp(np.convolve(rng.normal(0, 0.045, days + 2), np.ones(3), "valid"))
    shape = 1 + 0.55 * np.sin((hour % 24 - 9) / 24 * 2 * np.pi)
    counts = rng.poisson(a_day / 24 * shape * busy[hour // 24] * _BY_WEEKDAY[hour // 24 % 7])
    arrived = np.sort(np.repeat(hour * 60, counts) + rng.integers(0, 60, counts.sum())).astype(float)
    size = len(arrived)
    priority, age = rng.choice([2, 3, 4], size, p=[0.15, 0.45, 0.4]), rng.integers(0, 95, size)
    complaint = rng.integers(0, len(_COMPLAINTS), size)
    odds = -1.3 + 1.2 * (3 - priority) + (age - 45) / 25 + np.array(list(_COMPLAINTS.values()))[complaint]
    admitted = rng.random(size) < 1 / (1 + np.exp(-odds))

    triaged = arrived + rng.integers(2, 15, size)
    doctors = max(round(a_day / 36), 1)
    consultation = rng.gamma(3, 0.76 * doctors * 1440 / a_day / 3, size)
    started = _by_priority(triaged, priority, consultation, doctors).round()
    settled = (started + consultation + rng.gamma(2, np.where(admitted, 60, 30))).round()
    boarded = rng.gamma(1.5, np.where(settled % 1440 < 480, 240, 120)).round()
    visits = as_visits(
        timezone,
        visit_id=np.arange(size),
        hospital_id=hospital,
        priority=priority,
        arrived_at=arrived,
        triaged_at=triaged,
        started_at=started,
        decided_at=np.where(admitted, settled, np.nan),
        ended_at=settled + admitted * boarded,
        outcome=np.where(admitted, "admitted", "discharged"),
    )
    more = {"age": age, "complaint": np.array(list(_COMPLAINTS))[complaint]}
    return visits.select(column for column in visits if column.count()).hstack(pl.DataFrame(more))


def _by_priority(ready: np.ndarray, priority: np.ndarray, care: np.ndarray, doctors: int) -> np.ndarray:
    coming, waiting, free = np.argsort(-ready).tolist(), [], [0.0] * doctors
    started, now = np.empty(len(ready)), 0.0
    while coming or waiting:
        now = max(now, free[0], 0 if waiting else ready[coming[-1]])
        while coming and ready[coming[-1]] <= now:
            heapq.heappush(waiting, (priority[coming[-1]], coming.pop()))
        _, patient = heapq.heappop(waiting)
        started[patient] = now
        heapq.heapreplace(free, now + care[patient])
    return started

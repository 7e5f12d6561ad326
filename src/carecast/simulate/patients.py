"""Outpatients: when they come, and how the queue treats them."""

import heapq

import numpy as np
import polars as pl
from numpy.typing import NDArray

_BY_HOUR = np.array([3, 2, 2, 2, 2, 3, 5, 9, 15, 18, 17, 15, 12, 13, 14, 13, 11, 10, 9, 8, 7, 6, 5, 4])
_BY_WEEKDAY = np.array([1.08, 1.02, 1.0, 1.0, 1.0, 0.95, 0.9])
_URGENT_SHARE = 0.2
_TRIAGE_S = 6 * 60


def visits(
    hours: pl.Series,
    doctors: float,
    rng: np.random.Generator,
    bed_delay_h: float = 0,
    consultation_min: float = 15,
) -> pl.DataFrame:
    """One hospital's visits over the local `hours`. Times are epoch seconds; `gone_s` ends the visit."""
    usual = _BY_HOUR[hours.dt.hour().to_numpy()] / _BY_HOUR.max()
    on_duty = np.ceil(doctors * (usual + np.roll(usual, 1)) / 2 - 0.3).clip(min=1)
    day = np.arange(len(hours)) // 24
    surge = rng.lognormal(0, 0.08, day[-1] + 1)[day]
    load = rng.uniform(0.92, 1.1) * surge * _BY_WEEKDAY[hours.dt.weekday().to_numpy() - 1]
    hour_s = hours.dt.epoch("s").to_numpy()
    arrived_s = np.repeat(hour_s, rng.poisson(load * usual * doctors * 3600 / (60 * consultation_min)))
    arrived_s = np.sort(arrived_s + rng.integers(0, 3600, len(arrived_s)))

    count = len(arrived_s)
    urgent = rng.random(count) < _URGENT_SHARE
    consultation_s = rng.gamma(4, 60 * consultation_min / 4, count).astype(np.int64) + 1
    patience_s = (3600 + rng.exponential(3 * 3600, count)).astype(np.int64)
    started_s = _queue(arrived_s, urgent, consultation_s, patience_s, hour_s[0], on_duty)
    seen = started_s >= 0
    tests_s = (12 * 60 + rng.lognormal(np.log(40 * 60), 0.85, count)).clip(max=9 * 3600).astype(np.int64)
    gone_s = np.where(seen, started_s + consultation_s + tests_s, arrived_s + patience_s)

    # With a stream of their own, triage and outcomes leave the rest of a seed's city as it is.
    (own,) = rng.spawn(1)
    triaged_s = arrived_s + own.gamma(2, _TRIAGE_S / 2, count).astype(np.int64)
    outcome = np.where(seen, _outcomes(urgent, tests_s, own), "left")
    admitted = outcome == "admitted"
    decided_s = gone_s - (tests_s * own.uniform(0.4, 0.8, count)).astype(np.int64)
    gone_s += admitted * own.exponential(bed_delay_h * 3600, count).astype(np.int64)
    return pl.DataFrame(
        {
            "priority": np.where(urgent, 1, 2),
            "arrived_s": arrived_s,
            "triaged_s": np.minimum(triaged_s, np.where(seen, started_s, gone_s)),
            "started_s": started_s,
            "decided_s": np.where(admitted, decided_s, -1),
            "gone_s": gone_s,
            "outcome": outcome,
        }
    ).with_columns(pl.col("started_s", "decided_s").replace(-1, None))


def _outcomes(
    urgent: NDArray[np.bool_], tests_s: NDArray[np.int64], rng: np.random.Generator
) -> NDArray[np.str_]:
    """The urgent, and those whose tests take long, are the likelier to be admitted."""
    odds = np.where(urgent, 0.5, 0.06) * (tests_s / 3600) ** 2
    draw, rare = rng.random((2, len(urgent)))
    return np.select(
        [rare < 0.004 * urgent, rare < 0.015, draw < odds / (1 + odds)],
        ["died", "transferred", "admitted"],
        "discharged",
    )


def _queue(
    arrived_s: NDArray[np.int64],
    urgent: NDArray[np.bool_],
    consultation_s: NDArray[np.int64],
    patience_s: NDArray[np.int64],
    start_s: int,
    on_duty: NDArray[np.float64],
) -> NDArray[np.int64]:
    """When each patient is called, or -1 if they give up first. The urgent go first; doctors change hourly."""
    arrivals, started = arrived_s.tolist(), np.full(len(arrived_s), -1)
    free_at = [(int(start_s), doctor) for doctor in range(int(on_duty.max()))]
    waiting: list[tuple[bool, int]] = []
    coming, clock = 0, 0
    while waiting or coming < len(arrivals):
        now, doctor = heapq.heappop(free_at)
        clock = now = max(now, clock, 0 if waiting else arrivals[coming])
        while coming < len(arrivals) and arrivals[coming] <= now:
            heapq.heappush(waiting, (not urgent[coming], coming))
            coming += 1
        hour = (now - start_s) // 3600
        if doctor >= on_duty[min(hour, len(on_duty) - 1)]:
            now = int(start_s + (hour + 1) * 3600)
        else:
            _, patient = heapq.heappop(waiting)
            if now - arrivals[patient] < patience_s[patient]:
                started[patient] = now
                now += int(consultation_s[patient])
        heapq.heappush(free_at, (now, doctor))
    return started

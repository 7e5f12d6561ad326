"""Simulated visit logs for the wait benchmarks and tests."""

import heapq
from datetime import datetime

import numpy as np
import polars as pl

from carecast.tables import visits_schema

FIRST_DAY = datetime(2025, 1, 6)


def as_visits(timezone: str | None = None, **columns: object) -> pl.DataFrame:
    """A visits table from labels, and from times in minutes since `FIRST_DAY` with NaN for none."""
    given = pl.DataFrame({"hospital_id": "A", **columns})
    start = pl.lit(FIRST_DAY).dt.replace_time_zone(timezone)

    def column(name: str, kind: pl.DataType) -> pl.Expr:
        if name not in given.columns:
            return pl.lit(None, kind)
        if kind == pl.String:
            return pl.col(name).cast(kind)
        return start + pl.duration(
            milliseconds=(pl.col(name).cast(pl.Float64).fill_nan(None) * 60_000).round().cast(pl.Int64)
        )

    schema = visits_schema(timezone)
    return given.with_columns(**{name: column(name, kind) for name, kind in schema.items()}).select(*schema)


def ciw_log(days: int, seed: int, servers: int = 4, load: float = 0.85, care_min: float = 20) -> pl.DataFrame:
    """Walk-ins with a daily peak, three priorities and walk-outs, from the Ciw simulator."""
    import ciw

    ciw.seed(seed)
    rates = load * servers / care_min * (1 + 0.5 * np.sin((np.arange(24) - 8) / 24 * 2 * np.pi))
    shares = {"urgent": 0.15, "standard": 0.45, "minor": 0.4}
    end, hours = days * 1440, list(range(60, 1441, 60))
    network = ciw.create_network(
        arrival_distributions={
            name: [ciw.dists.PoissonIntervals(list(rates * share), hours, end)]
            for name, share in shares.items()
        },
        service_distributions={name: [ciw.dists.Gamma(2, care_min / 2)] for name in shares},
        reneging_time_distributions={
            name: [None if name == "urgent" else ciw.dists.Gamma(3, 3 * care_min)] for name in shares
        },
        priority_classes={name: rank for rank, name in enumerate(shares)},
        number_of_servers=[servers],
    )
    simulation = ciw.Simulation(network)
    simulation.simulate_until_max_time(end)
    records = sorted(simulation.get_all_records(), key=lambda record: record.arrival_date)
    served = np.array([record.record_type == "service" for record in records])
    exits = np.array([record.exit_date for record in records])
    return as_visits(
        visit_id=[record.id_number for record in records],
        priority=[record.customer_class for record in records],
        arrived_at=np.array([record.arrival_date for record in records]),
        started_at=np.array([record.service_start_date for record in records], dtype=float),
        ended_at=np.where(served, exits, np.nan),
        left_at=np.where(served, np.nan, exits),
    )


def walk_in_log(
    days: float,
    seed: int,
    servers: int = 3,
    care_min: float = 20,
    hospital: str = "A",
    timezone: str | None = None,
) -> pl.DataFrame:
    """First come, first served, with a daily peak. Much quicker to make than `ciw_log`."""
    rng = np.random.default_rng(seed)
    peak = 0.8 * 1.4 * servers / care_min
    arrived = np.sort(rng.uniform(0, days * 1440, rng.poisson(peak * days * 1440)))
    arrived = arrived[1.4 * rng.random(len(arrived)) < 1 + 0.4 * np.sin((arrived / 1440 - 1 / 3) * 2 * np.pi)]
    care = rng.gamma(2, care_min / 2, len(arrived))
    started = _served(arrived, care, servers)
    return as_visits(
        timezone,
        visit_id=np.arange(len(arrived)),
        hospital_id=hospital,
        arrived_at=arrived,
        started_at=started,
        ended_at=started + care,
    )


def booked_log(days: int, seed: int) -> pl.DataFrame:
    """A clinic whose days differ in how full they are booked, with order times and no-shows."""
    rng = np.random.default_rng(seed)
    slots = [day * 1440 + 480 + 15 * rng.integers(0, 32, rng.integers(25, 75)) for day in range(days)]
    scheduled = np.sort(np.concatenate(slots)).astype(float)
    came = rng.random(len(scheduled)) > 0.07
    arrived = np.where(came, scheduled - rng.normal(10, 8, len(scheduled)), np.nan)
    started = np.full(len(scheduled), np.nan)
    started[came] = _served(np.maximum(arrived, scheduled - 5)[came], rng.gamma(4, 4, came.sum()), 2)
    return as_visits(
        visit_id=np.arange(len(scheduled)),
        ordered_at=scheduled - rng.uniform(600, 20 * 1440, len(scheduled)),
        scheduled_at=scheduled,
        arrived_at=arrived,
        started_at=started,
    )


def _served(ready: np.ndarray, care: np.ndarray, servers: int) -> np.ndarray:
    free, started = [0.0] * servers, []
    for time, duration in zip(ready.tolist(), care.tolist(), strict=True):
        started.append(max(time, free[0]))
        heapq.heapreplace(free, started[-1] + duration)
    return np.array(started)

"""A second simulator, which shares no code or constant with `carecast.simulate`.

Its phones do not wake at random: their gaps are log-normal, or they are clockwork.
Its clinics close at night and on Sundays, its accuracy radius is Android's, and its inpatients' phones sleep.
"""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import shapely

START_S = int(datetime(2025, 3, 3, tzinfo=UTC).timestamp())
HOUR, DAY = 3600, 86400


def other_city(hospitals, days, gap_min, seed, *, clockwork=False, a_day=150):
    """Pings, and the true number of outpatients at each hour mark, in UTC."""
    rng = np.random.default_rng(seed)
    marks = START_S + HOUR * np.arange(days * 24)
    pings, truth = [], []
    for hospital, campus in zip(hospitals, hospitals.campuses.shapes, strict=True):
        lon, lat = rng.uniform(*np.reshape(campus.bounds, (2, 2)), (2000, 2)).T
        inside = np.column_stack([lon, lat])[shapely.contains_xy(campus, lon, lat)]
        fence = shapely.get_coordinates(shapely.segmentize(campus.boundary, 1e-4))
        street = shapely.get_coordinates(shapely.segmentize(campus.buffer(1.5e-4).boundary, 1e-4))
        size = a_day * rng.uniform(0.5, 1.5)

        day = np.repeat(np.arange(days), rng.poisson(size * np.resize([1.2, 1, 1, 1, 1, 0.5, 0], days)))
        hour = np.where(
            rng.random(len(day)) < 0.6, rng.normal(9, 1.1, len(day)), rng.normal(14, 1.2, len(day))
        )
        came = START_S + DAY * day + HOUR * hour
        went = came + 25 * 60 + rng.gamma(1.8, 50 * 60, len(day))
        present = ((came[:, None] <= marks) & (marks < went[:, None])).sum(axis=0)
        truth.append(pl.DataFrame({"hospital_id": hospital.id, "time": marks, "truth": present}))

        worker, day = np.nonzero((rng.random((int(size / 2), days)) < 0.9) & (np.arange(days) % 7 < 6))
        clocked_in = START_S + DAY * day + HOUR * rng.normal(7.8, 0.4, len(day))
        admitted = START_S + DAY * rng.uniform(-10, days, int(size / 25 * (days + 10)))
        neighbour, night = np.nonzero(np.ones((int(size / 8), days)))
        home = START_S + DAY * night + HOUR * rng.uniform(12, 20, len(night))
        passed = (
            START_S
            + DAY * rng.integers(0, days, int(2 * size * days))
            + HOUR * rng.uniform(6, 22, int(2 * size * days))
        )
        passed = np.append(passed, passed[::3] + HOUR * rng.uniform(0.5, 4, len(passed[::3])))
        passer = np.append(np.arange(int(2 * size * days)), np.arange(0, int(2 * size * days), 3))
        crowds = {
            "out": (np.arange(len(came)), came, went, inside),
            "staff": (worker, clocked_in, clocked_in + 9 * HOUR, inside),
            "in": (
                np.arange(len(admitted)),
                admitted,
                admitted + DAY * rng.uniform(1, 8, len(admitted)),
                inside,
            ),
            "near": (neighbour, home, home + 13 * HOUR, street),
            "past": (passer, passed, passed + rng.uniform(120, 900, len(passed)), fence),
        }
        for kind, (person, start, end, places) in crowds.items():
            spell, time = _wakings(person, start, end, gap_min, clockwork, rng)
            awake = (kind != "in") | (time % DAY > 6 * HOUR)
            spell, time = spell[awake], time[awake]
            accuracy = rng.choice([5, 10, 20, 30, 65, 150], len(time), p=[0.1, 0.25, 0.3, 0.2, 0.1, 0.05])
            at = places[rng.integers(0, len(places), person.max() + 1)[person[spell]]]
            lon, lat = (at + rng.normal(0, 1, at.shape) * accuracy[:, None] / 1.51 / 111_000).T
            uid = f"{hospital.id}/{kind}/" + pl.Series(person[spell]).cast(pl.String)
            pings.append(
                pl.DataFrame({"uid": uid, "lat": lat, "lon": lon, "timestamp": time, "accuracy": accuracy})
            )
    beats = START_S + np.arange(0, days * DAY, 600)
    pings.append(
        pl.DataFrame(
            {"uid": "elsewhere", "lat": 1.0, "lon": 1.0, "timestamp": beats, "accuracy": np.int64(10)}
        )
    )
    as_time = lambda name: pl.from_epoch(name, "s").dt.replace_time_zone("UTC")  # noqa: E731
    sent = pl.concat(pings, how="vertical_relaxed").filter(pl.col("timestamp").is_between(START_S, beats[-1]))
    return sent.with_columns(as_time("timestamp")), pl.concat(truth).with_columns(as_time("time"))


def _wakings(person, start, end, gap_min, clockwork, rng):
    median_s = (60 * gap_min * rng.lognormal(0, 0.7, person.max() + 1))[person]
    spell, clock = np.arange(len(person)), start - median_s * rng.uniform(5, 10, len(person))
    spells, times = [], []
    while len(spell):
        clock = clock + median_s[spell] * rng.lognormal(0, 0.05 if clockwork else 1.0, len(spell))
        spell, clock = spell[clock < end[spell]], clock[clock < end[spell]]
        spells.append(spell[clock >= start[spell]])
        times.append(clock[clock >= start[spell]])
    return np.concatenate(spells), np.concatenate(times).astype(np.int64)

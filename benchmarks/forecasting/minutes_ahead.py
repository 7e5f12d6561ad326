"""Ontario's posted waits on arrival, beside the last posted wait, and the choice of hospital that follows."""

import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import print_table
from carecast.forecasting.posted_features import features, scale_min
from carecast.forecasting.posted_waits import fit_posted_waits
from carecast.forecasting.series import split
from carecast.forecasting.steps import HospitalReadings
from carecast.readers.series import read_series
from carecast.tabular.options import ReadOptions
from carecast.times import DAY_US, MINUTE_US

TRAINING_DAYS, HOSPITALS, PATIENTS = 35, 20, 100
JOURNEYS_MIN = (15, 30, 45, 60, 90, 120)
SETTINGS = ((5, 60), (3, 120), (20, 120))
"""How many hospitals a patient chooses among, and the longest journey to one."""
WITHIN_MIN = 7.5
"""The wait on arrival is the reading nearest to it, if there is one this near."""


def ontario(data: Path) -> list[HospitalReadings]:
    """The exact waits, from the hospital with the most down."""
    rows = read_series(data / "ontario/waits.csv.gz", ReadOptions(timezone="America/Toronto")).frame
    everyone = sorted(split(rows.filter(pl.col("low").is_null())), key=lambda own: -len(own.values))
    return [HospitalReadings(own.instant_us, own.wall_us, own.values) for own in everyone]


def replay(model, readings: HospitalReadings, polls_us: np.ndarray, lead_min: int) -> np.ndarray:
    """For each poll: the posted wait, the one on arrival, and the forecast with its range. NaN where there is none."""
    at = readings.instant_us.searchsorted(polls_us).clip(max=len(readings.values) - 1)
    arrival_us = polls_us + lead_min * MINUTE_US
    then = readings.instant_us.searchsorted(arrival_us - WITHIN_MIN * MINUTE_US).clip(
        max=len(readings.values) - 1
    )
    change, below, above = (
        model.outputs(features(readings, at, np.full(len(at), float(lead_min))))
        * scale_min(readings, at)[:, None]
    ).T
    wait = np.maximum(readings.values[at] + change, 0)
    table = np.column_stack([readings.values[at], readings.values[then], wait, wait - below, wait + above])
    table[readings.instant_us[at] != polls_us] = np.nan
    table[np.abs(readings.instant_us[then] - arrival_us) > WITHIN_MIN * MINUTE_US] = np.nan
    return table


def minutes_ahead(data: Path, cache: Path) -> None:
    everyone = ontario(data)
    cut_us = min(own.instant_us[0] for own in everyone) + TRAINING_DAYS * DAY_US
    known = [own.part(slice(own.instant_us.searchsorted(cut_us))) for own in everyone]
    started = time.process_time()
    model = fit_posted_waits([own for own in known if len(own.values)])
    print(
        f"Fitted once, on the first {TRAINING_DAYS} days, in {time.process_time() - started:.1f} s of CPU.\n"
    )
    polls_us = everyone[0].instant_us[everyone[0].instant_us >= cut_us]
    # By journey, hospital, poll and figure.
    found = np.array(
        [[replay(model, own, polls_us, lead) for own in everyone[:HOSPITALS]] for lead in JOURNEYS_MIN]
    )

    rows = []
    for lead, table in zip(JOURNEYS_MIN, found, strict=True):
        posted, came, wait, low, high = table[~np.isnan(table[:, :, 0])].T
        theirs, ours = np.abs(came - posted).mean(), np.abs(came - wait).mean()
        held = np.mean((came >= low) & (came <= high))
        rows.append(
            [lead, len(came), f"{theirs:.1f}", f"{ours:.1f}", f"{1 - ours / theirs:.1%}", f"{held:.1%}"]
        )
    print_table(
        ["Minutes ahead", "Waits", "Last posted wait's MAE", "carecast's", "Less by", "Inside 80%"], rows
    )

    rules = ["The nearest", "Posted wait plus travel", "carecast", "Knowing the future"]
    print_table(
        ["Hospitals", "Longest journey", "Choices", *rules], [choices(found, *each) for each in SETTINGS]
    )


def choices(found: np.ndarray, among: int, longest_min: int) -> list:
    """Minutes until seen under each rule, for hospitals and journeys that are drawn at random."""
    rng = np.random.default_rng(0)
    polls = np.repeat(np.arange(found.shape[2]), PATIENTS)[:, None]
    hospitals = rng.random((len(polls), HOSPITALS)).argsort(axis=1)[:, :among]
    journeys = rng.integers(JOURNEYS_MIN.index(longest_min) + 1, size=hospitals.shape)
    options, travel = found[journeys, hospitals, polls], np.array(JOURNEYS_MIN)[journeys]
    whole = ~np.isnan(options).any(axis=(1, 2))
    (posted, came, wait, _, _), travel = np.moveaxis(options[whole], 2, 0), travel[whole]
    seen = [
        np.take_along_axis(travel + came, (travel + waits).argmin(axis=1)[:, None], 1).mean()
        for waits in (0, posted, wait, came)
    ]
    return [among, longest_min, int(whole.sum()), *(f"{own:.1f} ({own / seen[1] - 1:+.1%})" for own in seen)]

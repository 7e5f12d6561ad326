"""The performance report: its time on a million visits, and how often its control charts are right.

python -m benchmarks.performance [speed] [signals] [--visits 1000000]

All visits and series here are simulated.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import print_table, race
from carecast.measures.control import control
from carecast.measures.durations import durations
from carecast.measures.review import review
from carecast.measures.tallies import tally
from carecast.simulate.patients import visits

ZONE = "Europe/London"


def department(start, days, doctors=3, seed=0, hospital="north", zone=ZONE):
    """A simulated log with triage, walk-outs and boarding, as it stood when the last day ended."""
    end = start + timedelta(days)
    hours = pl.datetime_range(start, end, "1h", closed="left", time_zone=zone, eager=True)
    made = visits(hours, doctors, np.random.default_rng(seed), bed_delay_h=4)
    end_s = hours.dt.epoch("s")[-1] + 3600

    def time(seconds):
        known = pl.when(pl.col(seconds) < end_s).then(pl.from_epoch(seconds, "s"))
        return known.cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)

    return made.select(
        visit_id=pl.format("v{}", pl.int_range(pl.len())),
        hospital_id=pl.lit(hospital),
        priority=pl.col("priority").cast(pl.String),
        **{f"{event}_at": time(f"{event}_s") for event in ("arrived", "triaged", "started", "decided")},
        left_at=time("gone_s"),
        outcome=pl.when(pl.col("gone_s") < end_s).then("outcome"),
    )


def shares(rng, weeks=26, persistence=0.0, spread=0.25, shift=0.0, spike=0.0):
    """Four-hour shares near 75% of 2,000 visits. `shift` moves the last eight weeks, and `spike` the last one."""
    noise = rng.normal(size=weeks)
    for week in range(1, weeks):
        noise[week] = persistence * noise[week - 1] + np.sqrt(1 - persistence**2) * noise[week]
    noise[-8:] += shift
    noise[-1] += spike
    sizes = rng.poisson(2000, weeks)
    return rng.binomial(sizes, 1 / (1 + np.exp(-1.1 - spread * noise))) / sizes, sizes.astype(float)


def signal_rates(runs, **kind):
    """How often the last week is marked, a shift is found, and a plain p chart marks the last week."""
    rng, found = np.random.default_rng(1), []
    for _ in range(runs):
        values, sizes = shares(rng, **kind)
        ours, mean = control(values, "share", sizes), np.average(values, weights=sizes)
        plain = abs(values[-1] - mean) > 3 * np.sqrt(mean * (1 - mean) / sizes[-1])
        found.append((ours.signal[-1] != 0, ours.shift_at is not None, plain))
    return np.mean(found, axis=0)


def signals():
    kinds = {
        "No change": {},
        "No change, and each week keeps half of the last one's departure": {"persistence": 0.5},
        "No change, with 10 weeks": {"weeks": 10},
        "The last week is 5 standard deviations worse": {"spike": -5},
        "The last 8 weeks are 3 standard deviations worse": {"shift": -3},
    }
    print_table(
        ["Simulated weeks", "Last week marked", "New level found", "A plain p chart marks the last week"],
        ([name, *(f"{rate:.1%}" for rate in signal_rates(1000, **kind))] for name, kind in kinds.items()),
    )


def unchanged_departments(count=30):
    """Queues have heavier tails than the made-up shares do."""
    logs = [department(datetime(2025, 1, 6), 26 * 7, 3, seed, f"h{seed}") for seed in range(count)]
    tallies, rows = (
        tally(durations(pl.concat(logs).with_columns(ended_at="left_at")), ["day", "week"], []),
        [],
    )
    for by in ("week", "day"):
        trends = [trend for site in review(tallies, by).sites for trend in site.trends]
        marked = pl.concat(trend.rows["signal"].cast(pl.Float64) for trend in trends).abs().mean()
        rows.append([by, f"{marked:.1%}", f"{np.mean([bool(trend.shift_from) for trend in trends]):.1%}"])
    print(f"All nine measures of {count} simulated departments in which nothing changes:\n")
    print_table(["By", "Points marked", "Charts with a new level"], rows)


def speed(count):
    one = department(datetime(2023, 1, 2), 728, doctors=3)
    sites = [one.with_columns(hospital_id=pl.lit(f"h{n}")) for n in range(-(-count // one.height))]
    log = pl.concat(sites).head(count).with_columns(visit_id=pl.format("v{}", pl.int_range(pl.len())))
    with tempfile.TemporaryDirectory() as folder:
        folder, rows = Path(folder), []
        log.with_columns(pl.col(pl.Datetime).dt.strftime("%Y-%m-%d %H:%M:%S")).write_csv(
            folder / "visits.csv"
        )
        log.write_parquet(folder / "visits.parquet")
        for name in ("visits.csv", "visits.parquet"):
            command = [sys.executable, "-m", "carecast", "performance", folder / name, "--timezone", ZONE]
            command += ["--split", "priority", "--report", folder / "week.html"]
            before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            best = race({name: lambda run=command: subprocess.run(run, check=True, capture_output=True)}, 2)
            rows.append(
                [name, best[name], (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s) / 3]
            )
    print(f"{log.height:,} visits at {len(sites)} sites, from start-up to the written report:\n")
    print_table(["File", "Wall time, s", "CPU time, s"], rows)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=["speed", "signals"])
    parser.add_argument("--visits", type=int, default=1_000_000)
    given = parser.parse_args()
    if "speed" in given.parts:
        speed(given.visits)
    if "signals" in given.parts:
        signals()
        unchanged_departments()


if __name__ == "__main__":
    main()

"""Plant each kind of fault in Quebec's history, and see how soon the readings are doubted.

python -m benchmarks.judgment DATA [--period later] [--origins 24]

The judgment was tuned on the `earlier` period alone. Every verdict is the live one: that on the latest reading, from
the eight weeks up to it.
"""

import argparse
import time
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import print_table
from carecast.judgment.neighbours import nearest
from carecast.judgment.verdicts import judge

PERIODS = {
    "earlier": (datetime(2023, 4, 1), datetime(2024, 3, 31)),
    "later": (datetime(2024, 6, 1), datetime(2025, 4, 28)),
}
HISTORY = timedelta(weeks=8)
READINGS = 8
"""How long each fault lasts. A standstill's first reading is the real one that it repeats."""
LOOKS = (1, 2, 3, 4, 6, 8)
"""The readings of a fault at which it is judged."""
LARGE = 20
BOTH = ("present", "waiting")
STEP = pl.col("step")
FAULTS = {
    "One hospital stands still": lambda value, name: value.filter(STEP == 1).first().over("hospital_id"),
    "A region stands still": lambda value, name: value.filter(STEP == 1).first().over("hospital_id"),
    "Every hospital stands still": lambda value, name: value.filter(STEP == 1).first().over("hospital_id"),
    "Only `present` stands still": lambda value, name: (
        value.filter(STEP == 1).first().over("hospital_id") if name == "present" else value
    ),
    "Zeros": lambda value, name: value * 0,
    "99999": lambda value, name: value * 0 + 99999,
    "Ten times too high": lambda value, name: value * 10,
    "The last digit is lost": lambda value, name: value // 10,
}
SURGES = {
    "Half as many again, over three hours": lambda value, name: value * (1 + STEP.clip(0, 3) / 6),
    "Twice as many, at once": lambda value, name: value * 2,
}


class Quebec:
    def __init__(self, data):
        hospitals = pl.read_csv(data / "quebec/hospitals.csv", schema_overrides={"id": pl.String})
        self.regions = dict(hospitals.select("id", "region").iter_rows())
        self.neighbours = nearest(tuple(hospitals.select("id", "lat", "lon").iter_rows()))
        rows = pl.read_parquet(data / "quebec/hourly.parquet").filter(
            pl.col("hospital_id").is_in(self.regions)
        )
        # The archive's own outages are no false alarms: four readings or more with all three counts the same.
        run = pl.struct("hospital_id", *BOTH, "on_stretchers").rle_id()
        self.rows = rows.sort("hospital_id", "time").with_columns(
            pl.col(BOTH).cast(pl.Float64),
            large=pl.col("present").mean().over("hospital_id") >= LARGE,
            still=(pl.len().over(run) >= 4) & ~run.is_first_distinct(),
        )

    def between(self, start, end):
        return self.rows.filter(pl.col("time").is_between(start, end))

    def judged(self, rows, metrics):
        tables = {name: rows.select(pl.all(), value=name) for name in metrics}
        return judge(tables, self.neighbours)["present"]

    def live(self, rows, now, metrics):
        """The readings at `now`, and whether each is doubted."""
        judged = self.judged(rows.filter(pl.col("time") <= now), metrics)
        return judged.filter(time=now).with_columns(doubted=pl.col("verdict") != "believed")

    def victims(self, kind, rng):
        ids = list(self.regions)
        if kind.startswith("Every"):
            return ids
        if kind.startswith("A region"):
            regions = rng.choice(sorted(set(self.regions.values())), 3, replace=False)
            return [id_ for id_ in ids if self.regions[id_] in regions]
        chosen = []  # No two are neighbours, so that none gives another away.
        for id_ in rng.permutation(ids).tolist():
            if not any(id_ in self.neighbours[other] or other in self.neighbours[id_] for other in chosen):
                chosen.append(id_)
        return chosen


def planted(quebec, start, kinds, metrics, rng):
    """For each kind, hospital and reading of the fault: whether it was doubted when it came."""
    rows = quebec.between(start - HISTORY, start + timedelta(hours=2 * READINGS))
    times = rows.filter(pl.col("time") >= start)["time"].unique().sort()[:READINGS].to_list()
    rows = rows.with_columns(step=pl.col("time").replace_strict(times, range(1, len(times) + 1), default=0))
    whole = rows.filter(STEP > 0, ~pl.col("still")).group_by("hospital_id").len().filter(len=READINGS)
    for kind, fault in kinds.items():
        hit = pl.col("hospital_id").is_in(quebec.victims(kind, rng)) & (STEP > 0)
        faulty = rows.with_columns(
            pl.when(hit).then(fault(pl.col(name), name).round()).otherwise(name).alias(name) for name in BOTH
        )
        for now in (times[step - 1] for step in LOOKS):
            seen = quebec.live(faulty, now, metrics).filter(hit).join(whole, on="hospital_id", how="semi")
            yield seen.select("hospital_id", "large", "step", "doubted", kind=pl.lit(kind), start=start)


def percent(share):
    return f"{100 * share:.1f}"


def report_faults(quebec, starts, metrics):
    rng = np.random.default_rng(0)
    kinds = {kind: fault for kind, fault in FAULTS.items() if len(metrics) > 1 or "Only" not in kind} | SURGES
    seen = pl.concat(part for start in starts for part in planted(quebec, start, kinds, metrics, rng))
    cases = seen.group_by("kind", "start", "hospital_id", "large").agg(
        first=STEP.filter("doubted").min(), withheld=pl.col("doubted").sum()
    )
    table = []
    for kind in kinds:
        large, small = (cases.filter(kind=kind, large=size) for size in (True, False))
        if kind in FAULTS:
            by = [
                (own["first"] <= step).sum() / own.height
                for own, step in ((large, 1), (large, 4), (large, 8), (small, 4), (small, 8))
            ]
            held = large["withheld"].mean() / len(LOOKS)
            table.append(
                (
                    kind,
                    large.height,
                    *map(percent, by[:3]),
                    large["first"].median(),
                    percent(held),
                    *map(percent, by[3:]),
                )
            )
    header = ("Fault", "Cases", "Caught at once, %", "By the 4th, %", "By the 8th, %", "Median reading")
    print_table((*header, "Withheld, %", "Under 20: by the 4th, %", "By the 8th, %"), table)
    surges = seen.filter(pl.col("kind").is_in(SURGES), "large").group_by("kind", maintain_order=True)
    shares = surges.agg(
        (~pl.col("doubted")).filter(step == STEP).mean().alias(str(step)) for step in (1, 2, 3)
    )
    print_table(
        ("Real surge", "Believed at once, %", "At the 2nd, %", "At the 3rd, %"),
        [(kind, *map(percent, row)) for kind, *row in shares.iter_rows()],
    )


def report_sound(quebec, times, period):
    table = []
    for metrics in (BOTH, BOTH[:1]):
        live = pl.concat(quebec.live(quebec.between(now - HISTORY, now), now, metrics) for now in times)
        later = quebec.judged(quebec.between(*period), metrics).with_columns(
            doubted=pl.col("verdict") != "believed"
        )
        for large in (True, False):
            own, past = live.filter(large=large), later.filter(large=large)
            shares = [
                rows["doubted"].mean()
                for rows in (own.filter(~pl.col("still")), own, past.filter(~pl.col("still")), past)
            ]
            table.append(
                (
                    " and ".join(metrics),
                    "20 or more" if large else "Under 20",
                    own.height,
                    *(f"{100 * s:.2f}" for s in shares),
                )
            )
    header = ("Metrics", "Departments", "Readings", "Sound, withheld live, %", "All, live, %")
    print_table((*header, "Sound, in hindsight, %", "All, in hindsight, %"), table)


def report_ontario(data):
    """Only the plain waits, such as "2 hr 22 min". Nothing was tuned on these."""
    parts = pl.col("posted").str.extract_groups(r"^(\d+)\+? hr +(\d+) min$").struct
    rows = pl.read_csv(data / "ontario/waits.csv.gz", try_parse_dates=True).select(
        "time", hospital_id="hospital", value=parts[0].cast(float) * 60 + parts[1].cast(float)
    )
    rows = rows.drop_nulls().sort("hospital_id", "time")
    times = rows["time"].unique().sort()[100::23]
    live = pl.concat(
        judge({"wait_min": rows.filter(pl.col("time") <= now)})["wait_min"].filter(time=now) for now in times
    )
    shares = [percent((live["verdict"] == verdict).mean()) for verdict in ("frozen", "unconfirmed")]
    print_table(("Ontario's posted waits", "Frozen, %", "Unconfirmed, %"), [(live.height, *shares)])


def report_speed(quebec):
    table, end = [], quebec.rows["time"].max()
    for name, rows in (("Eight weeks", quebec.between(end - HISTORY, end)), ("27 months", quebec.rows)):
        for metrics in (BOTH[:1], BOTH):
            took = []
            for _ in range(5):
                start = time.process_time()
                quebec.judged(rows, metrics)
                took.append(time.process_time() - start)
            table.append((name, " and ".join(metrics), rows.height * len(metrics), round(1000 * min(took))))
    print_table(("History", "Metrics", "Readings", "CPU, ms"), table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--period", choices=PERIODS, default="later")
    parser.add_argument("--origins", type=int, default=24)
    options = parser.parse_args()
    quebec, period = Quebec(options.data), PERIODS[options.period]
    days = np.linspace(0, (period[1] - period[0]).days, 12 * options.origins).astype(int).tolist()
    # Steps of seven hours go round the clock.
    times = [period[0] + timedelta(days=day, hours=7 * n % 24) for n, day in enumerate(days)]
    starts = [time.replace(hour=7 * n % 24) for n, time in enumerate(times[::12])]
    for metrics in (BOTH, BOTH[:1]):
        print(f"With {' and '.join(metrics)}:\n")
        report_faults(quebec, starts, metrics)
    report_sound(quebec, times, period)
    report_ontario(options.data)
    report_speed(quebec)


if __name__ == "__main__":
    main()

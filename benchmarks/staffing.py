"""Rosters beside Erlang C with the cheapest cover, and the queue simulation beside SimPy.

python -m benchmarks.staffing DATA [rosters] [queue] [doctor-time] [--origins 12]

A roster is planned from earlier arrivals only, and replayed on the real ones that followed. No public log says how
many doctors were on duty, so the doctor's times, and with them all waits, are simulated.
"""

import argparse
import time
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

import carecast
from benchmarks.simpy_queue import simpy_start_times
from benchmarks.timing import print_table, race
from carecast.staffing.demand import Demand, Patients
from carecast.staffing.queue import start_times
from carecast.staffing.roster import Roster, RosterPeriod, WeeklyShift
from carecast.staffing.rules import Care, PriorityTarget

MINUTES, WITHIN_MIN, SHARE = 30, 60, 0.8
CARE = Care((PriorityTarget("", 1, MINUTES, WITHIN_MIN, SHARE),))
STARTS = {"07, 08, 15, 23": [7, 8, 15, 23], "Every second hour": list(range(0, 24, 2))}
LAST_START, REPLAYS = datetime(2019, 1, 28), 25


def cardiff(data, size=1.0):
    """At a smaller size, each patient is kept by chance."""
    read = pl.read_csv(data / "cardiff" / "arrivals.csv")
    counts = np.random.default_rng(0).binomial(read["n_attendance"].to_numpy(), size)
    return pl.DataFrame({"time": read["arrival_1h"].str.head(19).str.to_datetime(), "value": counts})


def erlang_roster(means, starts):
    """pyworkforce's days do not wrap, so it is given the week as one day of 168 periods."""
    from pyworkforce import ErlangC, MinRequiredResources

    needed = [ErlangC(mean, MINUTES, WITHIN_MIN, 60).required_positions(SHARE)["positions"] for mean in means]
    firsts = [day * 24 + hour for day in range(7) for hour in starts]
    covers = {str(first): [int((hour - first) % 168 < 8) for hour in range(168)] for first in firsts}
    solved = MinRequiredResources(1, 168, covers, [needed], 1000, 1000, max_search_time=20.0).solve()
    shifts = [(int(each["shift"]), each["resources"]) for each in solved["resources_shifts"]]
    return Roster.of((first * 60, (first + 8) * 60, doctors) for first, doctors in shifts)


def replayed(roster, counts, rng):
    """Real hourly counts, with the minutes of arrival and the doctor's times drawn. By hour of the day."""
    counts = np.tile(counts, REPLAYS)
    arrived = np.sort(np.repeat(np.arange(len(counts)) * 60.0, counts) + rng.random(counts.sum()) * 60)
    needed = CARE.relative_times(len(arrived), rng) * MINUTES
    patients = Patients(arrived, needed, np.array([0, len(arrived)]), len(counts))
    in_time = start_times(patients, roster.duties(168, 0)) - arrived <= WITHIN_MIN
    hour = (arrived // 60 % 24).astype(int)
    return np.array([np.bincount(hour, in_time, 24), np.bincount(hour, minlength=24)])


def planned(arrivals, start, starts):
    """Each planner's roster for the week from `start`, and its CPU seconds. The peer is given our forecast."""
    began = time.process_time()
    known = arrivals.filter(pl.col("time") < start)
    plan = carecast.plan_staff(known, MINUTES, WITHIN_MIN, SHARE, [8], starts, holidays="GB-WLS")
    between = time.process_time()
    theirs = erlang_roster(plan.hours["arrivals"], starts)
    ours = Roster.from_table(plan.shifts, RosterPeriod(start, 7))
    return {"carecast": (ours, between - began), "Erlang C": (theirs, time.process_time() - between)}


def compared(arrivals, starts, origins):
    """A row for each planner."""
    found = {"carecast": [], "Erlang C": []}
    for origin in range(origins):
        start = LAST_START - timedelta(weeks=52 * origin // origins)
        counts = arrivals.filter(pl.col("time") >= start)["value"].to_numpy()
        for planner, (roster, cpu_s) in planned(arrivals, start, starts).items():
            tallies = [
                replayed(roster, counts[: 168 * weeks], np.random.default_rng(origin)) for weeks in (1, 4)
            ]
            found[planner].append((roster.doctor_hours, cpu_s, *tallies))
    peer_hours = np.array([hours for hours, *_ in found["Erlang C"]])
    for planner, results in found.items():
        hours, cpu_s, own_week, four_weeks = map(np.array, zip(*results, strict=True))
        saved = 1 - hours / peer_hours
        row = [planner, f"{hours.mean():,.0f}"]
        row.append(f"{saved.mean():.1%} ({saved.min():.1%} to {saved.max():.1%})" if saved.any() else "")
        for in_time, patients in (own_week.sum(axis=0), four_weeks.sum(axis=0)):
            row.append(f"{in_time.sum() / patients.sum():.1%}, {(in_time / patients).min():.1%}")
        worst = (four_weeks[:, 0] / four_weeks[:, 1]).min(axis=1)
        yield *row, f"{(worst >= SHARE).sum()} of {origins}, {worst.min():.0%}", f"{cpu_s.max():.1f}"


def rosters(data, origins):
    header = ["Size", "Starts", "Planner", "Doctor-hours", "Saved", "Planned week: all, worst hour"]
    print_table(
        [*header, "Four weeks: all, worst hour", "Rosters that held, lowest", "Longest, CPU s"],
        (
            (size_name, name, *row)
            for size, size_name in ((1.0, "Full"), (1 / 3, "A third"))
            for name, starts in STARTS.items()
            for row in compared(cardiff(data, size), starts, origins)
        ),
    )


def queue(data):
    arrivals = cardiff(data)
    plan = carecast.plan_staff(arrivals, MINUTES, start_hours=STARTS["07, 08, 15, 23"])
    period = RosterPeriod(plan.hours["time"][0], 7)
    demand, roster = Demand(period, plan.hours["arrivals"].to_numpy()), Roster.from_table(plan.shifts, period)
    urgent = Care(
        (PriorityTarget("urgent", 0.2, 40, 15, 0.8), PriorityTarget("others", 0.8, 25, 60, 0.8)),
        wind_down_min=30,
    )

    def row(name, care):
        patients = demand.draw(care, 20, np.random.default_rng(0))
        duties = roster.duties(168, care.wind_down_min)
        entrants = {
            "ours": lambda: start_times(patients, duties),
            "SimPy": lambda: simpy_start_times(patients, duties),
        }
        gap, seconds = np.abs(entrants["ours"]() - entrants["SimPy"]()).max(), race(entrants, 3)
        rates = [f"{len(patients.arrived) / each:,.0f}" for each in seconds.values()]
        return (
            name,
            f"{len(patients.arrived):,}",
            float(gap),
            *rates,
            f"{seconds['SimPy'] / seconds['ours']:.0f}",
        )

    print_table(
        ["Queue", "Patients", "Largest difference, min", "carecast, patients/s", "SimPy", "Times as fast"],
        [row("In order of arrival", CARE), row("Two priorities, 30 min wind-down", urgent)],
    )
    asked = {"roster": plan.shifts, "changes": ["+1 from 16:00"]}
    seconds = race({"what-if": lambda: carecast.plan_staff(arrivals, MINUTES, **asked)}, 3)["what-if"]
    print(f"A what-if from Python, with its forecast and both rosters: {seconds:.2f} s\n")


def doctor_time(data):
    """Twelve weeks of real arrivals, seen by simulated doctors whose true time the estimate is not told."""
    counts = cardiff(data, 1 / 3).tail(168 * 12)
    period = RosterPeriod(counts["time"][0], 84)
    worked = pl.DataFrame(
        {"start": ["07:00", "15:00", "23:00"], "end": ["15:00", "23:00", "07:00"], "doctors": [4, 4, 2]}
    )
    roster = Roster.weekly([WeeklyShift(hour * 60, 480, n) for hour, n in ((7, 4), (15, 4), (23, 2))], period)

    def row(minutes, variation, triage_min):
        rng = np.random.default_rng(0)
        arrived = np.repeat(np.arange(period.hours) * 60.0, counts["value"].to_numpy())
        arrived = np.sort(arrived + rng.random(len(arrived)) * 60)
        needed = Care(CARE.priorities, variation).relative_times(len(arrived), rng) * minutes
        patients = Patients(arrived + triage_min, needed, np.array([0, len(arrived)]), period.hours)
        started = simpy_start_times(patients, roster.duties(period.hours, 0))
        log = pl.DataFrame(
            {"arrived_at": period.times(arrived.round()), "started_at": period.times(started.round())}
        )
        plan = carecast.plan_staff(log, roster=worked, past_roster=worked)
        waits = [
            np.average(plan.replay[f"{s}_wait_min"], weights=plan.replay["visits"])
            for s in ("logged", "simulated")
        ]
        close = "No" if "not close" in plan.verdict else "Yes"
        return (
            minutes,
            variation,
            triage_min,
            plan.summary["minutes_per_patient"][0],
            *map(round, waits),
            close,
        )

    header = [
        "True time, min",
        "Its variation",
        "Triage, min",
        "Estimate",
        "Logged wait",
        "Simulated wait",
        "Called close",
    ]
    print_table(
        header,
        (row(*case) for case in [(24, 0.8, 0), (33, 0.8, 0), (33, 0.4, 0), (33, 0.8, 10), (24, 0.8, 40)]),
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["queue", "doctor-time", "rosters"])
    parser.add_argument("--origins", type=int, default=12)
    given = parser.parse_args()
    parts = {"rosters": lambda data: rosters(data, given.origins), "queue": queue, "doctor-time": doctor_time}
    for part in given.parts:
        parts[part](given.data)


if __name__ == "__main__":
    main()

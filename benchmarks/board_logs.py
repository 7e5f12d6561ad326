"""A simulated department, and its board worked out row by row with none of carecast's code. Times are epoch seconds."""

from collections import Counter
from datetime import datetime

import numpy as np
import polars as pl

from carecast.simulate import patients

EVENTS = ("arrived_at", "triaged_at", "started_at", "decided_at", "ended_at", "left_at")


def department(first, last, doctors=5, seed=0):
    """A simulated log with triage and boarding, between two local times."""
    zone, hours = str(first.tzinfo), pl.datetime_range(first, last, "1h", eager=True)
    made = patients.visits(hours, doctors, np.random.default_rng(seed), bed_delay_h=5)

    def time(name):
        return pl.from_epoch(name, "s").dt.replace_time_zone("UTC").dt.convert_time_zone(zone)

    left = pl.col("outcome") == "left"
    return made.select(
        "outcome",
        visit_id=pl.format("MRN-{}", pl.int_range(pl.len())),
        hospital_id=pl.lit("a"),
        priority=pl.col("priority").cast(pl.String),
        **{f"{name}_at": time(f"{name}_s") for name in ("arrived", "triaged", "started", "decided")},
        ended_at=pl.when(~left).then(time("gone_s")),
        left_at=pl.when(left).then(time("gone_s")),
    )


def rows_of(visits):
    return visits.with_columns(pl.col(pl.Datetime).dt.epoch("s")).to_dicts()


def counted(rows, now: datetime, targets_min=None):
    """The hospital's figures, the queue of each priority, and each waiting patient's minutes so far."""
    now_s = now.timestamp()
    known = [
        {name: row[name] for name in EVENTS if (row.get(name) or now_s + 1) <= now_s} | {"row": row}
        for row in rows
    ]
    as_of = max(visit[name] for visit in known for name in EVENTS if name in visit)
    here = [v for v in known if "arrived_at" in v and "ended_at" not in v and "left_at" not in v]
    waiting = [v for v in here if "started_at" not in v]
    boarding = [v for v in here if "decided_at" in v]

    def minutes(visits, since="arrived_at"):
        return [round((as_of - visit[since]) / 60, 2) for visit in visits]

    def priority(visit):
        return (
            visit["row"].get("priority")
            if "triaged_at" in visit or not visit["row"].get("triaged_at")
            else None
        )

    stays_s = [as_of - visit["arrived_at"] for visit in here]
    figures = {
        "as_of": as_of,
        "present": len(here),
        "waiting": len(waiting),
        "longest_wait_min": max(minutes(waiting), default=None),
        "boarding": len(boarding),
        "longest_boarding_min": max(minutes(boarding, "decided_at"), default=None),
    }
    for hours in (4, 12):
        figures[f"over_{hours}h"] = sum(stay > hours * 3600 for stay in stays_s)
        figures[f"soon_{hours}h"] = sum(stay <= hours * 3600 < stay + 3600 for stay in stays_s)
    late = [v for v in waiting if as_of - v["arrived_at"] > 60 * (targets_min or {}).get(priority(v), np.inf)]
    return figures, Counter(map(priority, waiting)), Counter(map(priority, late)), sorted(minutes(waiting))


def figures_of(tables, names):
    (row,) = tables.hospitals.with_columns(pl.col("as_of").dt.epoch("s")).select(*names).to_dicts()
    return row

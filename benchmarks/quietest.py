"""Replay Quebec: was the time that carecast called quietest really quiet?

Only clinics get such a time, and the data has none, so the departments stand in for them.

python -m benchmarks.quietest DATA
"""

import argparse
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.ranking import quebec
from benchmarks.timing import print_table
from benchmarks.workspaces import issue_forecasts
from carecast.series.history import history
from carecast.workspace import Workspace
from carecast.workspace.snapshots import load_snapshot

# Ten days and five hours apart, so that they fall on every weekday and round the clock.
MOMENTS = [datetime(2025, 1, 6, 13, tzinfo=UTC) + n * timedelta(days=10, hours=5) for n in range(10)]


def outcomes(workspace: Workspace, now: datetime) -> list[tuple[float, ...]]:
    """For each hospital, the count at the advised hour, now, and at the day's mean and lowest."""
    snapshot = load_snapshot(workspace.store, now)
    with workspace.store.read() as session:
        day = history(session, "present", now + timedelta(days=1), now)
    rows = []
    for position, id_ in enumerate(snapshot.hospitals.ids):
        conditions, counts = snapshot.conditions(position), day.filter(hospital_id=id_)
        if conditions.quietest_at is not None:
            then = counts.filter(pl.col("time") == conditions.quietest_at.replace(minute=0))["value"]
            if len(then):
                rows.append((then[0], conditions.count, counts["value"].mean(), counts["value"].min()))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    found: dict[str, list[tuple[float, ...]]] = {"The usual week, with no update": [], "The forecast": []}
    with tempfile.TemporaryDirectory() as scratch:
        workspace = quebec(parser.parse_args().data, Path(scratch, "quebec"), as_clinics=True)
        for now in MOMENTS:
            found["The usual week, with no update"] += outcomes(workspace, now)
            issue_forecasts(workspace, now)
            found["The forecast"] += outcomes(workspace, now)
    header = (
        "Advice from",
        "Cases",
        "Present at that time",
        "When asked",
        "Over the day",
        "Lowest, in hindsight",
    )
    print_table(header, [(name, len(rows), *np.mean(rows, axis=0)) for name, rows in found.items()])


if __name__ == "__main__":
    main()

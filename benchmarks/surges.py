"""Whether the chance of a surge means what it says, on Quebec's emergency departments.

python -m benchmarks.surges DATA [--origins 30]
"""

import argparse
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from benchmarks.ranking import NOW, quebec
from benchmarks.timing import print_table
from carecast.products.surges import watch
from carecast.series.belief import hourly_readings
from carecast.times import moment
from carecast.workspace import Workspace

APART = timedelta(hours=223)
"""Nine days and seven hours, which goes round the week and the clock."""


def outcomes(workspace: Workspace, now: datetime) -> pl.DataFrame:
    """Each hospital that is not over at `now`: its chance, and whether it was over at any hour in reach."""
    workspace.update(now)
    with workspace.store.read() as session:
        seen = watch(session, now)
        later = hourly_readings(session, "present", now + timedelta(hours=seen.settings.hours), now)
    return (
        seen.hospitals.drop_nulls("chance")
        .filter(pl.col("alert") != "over")
        .join(later.rename({"value": "actual"}), on="hospital_id")
        .group_by("hospital_id", "chance")
        .agg(passed=(pl.col("actual") > pl.col("threshold")).any())
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--origins", type=int, default=30)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        workspace = quebec(options.data, Path(scratch, "quebec"))
        end = moment(NOW, workspace.zone).astimezone(UTC)
        rows = pl.concat(outcomes(workspace, end - back * APART) for back in range(options.origins, 0, -1))
    chance, passed = pl.col("chance"), pl.col("passed")
    floor = pl.max_horizontal((chance >= edge / 100) * edge for edge in (2, 10, 25, 50))
    bins = rows.group_by(floor=floor).agg(pl.len(), (pl.col("chance", "passed").mean() * 100).round(1))
    print_table(("Chance from, %", "Cases", "Mean chance, %", "Passed, %"), bins.sort("floor").iter_rows())
    print(f"Expected {rows['chance'].sum():.0f} surges, and {rows['passed'].sum()} came.")
    print_table(
        ("warn_chance", "Warned of", "False alarms"),
        [
            (f"{least:g}", *rows.filter(chance >= least).select(passed.sum(), false=(~passed).sum()).row(0))
            for least in (0.1, 0.15, 0.2, 0.25, 0.5)
        ],
    )


if __name__ == "__main__":
    main()

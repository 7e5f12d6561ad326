"""What the public's waits lose by knowing only the quarter hour of each event, on MGH's logs.

python -m benchmarks.public_clock DATA [--marks 200]
"""

import argparse
import tempfile
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import polars as pl

from benchmarks.timing import print_table
from benchmarks.workspaces import new_workspace, refresh_waits
from carecast.hospitals import Hospital, Hospitals
from carecast.inputs.marks import STEP, VisitsAtMark, last_mark
from carecast.products.waits.expected import calibrated_waits
from carecast.products.waits.issued import waits_of_seen
from carecast.settings import Region


def errors(data: Path, site: str, marks: int, folder: Path) -> Iterator[pl.DataFrame]:
    """A model is trained four weeks before the log ends. Each wait is held against those who came in its step."""
    hospitals = Hospitals([Hospital(id=site.upper(), name=site, lat=42.36, lon=-71.07)])
    workspace = new_workspace(folder, hospitals, [Region(timezone="UTC")])
    workspace.ingest("visits", data / "mgh" / f"{site}.csv", warn=False)
    arrived = workspace.export("visits")["arrived_at"].sort()
    start = arrived[-1] - timedelta(weeks=4)
    refresh_waits(workspace, start)
    steps = pl.Series(sorted({last_mark(time) for time in arrived.filter(arrived > start + STEP)}))
    with workspace.store.read() as session:
        came = waits_of_seen(session, start, arrived[-1] + timedelta(days=1))
        for mark in steps.sample(marks, seed=0):
            both = [calibrated_waits(view, mark) for view in (session, VisitsAtMark(session, mark))]
            if all(waits.height for waits in both):
                exact, public = (waits.filter(pl.col("service").is_null())["wait_min"][0] for waits in both)
                actual = came.filter(pl.col("came").is_between(mark, mark + STEP, "right"))["actual_min"]
                yield pl.DataFrame(
                    {
                        "actual": actual,
                        "exact": actual - exact,
                        "public": actual - public,
                        "gap": public - exact,
                    }
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--marks", type=int, default=200)
    options, rows = parser.parse_args(), []
    for site in ("f1", "f2"):
        with tempfile.TemporaryDirectory() as scratch:
            found = pl.concat(errors(options.data, site, options.marks, Path(scratch, site)))
        rows.append((site.upper(), found.height, *found.select(pl.all().abs().mean().round(2)).row(0)))
    print_table(
        (
            "Site",
            "Visits",
            "Mean wait, min",
            "Error from exact times",
            "From quarter hours",
            "Between the two",
        ),
        rows,
    )


if __name__ == "__main__":
    main()

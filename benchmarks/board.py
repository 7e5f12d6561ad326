"""The live board: its figures against a plain count, its speed, and the errors of its starts and of the public's wait.

python -m benchmarks.board DATA [agreement] [speed] [starts] [public]
"""

import argparse
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from benchmarks.board_logs import counted, department, figures_of, rows_of
from benchmarks.timing import print_table
from benchmarks.workspaces import new_workspace, refresh_waits
from carecast.hospitals import Hospital, Hospitals
from carecast.products.waits.expected import Waits, expected_waits
from carecast.settings import Region

ZONE = ZoneInfo("America/Toronto")
DAY = timedelta(days=1)
OF_STAYS = ("present", "over_4h", "soon_4h", "over_12h", "soon_12h")
OF_WAITS = ("waiting", "longest_wait_min")
OF_BEDS = ("boarding", "longest_boarding_min")


def workspace_with(scratch, visits, timezone=ZONE.key, *settings):
    hospitals = Hospitals(
        Hospital(id=id_, name=id_, lat=1, lon=1) for id_ in sorted(set(visits["hospital_id"]))
    )
    workspace = new_workspace(
        Path(tempfile.mkdtemp(dir=scratch)), hospitals, [Region(timezone=timezone), *settings]
    )
    workspace.ingest("visits", visits, warn=False)
    return workspace


def simulated(first, days, **options):
    first = datetime.fromisoformat(first).replace(tzinfo=ZONE)
    return department(first, first + days * DAY, **options)


def real(path, timezone):
    visits = pl.read_csv(path, try_parse_dates=True).with_columns(
        pl.col(pl.Datetime).dt.replace_time_zone(timezone)
    )
    return (
        visits.filter(pl.col("started_at") >= pl.col("arrived_at"))
        if "started_at" in visits.columns
        else visits
    )


def agreement(data, scratch):
    """At 150 random moments of each log, at any hour, from a workspace."""
    everything = (*OF_STAYS, *OF_WAITS, *OF_BEDS)
    logs = {
        "Rambam": (real(data / "rambam/visits.csv.gz", "Asia/Jerusalem"), "Asia/Jerusalem", OF_STAYS),
        "MGH F1": (real(data / "mgh/f1.csv", "UTC"), "UTC", OF_WAITS),
        "MGH F2": (real(data / "mgh/f2.csv", "UTC"), "UTC", OF_WAITS),
        "Simulated, spring change": (simulated("2025-03-01", 10), ZONE.key, everything),
        "Simulated, autumn change": (simulated("2025-10-25", 10, seed=1), ZONE.key, everything),
    }

    def row(name, visits, timezone, names):
        workspace, arrived = workspace_with(scratch, visits, timezone), visits["arrived_at"].dt.epoch("s")
        states, equal = [], 0
        for now_s in (
            np.random.default_rng(0).integers(arrived.min() + 6 * 86_400, arrived.max(), 150).tolist()
        ):
            now = datetime.fromtimestamp(now_s, UTC)
            tables = workspace.board(visits["hospital_id"][0], now)
            states.append(tables.hospitals["state"].item())
            if states[-1] in ("live", "silent"):
                # A board that is silent stands at an earlier event, and is held to the count of that moment.
                at = now if states[-1] == "live" else tables.hospitals["as_of"].item()
                figures = counted(
                    rows_of(visits.filter(arrived.is_between(now_s - 120 * 86_400, now_s))), at
                )[0]
                expected = {each: figures[each] for each in ("as_of", *names)}
                equal += (found := figures_of(tables, expected)) == expected
                if found != expected:
                    print(
                        name,
                        now,
                        {
                            each: (found[each], expected[each])
                            for each in found
                            if found[each] != expected[each]
                        },
                    )
        return (
            name,
            states.count("live"),
            states.count("silent"),
            sum(s in ("incomplete", "none") for s in states),
            equal,
        )

    print_table(
        ["Log", "Live", "Silent", "Withheld", "Every figure equal"],
        (row(name, *log) for name, log in logs.items()),
    )


def speed(_data, scratch):
    """Each answer is worked out afresh, with the wait model, in a workspace of a million visits."""
    from fastapi.testclient import TestClient

    from carecast.web.app import create_app

    sizes = {"large": 14, "medium": 7, "small": 3, "other-1": 14, "other-2": 14, "other-3": 10}
    visits = pl.concat(
        simulated("2024-04-01", 360, doctors=doctors, seed=seed).with_columns(hospital_id=pl.lit(id_))
        for seed, (id_, doctors) in enumerate(sizes.items())
    )
    now = datetime(2025, 3, 25, 11, 40, tzinfo=ZONE)
    workspace = workspace_with(scratch, visits, ZONE.key, Waits(history_weeks=4))
    refresh_waits(workspace, now)
    key = workspace.keys.add("benchmark", "view")
    client = TestClient(create_app(workspace, now), headers={"Authorization": f"Bearer {key}"})

    def timed(call):
        took = []
        for _ in range(16):
            started = np.array([time.perf_counter(), time.process_time()])
            call()
            took.append(1000 * ([time.perf_counter(), time.process_time()] - started))
        return "{:.0f} ({:.0f} of CPU)".format(*np.median(took[1:], axis=0))

    def row(id_):
        (board,) = workspace.boards([id_], now)
        paths = (f"/api/v1/board?hospital_id={id_}", f"/ops/board/{id_}")
        web = [timed(lambda path=path: client.get(path).raise_for_status()) for path in paths]
        return (
            id_,
            visits.filter(hospital_id=id_).height // 360,
            board.waiting,
            timed(lambda: workspace.board(id_, now)),
            *web,
        )

    print(f"{visits.height:,} visits. All six on /ops/board: {timed(lambda: client.get('/ops/board'))} ms.\n")
    print_table(
        ["Hospital", "Visits a day", "Waiting", "Python, ms", "API, ms", "Page, ms"],
        map(row, list(sizes)[:3]),
    )


def _trained_then_later(scratch, visits, timezone, moments, *settings):
    """A workspace whose model learned the first three quarters, and random arrivals of the last."""
    workspace, arrived = workspace_with(scratch, visits, timezone, *settings), visits["arrived_at"].sort()
    refresh_waits(workspace, arrived[len(arrived) * 3 // 4])
    return workspace, arrived[len(arrived) * 3 // 4 + 50 : -50].sample(moments, seed=0)


def starts(data, scratch):
    logs = {
        "MGH F2": (real(data / "mgh/f2.csv", "UTC").sort("arrived_at").tail(6000), "UTC"),
        "Simulated": (simulated("2025-04-01", 56), ZONE.key),
    }

    def row(name, visits, timezone):
        workspace, moments = _trained_then_later(scratch, visits, timezone, 100)
        truth = visits.select("arrived_at", "started_at").unique("arrived_at", keep="none").drop_nulls()
        errors = []
        for predict in (True, False):
            boards = [workspace.boards(now=now, predict=predict)[0] for now in moments]
            waiting = [
                (p.arrived_at, p.expected_start) for b in boards for p in b.patients if p.expected_start
            ]
            pairs = pl.DataFrame(waiting, ["arrived_at", "expected"], orient="row").join(
                truth, on="arrived_at"
            )
            errors.append((pairs["started_at"] - pairs["expected"]).dt.total_seconds() / 60)
        return (
            name,
            len(errors[0]),
            errors[0].abs().mean(),
            errors[1].abs().mean(),
            f"{(errors[0] > 0).mean():.0%}",
        )

    header = ["Log", "Starts", "Error with the model, min", "Without, min", "Started later than expected"]
    print_table(header, (row(name, *log) for name, log in logs.items()))


def public(_data, scratch):
    """What the least urgent were told on arriving, and what they then waited. The logs are simulated."""
    from benchmarks.wait_logs import ciw_log

    visits = ciw_log(84, 0, load=0.9).with_columns(pl.col(pl.Datetime).dt.replace_time_zone("UTC"))
    minor = visits.filter(priority="minor").drop_nulls("started_at").unique("arrived_at").sort("arrived_at")
    cases = minor.tail(minor.height // 5).sample(200, seed=0)
    actual = (cases["started_at"] - cases["arrived_at"]).dt.total_seconds() / 60

    def row(name, settings):
        workspace, _ = _trained_then_later(scratch, visits, "UTC", 1, settings)
        with workspace.store.read() as session:
            told = pl.concat(
                expected_waits(session, came - timedelta(seconds=1)).head(1) for came in cases["arrived_at"]
            )
        inside = (actual >= told["wait_min_q10"]) & (actual <= told["wait_min_q90"])
        errors = actual - told["wait_min"]
        return (
            name,
            told["wait_min"].mean(),
            actual.mean(),
            errors.abs().mean(),
            f"{(errors > 0).mean():.0%}",
            f"{inside.mean():.0%}",
        )

    header = [
        "Wait for",
        "Mean told, min",
        "Mean waited, min",
        "Error, min",
        "Waited longer",
        "In the 80% range",
    ]
    print_table(
        header, [row("The least urgent", Waits()), row("All priorities", Waits(priorities={"A": ()}))]
    )


PARTS = {part.__name__: part for part in (agreement, speed, starts, public)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    arguments = parser.parse_args()
    for name in arguments.parts:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[name](arguments.data, scratch)

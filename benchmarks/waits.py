"""Wait predictions: python -m benchmarks.waits DATA [accuracy|ahead|speed|million|workspace|storing]..."""

import resource
import sys
import tempfile
import time
import warnings
from datetime import timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from benchmarks.timing import print_table, race
from benchmarks.wait_logs import FIRST_DAY, booked_log, ciw_log, walk_in_log
from benchmarks.workspaces import new_workspace, put_visits, refresh_waits
from carecast import CarecastWarning, WaitModel
from carecast.hospitals import Hospital, Hospitals
from carecast.products.waits.expected import expected_waits
from carecast.settings import Region
from carecast.times import to_ms
from carecast.visits.log import known_at
from carecast.waits.predictor import MODELS

DAY_AHEAD = "booking, a day ahead"


def accuracy(data: Path) -> None:
    rows = []
    for site in ("f1", "f2"):
        for model in MODELS:
            scores = WaitModel(model).evaluate(data / "mgh" / f"{site}.csv").scores
            first, waiting, ahead = (
                scores.filter(moment=m).row(0, named=True) for m in ("at arrival", "while waiting", DAY_AHEAD)
            )
            errors = (f"{row['mae_min']:.2f}" for row in (first, waiting, ahead))
            rows.append(
                [site.upper(), model, *errors, f"{first['coverage']:.1%}", f"{first['width_min']:.1f}"]
            )
    print_table(
        ["Log", "Model", "At arrival", "While waiting", "A day ahead", "In range", "Range width"], rows
    )


def ahead(_data: Path) -> None:
    calls = ciw_log(16, 103, servers=6, load=0.7, care_min=3)
    clinic = booked_log(200, 104)
    logs = {
        "Ciw, 90 days": ciw_log(90, 101),
        "Ciw, 28 days": ciw_log(28, 102),
        "Ciw, 60 days": ciw_log(60, 106),
        "Ciw, waits of seconds": calls.with_columns(pl.col(pl.Datetime).dt.truncate("1s")),
        "Clinic with order times": clinic,
        "Clinic without": clinic.drop("ordered_at"),
    }
    rows = []
    for name, log in logs.items():
        for (moment,), scores in WaitModel().evaluate(log).scores.group_by("moment", maintain_order=True):
            error = dict(scores.select("model", "mae_min").iter_rows())
            errors = [
                scores["mae_min"][0],
                *(error.get(m) for m in ("rolling-mean", "median", "hour-of-week median")),
            ]
            cells = ("" if value is None else f"{value:.2f}" for value in errors)
            rows.append([name, moment, *cells, f"{scores['coverage'][0]:.1%}"])
    print_table(["Log", "Moment", "auto", "Rolling mean", "Median", "Hour-of-week median", "In range"], rows)


def speed(_data: Path) -> None:
    """The peer is the usual way to do it: the queue counted with pandas, and LightGBM's own predict."""
    import lightgbm

    visits = ciw_log(30, 105)
    model = WaitModel().fit(visits[:5000])
    now = visits["arrived_at"][-100]
    live, frame = model.live(visits, now), visits.to_pandas()
    forest = model.fitted_.predictors["arrival"].estimator
    noise = np.random.default_rng(0).normal(size=(5000, forest.n_features_in_ + 1))
    settings = {"num_leaves": 24, "verbose": -1, "num_threads": 1}
    peer = lightgbm.train(settings, lightgbm.Dataset(noise[:, 1:], noise[:, 0]), forest.n_trees)

    def by_pandas() -> object:
        gone = frame["started_at"].fillna(frame["left_at"])
        waiting = frame[(frame["arrived_at"] < now) & (gone >= now)]
        last = frame[frame["started_at"] < now].nlargest(10, "started_at")
        row = noise[:1, 1:].copy()
        row[0, :2] = len(waiting), (last["started_at"] - last["arrived_at"]).mean().total_seconds()
        return peer.predict(row, num_threads=1)

    best = race(
        {"carecast, with range": lambda: live.arriving(priority="minor"), "pandas and LightGBM": by_pandas},
        200,
    )
    best |= race(
        {"Reading the log into `live` first": lambda: model.live(visits, now).arriving(priority="minor")}
    )
    print_table(["One live prediction", "ms"], [(name, 1000 * seconds) for name, seconds in best.items()])


def million(_data: Path) -> None:
    """This part runs first, since peak memory is that of the whole process."""
    rng = np.random.default_rng(0)
    visits = pl.concat(
        walk_in_log(290, seed, hospital=f"H{seed // 2}").with_columns(
            service=pl.lit(f"S{seed % 2}"), visit_id=pl.col("visit_id") + f"-{seed}"
        )
        for seed in range(20)
    )
    visits = visits.with_columns(priority=pl.Series(rng.integers(1, 4, visits.height)).cast(pl.String))
    started = time.perf_counter()
    WaitModel().fit(visits)
    seconds, peak_gb = (
        time.perf_counter() - started,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    )
    print_table(["Visits", "Training (s)", "Peak memory (GB)"], [[f"{visits.height:,}", seconds, peak_gb]])


def workspace(_data: Path) -> None:
    rows = []
    for days in (7, 28, 364):
        visits = pl.concat(
            walk_in_log(days + 1, seed, hospital=f"H{seed}", timezone="UTC") for seed in range(8)
        )
        hospitals = Hospitals(Hospital(id=f"H{seed}", name="", lat=0, lon=0) for seed in range(8))
        start = FIRST_DAY.replace(tzinfo=ZoneInfo("UTC")) + timedelta(days=days)
        seconds = []
        with tempfile.TemporaryDirectory() as folder:
            space = new_workspace(folder, hospitals, [Region(timezone="UTC")])
            for hour in range(8):
                now = start + timedelta(hours=hour)
                export = known_at(visits, to_ms(now))
                if hour:
                    export = export.filter(pl.col("arrived_at") > now - timedelta(days=1))
                marks = [time.process_time()]
                with space.store.write() as session:
                    put_visits(session, export)
                marks.append(time.process_time())
                refresh_waits(space, now)
                marks.append(time.process_time())
                with space.store.read() as session:
                    expected_waits(session, now)
                marks.append(time.process_time())
                seconds.append(np.diff(marks))
        rows.append([days, *(1000 * np.min(seconds[1:], axis=0)).tolist()])
    print_table(["Days held", "Hourly ingest (ms)", "Hourly update (ms)", "Waits for the ranking (ms)"], rows)


def storing(data: Path) -> None:
    """The last visits of F1 go into a workspace that holds the earlier ones, alone and then in batches."""
    visits = pl.read_csv(data / "mgh" / "f1.csv", try_parse_dates=True).sort("arrived_at")
    earlier, later, rows = visits[:-1010], visits[-1010:], []
    for held in (3000, earlier.height):
        with tempfile.TemporaryDirectory() as folder:
            hospitals = Hospitals([Hospital(id="F1", name="", lat=0, lon=0)])
            space = new_workspace(folder, hospitals, [Region(timezone="America/New_York")])
            space.ingest("visits", earlier[-held:], warn=False)
            seconds = []
            for export in (*later[:10].iter_slices(1), *later[10:].iter_slices(100)):
                started = time.process_time()
                space.ingest("visits", export, warn=False)
                seconds.append((time.process_time() - started) / export.height)
        rows.append([f"{held:,}", 1000 * np.median(seconds[:10]), 1000 * np.median(seconds[10:])])
    print_table(["Visits held", "One visit alone (ms of CPU)", "Each of 100 together"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", CarecastWarning)
    parts = {part.__name__: part for part in (million, accuracy, ahead, speed, workspace, storing)}
    for chosen in sys.argv[2:] or parts:
        parts[chosen](Path(sys.argv[1]))

"""carecast compile

Numba compiles a kernel for the types that it is called with, so each job is rehearsed on a small simulated input.
"""

import logging
import warnings
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import typer

from carecast.cli.console import say, spinner

app = typer.Typer()

_NOW = datetime(2025, 3, 17, 11, tzinfo=UTC)


@app.command("compile")
def compile_kernels() -> None:
    """Compile every fast path for this machine now, so that no later command waits for that.

    Run it once after an install or upgrade, as the user who will run carecast.
    """
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    from carecast.compiling import can_keep
    from carecast.errors import CarecastError
    from carecast.parallel import cores

    if not can_keep():
        raise CarecastError("There is nowhere to keep compiled code. Set NUMBA_CACHE_DIR to a folder.")
    say("Compiling the fast paths for this machine. It takes up to a minute, once.")
    # A process compiles one kernel at a time.
    with (
        spinner("Compiling"),
        ProcessPoolExecutor(min(cores(), len(REHEARSALS)), get_context("spawn")) as pool,
    ):
        list(pool.map(rehearse, REHEARSALS))
    say("The fast paths are compiled.")


def rehearse(job: Callable[[Path], None]) -> None:
    from tempfile import TemporaryDirectory

    logging.getLogger("carecast.compiling").disabled = True
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        job(Path(folder))


def _pings_travel_and_staffing(folder: Path) -> None:
    from carecast import Workspace, count_outpatients, plan_staff
    from carecast.simulate.city import Scenario
    from carecast.simulate.files import write_city
    from carecast.simulate.town import CENTRE
    from carecast.travel import MODES

    made = write_city(folder / "city", _NOW, Scenario(days=9, phone_share=0.1, consultation_min=120))
    workspace = Workspace.create(
        folder / "workspace", made.hospitals, "UTC", roads=made.roads, transit=made.transit, now=_NOW
    )
    pings = folder / "city" / "pings.parquet"
    workspace.ingest("pings", pings, now=_NOW)
    count_outpatients(pings, made.hospitals, "UTC")
    count_outpatients(pings, made.hospitals, "UTC", method="paper")
    for mode in MODES:
        workspace.travel_times(*CENTRE, mode, _NOW)
        workspace.route(*CENTRE, 0, mode, _NOW)
    plan_staff(made.city.visits.select("arrived_at"), 10, days=1)


def _models(_folder: Path) -> None:
    import lightgbm
    import numpy as np
    import polars as pl

    import carecast

    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    y = X.sum(axis=1)
    carecast.BoostedSVR().fit(X, y).predict(X)
    boosters = [{"objective": name, "verbose": -1, "num_threads": 1} for name in ("regression", "binary")]
    forests: tuple[Any, ...] = (
        carecast.CompactForestRegressor(5, "distill", parent=5).fit(X, y),
        carecast.CompactForestClassifier(5, "distill", parent=5).fit(X, y > 0),
        *(carecast.compile_forest(lightgbm.train(each, lightgbm.Dataset(X, y > 0), 5)) for each in boosters),
    )
    for forest in forests:
        for rows in (X, X.astype(np.float32), np.asfortranarray(X), np.asfortranarray(X, np.float32)):
            forest.predict(rows)
            forest.predict(rows[:2])
            forest.predict_one(rows[0].copy())

    def times(minutes: "np.ndarray") -> list[datetime]:
        return [_NOW + timedelta(minutes=each) for each in minutes.tolist()]

    arrived = np.sort(rng.uniform(-15 * 1440, 0, 1500))
    started = arrived + rng.exponential(20, len(arrived))
    booked = pl.when(pl.int_range(pl.len()) % 2 == 0).then("arrived_at")
    visits = pl.DataFrame(
        {"arrived_at": times(arrived), "started_at": times(started), "ended_at": times(started + 10)}
    ).with_columns(scheduled_at=booked, ordered_at=booked - timedelta(days=2))
    carecast.WaitModel().fit(visits).predict(visits)


REHEARSALS = (_pings_travel_and_staffing, _models)
"""No two share a kernel, since they run side by side and would both write its cache."""

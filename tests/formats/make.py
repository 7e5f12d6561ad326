"""Write the samples of a format version: python -m tests.formats.make tests/formats/vN

A released version's samples are never written again. All of their data is made up.
"""

import json
import shutil
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import RandomForestRegressor

import carecast
from benchmarks.forked import run
from carecast.forecasting.dual_lstm import DualLSTM
from carecast.simulate.streets import write_streets
from carecast.workspace import Workspace
from carecast.workspace.travel import open_travel
from tests.logs import HOSPITALS, START, at
from tests.store.workspaces import add_pings, day_of_pings, visit_log

DAYS = 6
NOW = at(24 * DAYS)
EXPORTS = ("counts", "series", "forecasts", "waits")


def pings(day):
    """Three patients, and a nurse who comes every day."""
    return day_of_pings(day, ["nurse", *(f"patient-{day}-{number}" for number in range(3))])


def visits(days):
    log = visit_log([f"visit-{number}" for number in range(96 * days)])
    longer = pl.duration(minutes=pl.col("arrived_at").dt.hour() + pl.int_range(pl.len()) * 7 % 11)
    return log.with_columns(pl.col("started_at", "ended_at") + longer).filter(
        pl.col("ended_at") < at(24 * days)
    )


def admissions():
    return visits(2 * DAYS).with_columns(
        outcome=pl.when(pl.int_range(pl.len()) % 3 == 0).then(pl.lit("admitted"))
    )


def series(days):
    hours = range(24 * (DAYS - 16), 24 * days)
    return pl.DataFrame(
        {"hospital_id": "east", "time": map(at, hours), "people": [hour % 24 + hour % 5 for hour in hours]}
    )


def table():
    rows = pl.DataFrame({"a": np.arange(120) % 11 / 10, "b": np.arange(120) % 7 / 6})
    return rows.with_columns(y=3 * pl.col("a") + pl.col("b") ** 2)


def answers(kind, model):
    """What a model of this kind says about the samples."""
    if kind == "wait-model":
        return model.predict(visits(DAYS))["wait_min"].to_list()[-50:]
    if kind == "bed-model":
        return model.predict(admissions())["mean"].to_list()
    if kind == "dual-lstm":
        return carecast.forecast(series(DAYS).rename({"people": "value"}), 24, model)["mean"].to_list()
    return model.predict(table() if kind == "table-forest" else table().drop("y").to_numpy()).tolist()


def travel_min(workspace):
    with workspace.store.read() as session:
        travel = open_travel(session)
    assert travel.roads and travel.transit
    return [
        float(travel.times(39.905, 116.39, mode, at(24 * DAYS + 10)).travel_min[1])
        for mode in ("car", "walk", "transit")
    ]


def write_workspace(folder, scratch):
    roads, transit = write_streets(
        scratch, HOSPITALS, START.date(), at(24 * 90).date(), np.random.default_rng(0), "Europe/Paris"
    )
    region = {"holidays": "FR", "emergency_number": "112", "simulated": True}
    workspace = Workspace.create(scratch / "workspace", HOSPITALS, "Europe/Paris", **region)
    workspace.ingest(
        "series", series(DAYS), now=NOW, metric="present", warn=False, columns={"value": "people"}
    )
    workspace.backup(folder / "backup.zip")
    workspace.add_roads(roads)
    workspace.add_transit(transit, NOW)
    add_pings(workspace, pl.concat(map(pings, range(DAYS))))
    workspace.ingest("visits", visits(DAYS), warn=False)
    for now in (NOW - timedelta(days=1), NOW):
        assert not workspace.update(now).failures
    for name in EXPORTS:
        workspace.export(name).write_parquet(folder / f"{name}.parquet")
    expected = {"access key": workspace.keys.add("sample", "view"), "travel": travel_min(workspace)}
    shutil.make_archive(folder / "workspace", "zip", workspace.folder)
    return expected


def models(scratch):
    X, y = table().drop("y").to_numpy(), table()["y"].to_numpy()
    small = {"n_trees": 3, "method": "greedy", "random_state": 0}
    table().write_csv(scratch / "table.csv")
    options = "--target y --parent-trees 8 --trees 3 --method greedy"
    assert not run(
        ["forest", "train", str(scratch / "table.csv"), "-o", str(scratch / "model"), *options.split()]
    )
    svr, lstm = carecast.BoostedSVR(random_state=0).fit(X, y), DualLSTM()
    answers("dual-lstm", lstm)
    return {
        "bed-model": carecast.BedModel().fit(admissions()),
        "boosted-svr": svr,
        "kernel-ensemble": svr.ensemble_,
        "compact-forest-classifier": carecast.CompactForestClassifier(**small).fit(X, (y > 2).astype(int)),
        "compact-forest-regressor": carecast.CompactForestRegressor(**small).fit(X, y),
        "compiled-forest": carecast.compile_forest(RandomForestRegressor(3, random_state=0).fit(X, y)),
        "dual-lstm": lstm,
        "table-forest": carecast.load_model(scratch / "model"),
        "wait-model": carecast.WaitModel().fit(visits(3)),
    }


def main(folder):
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        expected = write_workspace(folder, Path(scratch))
        for kind, model in models(Path(scratch)).items():
            model.save(folder / f"{kind}.model")
            expected[kind] = answers(kind, model)
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

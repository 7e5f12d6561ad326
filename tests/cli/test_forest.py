import json
import sys
from datetime import datetime, timedelta

import numpy as np
import onnxruntime
import polars as pl
import pytest
from sklearn.ensemble import RandomForestRegressor

from carecast import CarecastWarning, CompactForestRegressor, compile_forest, load_model
from carecast.forest import training as forest_training

QUICK = ("--parent-trees", 8, "--trees", 5)


@pytest.fixture
def stays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(forest_training, "SIZES", (2, 5))
    rng = np.random.default_rng(0)
    ward, age, hour = (
        rng.choice(["icu", "day", "None"], 180),
        rng.integers(20, 90, 180),
        rng.integers(0, 24, 180),
    )
    frame = pl.DataFrame(
        {
            "name": [f"Person {row}" for row in range(180)],
            "patient": np.arange(180) // 3,
            "ward": ward,
            "age": [None if row % 9 == 0 else int(value) for row, value in enumerate(age)],
            "admitted": [datetime(2024, 1, 1, int(h)) + timedelta(days=row) for row, h in enumerate(hour)],
            "days": 10.0 * (ward == "icu") + 4 * (hour >= 12) + age / 50,
        }
    )
    frame.write_csv("stays.csv")
    return frame


def train(cli, *more, table="stays.csv", target="days", fails=False):
    return cli("forest", "train", table, "--target", target, "-o", "model", *QUICK, *more, fails=fails)


def test_train_and_predict_with_text_times_and_gaps(cli, stays, tmp_path):
    stays.with_columns(days=pl.when(pl.col("patient") > 0).then("days")).write_csv("stays.csv")
    printed = train(cli, "--group", "patient", "--plot", "sizes.svg").stdout
    for words in (
        "MAE",
        "MSE",
        "RMSE",
        "R²",
        "µs a row",
        "kB",
        "parent",
        "plain",
        "whole groups",
        "Left out 3 rows",
    ):
        assert words in printed
    assert "Parent (8 trees)" in (tmp_path / "sizes.svg").read_text()
    assert b"Person" not in (tmp_path / "model").read_bytes()

    later = stays.select(AGE="age", admitted="admitted", ward=pl.col("ward").str.to_uppercase())
    later.write_csv("later.csv")
    cli("forest", "predict", "model", "later.csv", "-o", "out.parquet")
    predicted = pl.read_parquet("out.parquet")["prediction"]
    assert (predicted - stays["days"]).abs().mean() < 0.6
    np.testing.assert_allclose(load_model("model").predict(stays.to_pandas()), predicted)
    with pytest.warns(CarecastWarning, match="rare or new"):
        load_model("model").predict(stays.with_columns(ward=pl.lit("burns"), age=None))

    cli("forest", "export", "model", "-o", "model.onnx")
    metadata = onnxruntime.InferenceSession("model.onnx").get_modelmeta().custom_metadata_map
    assert {"ward=icu", "age", "admitted=hour"} <= set(json.loads(metadata["features"]))


def test_held_out_rows_are_never_trained_on(cli, stays):
    stays.with_columns(days=pl.col("days") + 100 * (pl.col("patient") >= 40)).write_csv("stays.csv")
    train(cli, "--order-by", "patient", "--method", "club")
    assert all(95 < row["MAE"] < 105 for row in load_model("model").training["scores"])


def test_a_text_target_is_classified(cli, stays):
    assert "Brier" in train(cli, "--feature", "days,age", "--method", "greedy", target="ward").stdout
    cli("forest", "predict", "model", "stays.csv", "-o", "out.csv")
    out = pl.read_csv("out.csv")
    assert ((out["prediction"] == "icu") == (stays["ward"] == "icu")).all()
    assert ((out["probability_icu"] > 0.5) == (stays["ward"] == "icu")).all()


def test_a_forest_saved_from_python(cli, stays):
    frame = stays.select("patient", "age").to_pandas()
    fitted = RandomForestRegressor(3).fit(frame, stays["days"])
    compile_forest(fitted).save("model")
    cli("forest", "predict", "model", "stays.csv", "-o", "out.csv")
    np.testing.assert_allclose(pl.read_csv("out.csv")["prediction"], fitted.predict(frame))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--target", "dayz"), 'Did you mean "days"'),
        (("--target", "name"), "too many to classify"),
        (("--target", "admitted"), "not times"),
        (("--feature", "name"), "No column"),
        (("--group", "age"), "20 rows have no value"),
        (("--where", "patient=1"), "3 rows have a target"),
        (("--plot", "sizes.bmp"), "End the name in one of: .png"),
        (("-o", "stays.csv"), "replace the input"),
    ],
)
def test_training_errors(cli, stays, arguments, message):
    assert message in train(cli, *arguments, fails=True).stderr


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_an_infinite_target_is_an_error(cli, stays, form):
    getattr(stays.with_columns(pl.col("days") / pl.col("patient")), f"write_{form}")(f"stays.{form}")
    assert 'column "days": Record 1 is not a finite' in train(cli, table=f"stays.{form}", fails=True).stderr


def test_says_when_nothing_was_learned(cli, stays):
    stays.with_columns(noise=np.random.default_rng(1).normal(size=len(stays))).write_csv("stays.csv")
    assert "no better" in train(cli, "--method", "greedy", target="noise").stdout
    assert "no better" not in train(cli, "--method", "greedy").stdout


def test_prediction_errors(cli, stays, tmp_path):
    train(cli, "--holdout", 0, "--method", "greedy")
    for table, message in (
        (stays.drop("age"), 'needs "age"'),
        (stays.with_columns(age="ward"), 'column "age": Record'),
        (stays.with_columns(admitted="age"), "dates or times"),
        (stays.with_columns(pl.col("admitted").dt.replace_time_zone("UTC")), "no zone"),
    ):
        table.write_parquet("later.parquet")
        assert message in cli("forest", "predict", "model", "later.parquet", fails=True).stderr
    (tmp_path / "model").write_bytes((tmp_path / "model").read_bytes()[:-9])
    assert "cut short" in cli("forest", "predict", "model", "stays.csv", fails=True).stderr


def test_a_terminal_is_shown_each_stage_of_training(cli, stays, monkeypatch):
    assert "Growing" not in train(cli).stderr
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(type(sys.stderr), "isatty", lambda _: True)
    shown = train(cli)
    for stage in (
        "Growing a parent of 8 trees",
        "Making a small",
        "Comparing sizes",
        "On all rows",
    ):
        assert stage in shown.stderr
        assert stage not in shown.stdout


def test_repeats_give_the_mean_of_single_runs(cli, stays):
    def scores(*more):
        printed = train(cli, "--method", "club", *more).stdout
        return pl.DataFrame(load_model("model").training["scores"])["RMSE"].to_numpy(), printed

    (first, _), (second, _) = scores("--seed", 3), scores("--seed", 4)
    both, printed = scores("--seed", 3, "--repeats", 2)
    np.testing.assert_allclose(both, (first + second) / 2)
    assert "average over 2 splits" in printed
    assert f"the parent's from {min(first[0], second[0]):.4g} to" in " ".join(printed.split())
    assert "only one split" in train(cli, "--repeats", 2, "--order-by", "admitted", fails=True).stderr


@pytest.mark.parametrize("groups", [None, np.arange(60) // 3])
def test_showing_progress_changes_no_tree(groups):
    X, told = np.random.default_rng(0).normal(size=(60, 3)), []
    silent, shown = (CompactForestRegressor(parent=50).compactor(X, X[:, 0], groups) for _ in range(2))
    shown.on_grown = told.append
    np.testing.assert_array_equal(silent.parent.answers, shown.parent.answers)
    np.testing.assert_array_equal(silent.parent.unseen, shown.parent.unseen)
    assert told == [0, 48]

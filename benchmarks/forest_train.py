"""`carecast forest train` with its defaults, against scikit-learn's fit of the 500-tree parent alone.

python -m benchmarks.forest_train [--rows 10000] [--task regression]

The table is the sweep's simulated one. Errors are on as many further rows, which neither has seen.
"""

import argparse
import contextlib
import os
import tempfile
import time

import polars as pl
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from benchmarks.ranking import command
from benchmarks.sweep.inputs import table
from benchmarks.timing import print_table

TASKS = ("regression", "classification")


def measure(task, rows):
    table(2 * rows)
    frame, classify = pl.read_csv("table.csv"), task == "classification"
    frame = frame.with_columns((pl.col("y") > 0).cast(int)) if classify else frame
    frame[:rows].write_csv("train.csv")
    frame[rows:].write_csv("test.csv")
    X, y = frame.drop("y").to_dummies("ward").to_numpy(), frame["y"].to_numpy()

    started_s = time.process_time()
    parent = (RandomForestClassifier if classify else RandomForestRegressor)(500, random_state=0)
    parent.fit(X[:rows], y[:rows])
    parent_s, started_s = time.process_time() - started_s, sum(os.times()[2:4])
    command("forest", "train", "train.csv", "--target", "y", "-o", "y.model", *["--classify"] * classify)
    ours_s = sum(os.times()[2:4]) - started_s

    command("forest", "predict", "y.model", "test.csv", "-o", "predicted.csv")
    ours = pl.read_csv("predicted.csv")["probability_1" if classify else "prediction"].to_numpy()
    theirs = parent.predict_proba(X[rows:])[:, 1] if classify else parent.predict(X[rows:])
    return (
        task,
        parent_s,
        ours_s,
        ours_s / parent_s,
        *(((each - y[rows:]) ** 2).mean() ** 0.5 for each in (theirs, ours)),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--task", choices=TASKS, help="By default both.")
    given = parser.parse_args()
    header = ("Task", "Parent, CPU s", "forest train, CPU s", "Ratio", "Parent's RMSE", "Saved model's RMSE")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        print_table(header, (measure(task, given.rows) for task in TASKS if given.task in (None, task)))


if __name__ == "__main__":
    main()

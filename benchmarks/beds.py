"""Bed demand beside the six-week mean and UCL's patientflow: error, ranges and speed.

python -m benchmarks.beds DATA [--only NAME]...

Each model learns from the log as it stood when the test period began, and is asked at 06:00, 12:00, 16:00 and 22:00.
Outcomes and the six-week mean are counted here, with none of carecast's code. patientflow runs if it is installed.
"""

import argparse
import time
import warnings
from datetime import datetime, timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import carecast
from benchmarks.bed_logs import department_log
from benchmarks.timing import print_table
from benchmarks.wait_logs import FIRST_DAY
from carecast.api.visit_logs import read_log
from carecast.beds.distribution import AdmissionDistribution
from carecast.tabular.options import ReadOptions
from carecast.times import to_ms

ASKED_AT = (6, 12, 16, 22)
HOURS = (4, 8)
HEADLINE = "Rambam, March"


class Trial(NamedTuple):
    visits: pd.DataFrame
    features: list[str]
    start: datetime
    days: int
    asked_at: tuple[int, ...] = ASKED_AT

    @property
    def moments(self):
        return [
            self.start + timedelta(days=day, hours=hour) for day in range(self.days) for hour in self.asked_at
        ]

    @property
    def history(self):
        """As it stood at the start."""
        known = self.visits[self.visits["arrived_at"] < self.start].copy()
        known.loc[settled(known) >= self.start, "outcome"] = None
        for name in known.select_dtypes("datetime"):
            known[name] = known[name].where(known[name] < self.start)
        return known


def trials(data):
    rambam = pd.read_csv(data / "rambam" / "visits.csv.gz", parse_dates=["arrived_at", "ended_at"])
    march, features = datetime(2005, 3, 1), ["age", "sex"]
    simulated = {"features": ["age", "complaint"], "start": FIRST_DAY + timedelta(weeks=12), "days": 84}
    return {
        # The log has only the visits that ended by the 31st, so that day is incomplete.
        HEADLINE: Trial(rambam, features, march, 30),
        "Rambam, February": Trial(rambam, features, datetime(2005, 2, 1), 28),
        "Rambam, January": Trial(rambam, features, datetime(2005, 1, 1), 31),
        "March, every hour": Trial(rambam, features, march, 30, tuple(range(24))),
        "February, every hour": Trial(rambam, features, datetime(2005, 2, 1), 28, tuple(range(24))),
        "January, every hour": Trial(rambam, features, datetime(2005, 1, 1), 31, tuple(range(24))),
        "Simulated, 180 visits a day": Trial(department_log(170, 1).to_pandas(), **simulated),
        "Simulated, 40 visits a day": Trial(department_log(170, 2, a_day=40).to_pandas(), **simulated),
    }


def settled(visits):
    return visits["decided_at"].fillna(visits["ended_at"]) if "decided_at" in visits else visits["ended_at"]


class Patientflow:
    """Its recipe for a log with no target to aspire to: a calibrated XGBoost for each time of day, the survival curve
    of admitted stays, and Poisson arrivals by weekday. It is given the same columns.
    """

    def __init__(self, trial):
        from patientflow.predictors.incoming_admission_predictors import EmpiricalIncomingAdmissionPredictor
        from patientflow.train.classifiers import train_classifier

        self.columns = [name for name in ("service", "priority", *trial.features) if name in trial.visits]
        known = trial.history.dropna(subset="outcome")
        days = pd.date_range(known["arrived_at"].min().ceil("D"), trial.start, inclusive="left")
        np.random.seed(0)  # noqa: NPY002 (it samples with the global generator)
        self.classifiers = {}
        for hour in ASKED_AT:
            parts = [self.present(known, day + timedelta(hours=hour), labelled=True) for day in days]
            early, late = (
                pd.concat(some, ignore_index=True).assign(
                    prediction_time=lambda rows, at=hour: [(at, 0)] * len(rows)
                )
                for some in (parts[: len(parts) * 4 // 5], parts[len(parts) * 4 // 5 :])
            )
            grid = {"n_estimators": [30], "max_depth": [3, 6], "n_jobs": [1]}
            self.classifiers[hour] = train_classifier(
                early, late, (hour, 0), ["prediction_time"], grid, {}, single_snapshot_per_visit=False
            )
        admitted = known[known["outcome"] == "admitted"]
        stays = pd.DataFrame(
            {"arrival_datetime": admitted["arrived_at"], "departure_datetime": settled(admitted)}
        )
        self.arrivals = EmpiricalIncomingAdmissionPredictor().fit(
            stays, yta_time_interval=timedelta(minutes=15), num_days=len(days) + 1
        )

    def present(self, visits, now, labelled=False):
        rows = visits[(visits["arrived_at"] <= now) & (settled(visits) > now)]
        shown = rows[self.columns].assign(elapsed_los=(now - rows["arrived_at"]).dt.total_seconds())
        return shown.assign(is_admitted=rows["outcome"] == "admitted") if labelled else shown

    def predict(self, visits, now):
        from patientflow.aggregate import model_input_to_pred_proba, pred_proba_to_agg_predicted
        from patientflow.calculate.admission_in_prediction_window import (
            calculate_admission_probability_from_survival_curve as in_window,
        )

        present, curve = self.present(visits, now), self.arrivals.survival_df
        chances = model_input_to_pred_proba(present, self.classifiers[now.hour].calibrated_pipeline)
        rows = []
        for hours in HOURS:
            window = timedelta(hours=hours)
            soon = np.array(
                [in_window(timedelta(seconds=so_far), window, curve) for so_far in present["elapsed_los"]]
            )
            here = pred_proba_to_agg_predicted(chances, soon)["agg_proba"]
            # By default it cuts this distribution off at 20 admissions.
            coming = self.arrivals.predict(
                prediction_time=(now.hour, 0),
                prediction_window=window,
                prediction_date=now.date(),
                max_value=120,
            )["unfiltered"]["agg_proba"]
            total = np.convolve(here.reindex(range(here.index.max() + 1), fill_value=0).astype(float), coming)
            total /= total.sum()
            rows.append((total @ np.arange(len(total)), *AdmissionDistribution(total.cumsum()).quantiles()))
        return rows


def outcomes(trial):
    """For each moment and horizon, the admissions, and their mean in the same hours of up to six earlier weeks."""
    visits = trial.visits
    decided = np.sort(settled(visits[visits["outcome"] == "admitted"]).to_numpy())
    starts = np.array(trial.moments, "datetime64[us]")[:, None, None] - np.arange(7) * np.timedelta64(7, "D")
    ends = starts + np.array(HOURS)[:, None] * np.timedelta64(1, "h")
    counts = decided.searchsorted(ends, "right") - decided.searchsorted(starts, "right")
    counts = np.where(starts >= visits["arrived_at"].min() + timedelta(hours=12), counts, np.nan)
    return counts[:, :, 0], np.nanmean(counts[:, :, 1:], axis=2)


def timed(work):
    """Its result, and the CPU seconds of all threads."""
    started = time.process_time()
    return work(), time.process_time() - started


def compare(name, trial, costs):
    visits, moments, figures = trial.visits, trial.moments, ["mean", "q10", "q50", "q90"]
    history, found = trial.history, {}
    variants = {"carecast": (trial.features, history)}
    if name == HEADLINE:
        variants["carecast, with no features"] = ([], history)
        for weeks in (4, 2):
            short = history[history["arrived_at"] >= trial.start - timedelta(weeks=weeks)]
            variants[f"carecast, from {weeks} weeks"] = (trial.features, short)
    for label, (features, taught) in variants.items():
        model, fit_s = timed(lambda: carecast.BedModel(features).fit(taught))  # noqa: B023
        table, all_s = timed(lambda: model.predict(visits, moments, HOURS))  # noqa: B023
        found[label] = table[figures].to_numpy(float).reshape(len(moments), len(HOURS), -1)
        if label == "carecast" and name == HEADLINE:
            _, each_s = timed(lambda: [model.predict(visits, now, HOURS) for now in moments])  # noqa: B023
            log, fitted = read_log(visits, ReadOptions(features=features)).frame, model.fitted_
            _, read_s = timed(lambda: [fitted.predict(log, np.array([to_ms(now)]), HOURS) for now in moments])  # noqa: B023
            costs.append(["carecast, all times in one call", fit_s, 1000 * all_s / len(moments)])
            costs.append(
                ["carecast, one time from a log that is already read", fit_s, 1000 * read_s / len(moments)]
            )
            costs.append(
                [
                    "carecast, one time, reading and checking the whole log again",
                    fit_s,
                    1000 * each_s / len(moments),
                ]
            )
    if find_spec("patientflow") and trial.asked_at == ASKED_AT:
        peer, fit_s = timed(lambda: Patientflow(trial))
        found["patientflow"], each_s = timed(lambda: np.array([peer.predict(visits, now) for now in moments]))
        if name == HEADLINE:
            costs.append(["patientflow", fit_s, 1000 * each_s / len(moments)])

    actual, usual = outcomes(trial)
    baseline = np.abs(usual - actual).mean(axis=0)
    yield [name, "six-week mean", *(cell for error in baseline for cell in (f"{error:.2f}", "1", ""))]
    for label, predicted in found.items():
        mean, low, _, high = np.moveaxis(predicted, 2, 0)
        errors, held = np.abs(mean - actual).mean(axis=0), ((low <= actual) & (actual <= high)).mean(axis=0)
        cells = [
            (f"{e:.2f}", f"{e / b:.3f}", f"{h:.1%}") for e, b, h in zip(errors, baseline, held, strict=True)
        ]
        yield ["", label, *(cell for each in cells for cell in each)]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the folder of real data")
    parser.add_argument(
        "--only", action="append", default=[], metavar="NAME", help="such as March or Simulated"
    )
    given, costs = parser.parse_args(), []
    warnings.simplefilter("ignore")
    warm_up = department_log(10, 0)
    carecast.BedModel().fit(warm_up).predict(warm_up)
    chosen = {name: t for name, t in trials(given.data).items() if any(p in name for p in given.only or [""])}
    header = [title for hours in HOURS for title in (f"Error, {hours} h", "Ratio", "In range")]
    print_table(["Log", "Model", *header], (row for each in chosen.items() for row in compare(*each, costs)))
    print_table(["Model", "Training, CPU s", "Both horizons at one time, CPU ms"], costs)


if __name__ == "__main__":
    main()

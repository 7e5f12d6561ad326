"""The error of the live count, the settled count and the paper's rule, in two simulators, on real campus outlines."""

import argparse
import warnings
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import polars as pl

import carecast
from benchmarks.other_city import other_city
from benchmarks.timing import print_table
from carecast.hospitals import Hospitals
from carecast.simulate.city import Scenario, simulate_city

DAYS, WARM_UP_DAYS = 15, 7


def own_city(hospitals, gap_min, seed):
    scenario = Scenario(days=DAYS, ping_gap_min=gap_min, phone_share=1, seed=seed)
    city = simulate_city(hospitals, datetime(2025, 3, 18, tzinfo=ZoneInfo("UTC")), scenario)
    return city.pings, city.truth.select("hospital_id", "time", truth="outpatients")


def errors(pings, truth, hospitals):
    """The mean true count, then the absolute error over the true count of the paper's, live and settled counts."""
    truth = truth.filter(pl.col("time") >= pl.col("time").min() + timedelta(days=WARM_UP_DAYS))
    paper, ours = (
        carecast.count_outpatients(pings, hospitals, "UTC", method=method).join(
            truth, on=["hospital_id", "time"]
        )
        for method in ("paper", "presence")
    )
    scored = ((paper, "outpatients"), (ours, "outpatients_live"), (ours, "outpatients"))
    return truth["truth"].mean(), *(
        (rows[name] - rows["truth"]).abs().sum() / rows["truth"].sum() for rows, name in scored
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds manila/hospitals.geojson")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", carecast.CarecastWarning)
    manila = list(carecast.read_hospitals(arguments.data / "manila" / "hospitals.geojson"))

    def sized(hospitals, doctors):
        return Hospitals(msgspec.structs.replace(hospital, doctors=doctors) for hospital in hospitals)

    simulators = {
        "carecast's, large hospitals": lambda chosen, *run: own_city(sized(chosen, 25), *run),
        "carecast's, small hospitals": lambda chosen, *run: own_city(sized(chosen, 6), *run),
        "Second, log-normal gaps": lambda chosen, *run: other_city(chosen, DAYS, *run, a_day=600),
        "Second, clockwork phones": lambda chosen, *run: other_city(
            chosen, DAYS, *run, a_day=600, clockwork=True
        ),
    }
    rows = []
    for name, simulate in simulators.items():
        for gap_min in (4, 12, 30):
            runs = []
            for seed in range(2000, 2000 + arguments.seeds):
                picked = np.random.default_rng(seed).choice(len(manila), 3, replace=False)
                hospitals = Hospitals(manila[position] for position in picked)
                runs.append(errors(*simulate(hospitals, gap_min, seed), hospitals))
            present, paper, live, settled = np.mean(runs, axis=0)
            shares = [f"{error:.1%}" for error in (paper, live, settled)]
            rows.append(
                [name, gap_min, f"{present:.0f}", *shares, f"{live / paper:.2f}", f"{settled / paper:.2f}"]
            )
    print_table(
        [
            "Simulator",
            "Gap, min",
            "Mean present",
            "Paper",
            "Live",
            "Settled",
            "Live ÷ paper",
            "Settled ÷ paper",
        ],
        rows,
    )


if __name__ == "__main__":
    main()

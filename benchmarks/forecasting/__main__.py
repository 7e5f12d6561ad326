"""python -m benchmarks.forecasting DATA [PART]... [--cache FOLDER]"""

import argparse
from pathlib import Path

from benchmarks.forecasting import accuracy, minutes_ahead, months_ahead, speed

PARTS = {
    "models": accuracy.own_models,
    "peers": accuracy.against_peers,
    "published": accuracy.published,
    "short": accuracy.short_histories,
    "steps": accuracy.other_steps,
    "months": months_ahead.months_ahead,
    "minutes": minutes_ahead.minutes_ahead,
    "affinity": accuracy.affinity_paper,
    "lstm": accuracy.dual_lstm,
    "speed": speed.speed,
    "throughput": speed.throughput,
}

parser = argparse.ArgumentParser(description="Accuracy and cost of the forecasters.")
parser.add_argument("data", type=Path, help="the folder that holds cardiff/, quebec/ and ontario/")
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
parser.add_argument(
    "--cache", type=Path, default=Path("build/peer-forecasts"), help="keeps the peers' forecasts"
)
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"no such part: {', '.join(unknown)}")
for part in arguments.parts or PARTS:
    PARTS[part](arguments.data, arguments.cache)

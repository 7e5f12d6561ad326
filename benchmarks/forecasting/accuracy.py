"""carecast's forecasters on each protocol, through the public call."""

import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

import carecast
from benchmarks.forecasting import peers, protocols
from benchmarks.forecasting.protocols import HOUR, Protocol
from benchmarks.timing import print_table
from carecast.forecasting.dual_lstm import DualLSTM
from carecast.forecasting.neural import FourLagNetwork

SIMPLE = ("affinity", "seasonal-naive", "weekly-mean")
SCORES = ("MAE", "pinball", "coverage")
PEER_DEPARTMENTS = {"mstl": 19, "mlforecast": 9, "chronos": 2}
"""How many of the departments each peer is run on, from the largest down."""


def forecasts(protocol: Protocol, model, days: int | None = None, holidays: str | None = None) -> np.ndarray:
    """Quantiles by series, origin and lead, from the `days` before each origin. NaN where there are none."""
    found = np.full((*protocol.actual().shape, len(protocol.levels)), np.nan)
    rows = {series.name: row for row, series in enumerate(protocol.series)}
    for column, origin in enumerate(protocol.origins):
        known = pl.concat(
            series.frame(origin - 24 * days if days else 0, origin) for series in protocol.series
        )
        start = (protocol.series[0].first + origin * HOUR).item()
        with warnings.catch_warnings(action="ignore", category=carecast.CarecastWarning):
            table = carecast.forecast(known, protocol.horizon, model, protocol.levels, holidays, start)
        for (name,), part in table.group_by("hospital_id"):
            found[rows[name], column] = part.select(pl.col("^q.*$")).to_numpy()
    return found


def _cells(protocol: Protocol, quantiles: np.ndarray) -> list[str]:
    score = protocol.score(quantiles)
    return [f"{score['mae']:.2f}", f"{score['pinball']:.3f}", f"{score['coverage']:.1%}"]


def own_models(data: Path, cache: Path) -> None:
    for protocol in (protocols.cardiff(data), protocols.quebec(data)):
        found = {"auto, with holidays": forecasts(protocol, "auto", None, protocol.holidays)}
        # The dual LSTM is trained before the first origin, and reused.
        found |= {model: forecasts(protocol, model) for model in ("auto", *SIMPLE, "neural")}
        found["dual-lstm"] = forecasts(protocol, DualLSTM())
        rows = [
            [name, *_cells(protocol, grid), np.isnan(grid[:, :, 0, 0]).sum()] for name, grid in found.items()
        ]
        print_table([protocol.name, *SCORES, "Not forecast"], rows)


def against_peers(data: Path, cache: Path) -> None:
    rows = []
    for protocol in (protocols.cardiff(data), protocols.quebec(data)):
        ours = forecasts(protocol, "auto")
        for peer, count in PEER_DEPARTMENTS.items():
            some = replace(protocol, series=protocol.series[:count])
            theirs, seconds = peers.forecasts(peer, some, cache)
            cells = [", ".join(_cells(some, grid)) for grid in (theirs, ours[:count])]
            rows.append([peer, protocol.name, len(some.series), *cells, seconds])
    print_table(["Peer", "Data", "Series", f"Its {', '.join(SCORES)}", "auto's", "Its CPU seconds"], rows)


def published(data: Path, cache: Path) -> None:
    protocol = protocols.cardiff_published(data)
    rows = [
        [code or "none", *_cells(protocol, forecasts(protocol, "auto", None, code))]
        for code in (None, protocol.holidays)
    ]
    print_table([f"Holidays; {len(protocol.origins)} origins", *SCORES], rows)


def short_histories(data: Path, cache: Path) -> None:
    rows = []
    for protocol in (protocols.cardiff(data), protocols.quebec(data)):
        for days in (2, 7, 14, 28, 56):
            found = [forecasts(protocol, model, days) for model in ("auto", *SIMPLE)]
            cells = [
                _cells(protocol, quantiles + 0 * sum(found)) for quantiles in found
            ]  # The same hours for all.
            rows.append(
                [protocol.name, days, *(f"{mae}, {pinball}" for mae, pinball, _ in cells), cells[0][2]]
            )
    print_table(["MAE, pinball", "Days", "auto", *SIMPLE, "auto's coverage"], rows)


def other_steps(data: Path, cache: Path) -> None:
    """Longer steps and horizons, a series that nothing was tuned on, and the interval for the day's total."""
    cardiff = protocols.cardiff_series(data).frame()
    waiting = pl.concat(series.frame() for series in protocols.quebec_series(data, "waiting")[::6])
    present = pl.concat(series.frame() for series in protocols.quebec(data).series)
    summed = {
        every: cardiff.group_by_dynamic("time", every=every).agg(pl.col("value").sum())
        for every in ("6h", "1d")
    }
    tasks = {
        "Quebec, `waiting`, 24 hours": (waiting, 24),
        "Quebec, `present`, 2 weeks": (present, 336),
        "Cardiff, 6-hourly, 2 weeks": (summed["6h"], 56),
        "Cardiff, daily, 8 weeks": (summed["1d"], 56),
    }
    rows = []
    for name, (table, horizon) in tasks.items():
        with warnings.catch_warnings(action="ignore", category=carecast.CarecastWarning):
            scores = carecast.backtest(table, horizon=horizon)
        rows.append([name, *(f"{value:.3f}" for value in scores["pinball"]), f"{scores['coverage'][0]:.1%}"])
    print_table(["Pinball", *scores["model"], "auto's coverage"], rows)

    totals = summed["1d"].tail(364).gather_every(2)
    held = [
        carecast.forecast(cardiff, start=day, day_totals=True)
        .select(pl.lit(total).is_between("q10", "q90"))
        .item()
        for day, total in totals.iter_rows()
    ]
    print(f"The 80% interval for Cardiff's day total held {np.mean(held):.1%} of {len(held)} days.\n")


def affinity_paper(data: Path, cache: Path) -> None:
    """Two days in and one day out, for each day of Cardiff's last year."""
    series = protocols.cardiff_series(data)
    models = {
        "affinity": "affinity",
        "neural, 100 epochs": FourLagNetwork(100),
        "neural, 500 epochs": FourLagNetwork(500),
        "auto": "auto",
    }
    squared = {name: [] for name in models}
    for origin in protocols.last_origins(series, 365, 24):
        for name, model in models.items():
            mean = carecast.forecast(series.frame(origin - 48, origin), model=model)["mean"].to_numpy()
            squared[name].append(np.square(mean - series.values[origin : origin + 24]).sum())
    rows = [
        [
            name,
            f"{np.mean(errors):,.0f}",
            "" if name == "affinity" else f"{np.less(squared['affinity'], errors).mean():.0%}",
        ]
        for name, errors in squared.items()
    ]
    print_table(["Model", "Squared error a day", "Days on which affinity was better"], rows)


def dual_lstm(data: Path, cache: Path) -> None:
    """Train for every registered department on what came before the last eight weeks, and test on those."""
    registered = set(pl.read_csv(data / "quebec" / "hospitals.csv", infer_schema=False)["id"])
    everyone = [series for series in protocols.quebec_series(data, share_read=0) if series.name in registered]
    model = DualLSTM()
    origin = protocols.last_origins(everyone[0], 14, 97)[0]
    before = pl.concat(series.frame(0, origin) for series in everyone)
    with warnings.catch_warnings(action="ignore", category=carecast.CarecastWarning):
        wall, cpu = time.perf_counter(), time.process_time()
        carecast.forecast(before, model=model)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"Trained {len(model.networks)} networks in {wall:.0f} s ({cpu:.0f} s of CPU).\n", flush=True)
        table = pl.concat(series.frame() for series in everyone)
        scores = carecast.backtest(table, [model, "auto", *SIMPLE], origins=14, every=97)
    scores = scores.select(
        "model", "mae", "pinball", "relative_error", "rank_correlation", "load_rank_correlation"
    )
    print_table(scores.columns, scores.iter_rows())

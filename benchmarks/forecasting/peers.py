"""Other people's forecasters, on one thread. They are slow, so their forecasts are kept in a cache folder.

They need benchmarks/requirements/forecasting.txt, and may be run first from an environment of their own:

    python -m benchmarks.forecasting.peers DATA CACHE [PEER]...
"""

import sys
import time
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.forecasting import protocols
from benchmarks.forecasting.protocols import DECILES, HOUR, Hourly, Protocol


def _bridged(values: np.ndarray) -> np.ndarray:
    hours = np.arange(len(values))
    seen = ~np.isnan(values)
    return np.interp(hours, hours[seen], values[seen])


def mstl(series: Hourly, origin: int, horizon: int) -> np.ndarray:
    """statsforecast's MSTL, with daily and weekly seasons, on the last 12 weeks."""
    from statsforecast.models import MSTL

    recent = _bridged(series.values[:origin])[-12 * 168 :]
    found = MSTL(season_length=[24, 168]).forecast(recent, horizon, level=[20, 40, 60, 80])
    names = ["lo-80", "lo-60", "lo-40", "lo-20", "mean", "hi-20", "hi-40", "hi-60", "hi-80"]
    return np.column_stack([found[name] for name in names])


def mlforecast(series: Hourly, origin: int, horizon: int) -> np.ndarray:
    """Recursive LightGBM on the last year. It gives a point, which stands for every decile."""
    import pandas as pd
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast
    from mlforecast.lag_transforms import RollingMean

    times = series.first + np.arange(origin) * HOUR
    table = pd.DataFrame({"unique_id": 0, "ds": times, "y": _bridged(series.values[:origin])}).tail(52 * 168)
    model = MLForecast(
        {"point": LGBMRegressor(n_jobs=1, verbose=-1)},
        freq="h",
        lags=[1, 2, 3, 24, 48, 168, 336],
        lag_transforms={1: [RollingMean(24), RollingMean(168)]},
        date_features=["hour", "dayofweek"],
    )
    point = model.fit(table).predict(horizon)["point"].to_numpy()
    return np.repeat(point[:, None], len(DECILES), axis=1)


@cache
def _chronos_pipeline():
    import torch
    from chronos import Chronos2Pipeline

    torch.set_num_threads(1)
    return Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")


def chronos(series: Hourly, origin: int, horizon: int) -> np.ndarray:
    """Chronos-2 with 8,192 hours of context. It takes gaps as they are."""
    context = series.values[:origin][-8192:].astype(np.float32)
    quantiles, _ = _chronos_pipeline().predict_quantiles([context], horizon, quantile_levels=list(DECILES))
    return quantiles[0][0].numpy()


PEERS = {"chronos": chronos, "mlforecast": mlforecast, "mstl": mstl}


def forecasts(peer: str, protocol: Protocol, cache_folder: Path) -> tuple[np.ndarray, float]:
    """The peer's deciles by series, origin and lead, and its CPU seconds a forecast."""
    found, seconds = [], []
    for series in protocol.series:
        path = cache_folder / f"{peer}-{protocol.name}-{series.name}.npz"
        if not path.exists():
            rows, spent = [], []
            for origin in protocol.origins:
                started = time.process_time()
                rows.append(PEERS[peer](series, origin, protocol.horizon))
                spent.append(time.process_time() - started)
            cache_folder.mkdir(parents=True, exist_ok=True)
            np.savez(path, quantiles=np.maximum(rows, 0), seconds=spent)
        with np.load(path) as saved:
            found.append(saved["quantiles"])
            seconds.append(saved["seconds"])
    return np.array(found), float(np.median(seconds))


if __name__ == "__main__":
    data, cache_folder = map(Path, sys.argv[1:3])
    for peer in sys.argv[3:] or PEERS:
        for protocol in (protocols.cardiff(data), protocols.quebec(data)):
            quantiles, seconds = forecasts(peer, protocol, cache_folder)
            print(peer, protocol.name, protocol.score(quantiles), f"{seconds:.2f} s", flush=True)

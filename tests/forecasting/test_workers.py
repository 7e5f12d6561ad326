import os
import signal
import time

import polars as pl
import pytest

import carecast
from carecast.forecasting import workers
from tests.forecasting.made_up import counts, rates, table


@pytest.fixture
def eager(monkeypatch):
    """Share the least work, with a worker that has started."""
    monkeypatch.setattr(workers, "cores", lambda: 2)
    monkeypatch.setattr(workers, "_START_S", 0)
    monkeypatch.setattr(workers, "_LEAST_S", 0)
    workers._workers.cache_clear()
    return workers._workers().submit(os.getpid).result()


def test_a_worker_takes_items_from_the_back(eager, tmp_path):
    def work(item):
        (tmp_path / str(item)).touch()
        while item == 2 and not (tmp_path / "3").exists():
            time.sleep(0.01)
        return item, os.getpid()

    items, processes = zip(*workers.process_map(work, range(9)), strict=True)
    assert items == tuple(range(9)) and processes[0] == os.getpid() and processes[-1] == eager


def test_a_killed_worker_loses_nothing(eager):
    def work(item):
        if os.getpid() == eager:
            os.kill(eager, signal.SIGKILL)
        time.sleep(0.01)
        return -item

    for _ in range(2):
        assert workers.process_map(work, range(12)) == list(range(0, -12, -1))


def test_shared_forecasts_equal_lone_ones(eager):
    tables = [table(counts(rates(40), seed), name=f"{seed:02}") for seed in range(24)]
    workers._workers().submit(exec, "import carecast.forecasting.auto, carecast.forecasting.attempt").result()
    assert carecast.forecast(pl.concat(tables)).equals(pl.concat(map(carecast.forecast, tables)))

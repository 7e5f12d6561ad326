from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from benchmarks.wait_logs import FIRST_DAY, booked_log, walk_in_log
from carecast import CarecastWarning, WaitModel
from carecast.times import to_ms
from carecast.visits.hourly import hourly_series
from carecast.visits.log import VisitKind, VisitLog, known_at
from carecast.visits.silence import trusted_until

BUSY = walk_in_log(12, 0)
ARRIVED = pl.col("arrived_at")


def at(day, hour):
    return FIRST_DAY + timedelta(days=day, hours=hour)


def trusted(visits, now, service=None):
    until = trusted_until(VisitLog.of(known_at(visits, to_ms(now))), to_ms(now))
    return until[VisitKind("A", service)] >= to_ms(now)


def test_a_log_that_stopped_at_four_gives_no_wait_at_noon():
    model, visits = WaitModel("median").fit(BUSY), known_at(BUSY, to_ms(at(10, 4)))
    assert model.predict_walk_in(visits, [0], at(10, 4.5))["wait_min"].count() == 1
    with pytest.warns(CarecastWarning, match="silent implausibly long"):
        live = model.live(visits, at(10, 12))
    assert live.walk_ins([0, 60]).select("wait_min", "wait_min_q90").rows() == [(None, None)] * 2
    assert live.arriving().wait_min is None


@pytest.mark.parametrize("one_in", [1, 5, 20])
def test_a_running_log_that_is_exported_hourly_is_trusted_however_quiet(one_in):
    visits = BUSY.gather(np.flatnonzero(np.random.default_rng(0).random(BUSY.height) < 1 / one_in))
    late = [trusted(known_at(visits, to_ms(at(8, hour - 1))), at(8, hour)) for hour in range(0, 96, 2)]
    assert np.mean(late) > 0.95


def test_closed_nights_and_weekends_are_no_silence_but_an_open_morning_is():
    visits = BUSY.filter(ARRIVED.dt.hour().is_between(8, 17), ARRIVED.dt.weekday() < 6)
    assert all(trusted(visits, at(*when)) for when in [(7, 8.5), (9, 3), (9, 8.2), (12, 15), (13, 15)])
    assert not trusted(known_at(visits, to_ms(at(9, 0))), at(9, 11))


def test_a_log_that_resumes_is_trusted_only_once_its_queue_has_filled():
    visits = BUSY.filter(~ARRIVED.is_between(at(10, 4), at(10, 11.8)))
    assert [trusted(visits, at(10, hour)) for hour in (3, 12, 14)] == [True, False, True]


def test_one_service_or_the_starts_alone_may_stop():
    services = BUSY.with_columns(service=pl.Series(np.resize(["ct", "mri"], BUSY.height)))
    visits = services.filter((pl.col("service") == "ct") | (at(10, 4) > ARRIVED))
    assert [trusted(visits, at(10, 12), name) for name in (None, "ct", "mri")] == [True, True, False]
    unstarted = BUSY.with_columns(pl.when(pl.col("started_at") < at(10, 4)).then("started_at"))
    assert [trusted(unstarted, at(10, hour)) for hour in (8, 12)] == [True, False]


def test_appointments_do_not_keep_a_stopped_log_alive():
    visits = booked_log(12, 0).with_columns(arrived_at=pl.when(False).then(ARRIVED))
    assert trusted(visits, at(10, 14))
    assert not trusted(known_at(visits, to_ms(at(10, 9))), at(10, 14))


def test_weekends_that_a_24_hour_department_never_exports_are_missing():
    visits = walk_in_log(19, 0).filter(ARRIVED.dt.weekday() < 6)
    assert hourly_series(VisitLog.of(visits))["arrivals"]["time"].dt.weekday().max() == 5

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.wait_logs import as_visits, walk_in_log
from carecast.times import HOUR_MS, MINUTE_MS, NEVER_MS
from carecast.visits.log import EVENTS, VisitLog, known_at
from carecast.waits.cases import at_arrival
from carecast.waits.features import queue_features
from carecast.waits.profile import WaitProfile
from carecast.waits.queue import QueueHistory

seeds = st.integers(0, 2**31)


def messy_log(seed, size=250):
    """Whole minutes, so that ties abound, with faulty rows, no-shows and unrecorded walk-outs."""
    rng = np.random.default_rng(seed)

    def some(times, share):
        return np.where(rng.random(size) < share, times, np.nan)

    arrived = rng.integers(0, 400, size)
    started = arrived + rng.integers(-3, 40, size)
    scheduled = some(arrived + rng.integers(-20, 60, size), 0.5)
    return as_visits(
        visit_id=np.arange(size),
        hospital_id=rng.choice(["A", "B"], size),
        service=rng.choice(["ct", "mri"], size),
        priority=rng.choice(["1", "2"], size),
        ordered_at=some(np.minimum(scheduled, arrived) - rng.integers(0, 100, size), 0.7),
        scheduled_at=scheduled,
        arrived_at=np.where(np.isnan(scheduled), arrived, some(arrived, 0.9)),
        started_at=some(started, 0.85),
        ended_at=some(started + rng.integers(0, 30, size), 0.8),
        left_at=some(arrived + rng.integers(0, 50, size), 0.1),
    )


PROFILE = WaitProfile.of(VisitLog.of(messy_log(0, 1000)), [])


def features(visits, until=NEVER_MS - 1):
    queues = QueueHistory(VisitLog.of(visits, []), PROFILE)
    rows = np.flatnonzero(queues.log.arrived <= until)
    table = pl.DataFrame(queue_features(queues, at_arrival(queues.log, rows)), nan_to_null=True)
    return table.with_columns(visits["visit_id"][rows]).sort("visit_id")


@settings(max_examples=25)
@given(seeds, st.integers(30, 380))
def test_later_events_change_no_earlier_state(seed, minute):
    visits = messy_log(seed)
    cut = int(VisitLog.of(visits).arrived.min()) + minute * MINUTE_MS
    rng = np.random.default_rng(seed)

    def disturbed(name):
        later = pl.col(name).dt.epoch("ms") > cut
        moved = pl.col(name) + pl.duration(minutes=pl.Series(rng.integers(0, 90, visits.height)))
        return pl.when(later).then(moved).otherwise(name).alias(name)

    expected = features(visits, cut)
    assert expected.height
    assert features(known_at(visits, cut), cut).equals(expected)
    assert features(visits.with_columns(map(disturbed, EVENTS)), cut).equals(expected)


@settings(max_examples=8)
@given(seeds)
def test_the_order_of_rows_changes_nothing(seed):
    visits = messy_log(seed)
    first, second = (features(v).drop("visit_id") for v in (visits, visits.reverse()))
    np.testing.assert_allclose(first.to_numpy(), second.to_numpy(), rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_state_matches_a_plain_count(seed):
    queues = QueueHistory(VisitLog.of(messy_log(seed)), PROFILE)
    log = queues.log
    rows = np.flatnonzero(log.arrived != NEVER_MS)
    state = queues.state(at_arrival(log, rows), 1)
    service = log.level(1)[log.kind]
    care = np.array([PROFILE.usual(kind).care_ms for kind in log.kinds])[log.kind]
    for case, row in enumerate(rows):
        now, same = log.arrived[row], service == service[row]
        waiting = same & log.queued & (log.arrived < now) & (queues.stopped >= now)
        started = np.flatnonzero(same & log.seen & (log.started < now))
        last = sorted(started, key=lambda at: (log.started[at], log.arrived[at], log.due[at]))[-3:]
        assert state["waiting"][case] == waiting.sum()
        assert state["overdue"][case] == np.sum(waiting & (log.due < now))
        assert state["slot_waiting_0"][case] == np.sum(waiting & (log.due == log.due[row]))
        assert state["waited_longest"][case] == (now - log.arrived[waiting]).max(initial=0) / MINUTE_MS
        assert state["in_care"][case] == np.sum(np.minimum(log.finished, log.started + care)[started] >= now)
        for depth, start in enumerate(np.sort(log.started[started])[::-1][:6], 1):
            assert state[f"since_start_{depth}"][case] == (now - start) / MINUTE_MS
        if last:
            assert state["wait_3"][case] == pytest.approx(
                np.mean((log.started - log.arrived)[last]) / MINUTE_MS
            )
        else:
            assert np.isnan(state["wait_3"][case])


def test_an_unrecorded_walk_out_goes_once_overtaken_but_a_jam_stays():
    log = VisitLog.of(as_visits(arrived_at=[0.0, 5.0, 20.0], started_at=[np.nan, 10.0, np.nan]))
    waited = np.minimum(log.outcome, log.presumed_walked_out(30 * MINUTE_MS)) - log.arrived
    assert waited.tolist() == [30 * MINUTE_MS, 5 * MINUTE_MS, 6 * HOUR_MS]


def test_a_queue_of_thousands_is_counted_closely():
    arrived = np.arange(6000) / 100
    log = VisitLog.of(as_visits(arrived_at=arrived, started_at=arrived + 50))
    queues = QueueHistory(log, WaitProfile.of(log, []))
    assert queues.state(at_arrival(log, np.array([5999])), 0)["waiting"][0] == pytest.approx(5000, rel=0.01)


def test_closed_hours_are_learned_and_a_quiet_night_is_not_closed():
    visits = walk_in_log(21, 0)
    assert WaitProfile.of(VisitLog.of(visits), []).kinds[0].shut_hours == ()
    office = visits.filter(
        pl.col("arrived_at").dt.hour().is_between(8, 17), pl.col("arrived_at").dt.weekday() < 6
    )
    shut = WaitProfile.of(VisitLog.of(office), []).kinds[0].shut_hours
    assert {3, 5 * 24 + 12} <= set(shut)
    assert not {8, 12, 17} & set(shut)

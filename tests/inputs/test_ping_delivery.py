"""However pings are delivered, a workspace has the counts of the same pings counted at once."""

from datetime import UTC, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import carecast
from benchmarks.workspaces import kept_pings, new_workspace
from carecast.inputs.pings import shards as stored
from carecast.reports.tables import write_table
from carecast.settings import Region
from carecast.simulate.city import Scenario, simulate_city
from carecast.workspace.snapshots import load_snapshot
from tests.logs import AWAY, HOSPITALS, INSIDE

ZONE = "America/Toronto"
HOUR, DAY = 3600, 86_400
CHANGE = int(datetime(2025, 11, 2, 6, tzinfo=UTC).timestamp())
"""The clocks go back from 02:00 to 01:00."""
MARK = CHANGE - DAY - 14 * HOUR
TIME = pl.col("timestamp")


def simulated(days, phone_share):
    end = datetime(2025, 11, 5, tzinfo=ZoneInfo(ZONE))
    pings = simulate_city(HOSPITALS, end, Scenario(days=days, ping_gap_min=25, phone_share=phone_share)).pings
    return pings.with_columns(TIME.dt.epoch("s"), pl.col("uid").cast(pl.String))


@pytest.fixture(scope="module")
def pings():
    return simulated(days=14, phone_share=1)


@pytest.fixture
def workspace(tmp_path):
    return new_workspace(tmp_path / "w", HOSPITALS, [Region(timezone=ZONE)])


def add(workspace, *batches):
    now = datetime(2026, 1, 1, tzinfo=UTC)
    return [workspace.ingest("pings", batch, now=now, warn=False)[0] for batch in batches][-1]


def counts(workspace):
    return workspace.export("counts")


def at_once(*batches):
    return carecast.count_outpatients(pl.concat(batches), HOSPITALS, ZONE)


def assert_same(found, expected):
    assert_frame_equal(found, expected, abs_tol=0.011)


def live(table, mark_s):
    return table.filter(pl.col("time").dt.epoch("s") == mark_s)["outpatients_live"].to_list()


def between(pings, start_s, end_s):
    return pings.filter(TIME.is_between(start_s, end_s, "left"))


def one_phone(pings, *times_s, where=INSIDE):
    rows = pings[[0] * len(times_s)]
    return rows.with_columns(uid=pl.lit("odd"), lat=where[0], lon=where[1], timestamp=pl.Series(times_s))


def shards(pings, count=4):
    return pings.with_columns(lot=pl.col("uid").hash() % count).partition_by("lot", include_key=False)


@pytest.mark.filterwarnings("ignore:Pings dated")
@pytest.mark.parametrize("seed", range(3))
def test_any_split_order_and_repetition_gives_the_same_counts(workspace, tmp_path, monkeypatch, seed):
    if seed == 1:
        monkeypatch.setattr("carecast.crowd.live.SAMPLE_STAYS", 600)
        monkeypatch.setattr("carecast.crowd.live.LEAST_SAMPLE_STAYS", 1)
    if seed == 2:  # The state is split for the first batch, and joined again.
        monkeypatch.setattr("carecast.crowd.sightings.ROWS_A_SHARD", 15_000)
    rng = np.random.default_rng(seed)
    # Long enough for the oldest state to expire, with an outage and a phone whose clock is days fast.
    pings = simulated(days=20, phone_share=0.25)
    end_s = pings["timestamp"].max()
    outage_s = end_s - int(rng.integers(DAY, 3 * DAY))
    pings = pings.filter(~TIME.is_between(outage_s, outage_s + int(rng.integers(1200, 5 * HOUR))))
    delay_s = [
        rng.integers(0, 71 * HOUR, len(pings)) * (rng.random(len(pings)) < 0.2),
        (pings["uid"].hash() % 4).cast(pl.Int64) * 20 * HOUR,
        rng.integers(0, 71 * HOUR, 50)[pings["timestamp"] // (5 * HOUR) % 50],
    ][seed % 3]
    ahead = one_phone(pings, end_s - DAY, end_s + 2 * DAY).with_columns(sent=TIME - 4 * DAY)
    sent = pl.concat([pings.with_columns(sent=TIME + pl.Series(delay_s)), ahead]).sort("sent")
    cuts = sent["sent"].search_sorted(np.sort(end_s + rng.integers(-6 * DAY, 2 * DAY, 7)))
    batches = [sent[a:b].drop("sent") for a, b in pairwise([0, *cuts, len(sent)]) if b > a]
    for number, batch in enumerate(batches):
        again = batches[rng.integers(number + 1)].sample(fraction=rng.random(), seed=seed)
        path = tmp_path / f"{number}.{rng.choice(['csv', 'parquet'])}"
        write_table(pl.concat([batch, again]).sample(fraction=1, shuffle=True, seed=seed), path)
        add(workspace, path)
        if number == 4:
            assert_same(counts(workspace), at_once(*batches[:5]))
    assert add(workspace, batches[-1]).updated == 0
    assert_same(counts(workspace), at_once(*batches))
    assert counts(workspace)["outpatients_live"].is_not_null().mean() > 0.95


def test_hour_after_hour_reads_few_of_the_stored_stays_and_gives_the_same_counts(
    workspace, pings, monkeypatch
):
    monkeypatch.setattr("carecast.crowd.live.SAMPLE_STAYS", 600)
    monkeypatch.setattr("carecast.crowd.live.LEAST_SAMPLE_STAYS", 1)
    start_s, read = MARK + 5 * HOUR, []
    add(workspace, between(pings, 0, start_s))
    kept, follow = kept_pings(workspace, "stays").height, stored.follow
    monkeypatch.setattr(stored, "follow", lambda *given: read.append(given[2].height) or follow(*given))
    for hour in range(0, 24, 2):
        add(workspace, between(pings, start_s + hour * HOUR, start_s + (hour + 2) * HOUR))
    assert_same(counts(workspace), at_once(between(pings, 0, start_s + DAY)))
    assert max(read) < kept / 4


def test_a_live_count_is_issued_by_the_first_ping_past_its_mark_and_later_ones_change_nothing(
    workspace, pings
):
    add(workspace, between(pings, 0, MARK))
    assert live(counts(workspace), MARK) == []
    add(workspace, one_phone(pings, MARK + 1, where=AWAY))
    assert live(counts(workspace), MARK) == live(at_once(pings), MARK)


@pytest.mark.parametrize("fast_min", [10, 15, 40, 150])
def test_a_phone_with_a_fast_clock_issues_no_count(workspace, pings, fast_min):
    now_s = MARK - fast_min * 60
    batches = [between(pings, 0, now_s), one_phone(pings, *range(now_s, MARK + 1, 60))]
    add(workspace, pl.concat(batches))
    assert live(counts(workspace), MARK) == [None, None]
    batches.append(between(pings, now_s, MARK + 600))
    add(workspace, batches[-1])
    assert min(live(counts(workspace), MARK)) > 10
    assert_same(counts(workspace), at_once(*batches))


@pytest.mark.parametrize(("days_before", "hours"), [(3, 1), (9, 6)])
def test_shards_ingested_apart_give_no_count_until_the_hour_looks_whole(workspace, pings, days_before, hours):
    pings = between(pings, MARK - days_before * DAY, MARK + 60)
    first, *others = shards(between(pings, MARK - hours * HOUR, MARK + 60))
    add(workspace, between(pings, 0, MARK - hours * HOUR), first, first)
    assert live(counts(workspace), MARK) == [None, None]
    add(workspace, *others)
    assert_same(counts(workspace), at_once(pings))


def test_an_hour_whose_shard_was_set_aside_has_no_count_until_that_comes(workspace, pings):
    bad, *good = shards(between(pings, MARK - HOUR, MARK), 8)
    add(workspace, between(pings, MARK - DAY, MARK - HOUR))
    workspace.ingest("pings", good, lacking=len(bad) / sum(map(len, good)), warn=False)
    add(workspace, between(pings, MARK, MARK + HOUR + 60))
    assert [None in live(counts(workspace), MARK + hours * HOUR) for hours in (-1, 0, 1)] == [
        False,
        True,
        False,
    ]
    add(workspace, bad)
    assert_same(counts(workspace), at_once(between(pings, MARK - DAY, MARK + HOUR + 60)))


def test_the_public_gets_no_count_in_the_warm_up_nor_after_a_silence_that_forgets_the_staff(workspace, pings):
    def shown(now_s):
        now = datetime.fromtimestamp(now_s, UTC)
        each = [load_snapshot(workspace.store, now, public=public).outlooks for public in (False, True)]
        return [
            "outpatients" in own and bool((own["outpatients"].as_of_s > now_s - HOUR).any()) for own in each
        ]

    add(workspace, between(pings, 0, MARK - 5 * DAY + 60))
    assert shown(MARK - 5 * DAY + 60) == [True, False]
    add(workspace, between(pings, MARK - 5 * DAY, MARK + 60))
    assert shown(MARK + 60) == [True, True]
    add(workspace, between(pings, MARK - DAY, MARK + 60).with_columns(TIME + 14 * DAY))
    assert shown(MARK + 14 * DAY + 60) == [True, False]


@pytest.mark.parametrize("sent", ["with a file", "alone", "before all"])
def test_a_ping_days_ahead_neither_closes_the_window_nor_adds_hours(workspace, pings, sent):
    old, new = between(pings, MARK - DAY, MARK), between(pings, MARK, MARK + 2 * HOUR)
    stray = one_phone(pings, MARK + 4 * DAY)
    batches = {"with a file": [pl.concat([old, stray])], "alone": [old, stray], "before all": [stray, old]}[
        sent
    ]
    add(workspace, *batches)
    assert not any("older" in reason for reason in add(workspace, new).report.rejected)
    assert_same(counts(workspace), at_once(old, new))


def test_a_log_that_resumes_after_days_is_counted_at_once(workspace, pings):
    add(workspace, between(pings, 0, MARK - 4 * DAY), between(pings, MARK - HOUR, MARK + 60))
    assert None not in live(counts(workspace), MARK)
    assert live(counts(workspace), MARK - HOUR) == [None, None]


def local(pings):
    return pings.with_columns(
        pl.from_epoch(TIME).dt.convert_time_zone(ZONE).dt.to_string("%Y-%m-%d %H:%M:%S")
    )


@pytest.mark.parametrize(("every_min", "from_min"), [(60, 0), (30, 0), (60, 30)])
def test_files_in_local_time_carry_on_through_the_hour_that_repeats(workspace, pings, every_min, from_min):
    edges = range(CHANGE - 2 * HOUR + from_min * 60, CHANGE + 3 * HOUR, every_min * 60)
    files = [between(pings, *edge) for edge in pairwise([CHANGE - DAY, *edges])]
    for file in files:
        add(workspace, local(file), *[local(file)] * (every_min == 60))
    assert_same(counts(workspace), at_once(*files))


@pytest.mark.parametrize("how", ["in shards", "shuffled"])
def test_pings_that_could_be_of_either_pass_give_no_count(workspace, pings, how):
    pings = between(pings, CHANGE - DAY, CHANGE + 3 * HOUR)
    hours = [
        between(pings, *edge) for edge in pairwise([0, CHANGE - HOUR, CHANGE, CHANGE + HOUR, 2 * CHANGE])
    ]
    files = [pings.sample(fraction=1, shuffle=True, seed=0)]
    if how == "in shards":
        files = [hours[0], *shards(hours[1]), *shards(hours[2]), hours[3]]
    reports = [add(workspace, local(file)).report for file in files]
    left_out = sum(rows for report in reports for why, rows in report.rejected.items() if "repeats" in why)
    assert left_out == len(hours[1]) + len(hours[2])
    assert live(counts(workspace), CHANGE) == live(counts(workspace), CHANGE + HOUR) == [None, None]
    assert_same(counts(workspace), at_once(hours[0], hours[3]))

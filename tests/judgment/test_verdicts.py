from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from carecast.judgment.neighbours import nearest
from carecast.judgment.verdicts import judge, judge_alone
from tests.forecasting.made_up import clinic_rates, counts, rates, table


def crowd(days=28, level=100.0, seed=0):
    """People present: each stays about five hours, so one hour's count is close to the last."""
    rng, present, found = np.random.default_rng(seed), int(level), []
    for rate in rates(days, level=level / 5):
        present = rng.binomial(present, 0.8) + rng.poisson(rate)
        found.append(present)
    return np.array(found, float)


def verdicts(values, metric="present", **columns):
    return judge({metric: table(values).with_columns(**columns)})[metric]["verdict"].to_list()


def doubted(values, metric="present", **columns):
    return [at for at, verdict in enumerate(verdicts(values, metric, **columns)) if verdict != "believed"]


def doubted_alone(values):
    values = np.array(values, float)
    return np.flatnonzero(judge_alone(np.arange(len(values)) * 3_600_000_000, values)).tolist()


def latest(readings, neighbours=None):
    judged = judge(readings, neighbours)["present"]
    return dict(judged.group_by("hospital_id").agg(pl.col("verdict").last()).iter_rows())


def stuck(values, readings):
    return np.append(values, [values[-1]] * (readings - 1))


@pytest.mark.parametrize("days", [1, 3, 28])
@pytest.mark.parametrize("wrong", [0, 11, 1180, 99999])
def test_a_mistyped_count_is_unconfirmed_and_then_rejected(days, wrong):
    values = crowd(days)
    assert verdicts([*values, wrong])[-2:] == ["believed", "unconfirmed"]
    assert verdicts([*values, wrong, values[-1] + 1])[-3:] == ["believed", "rejected", "believed"]


def test_a_real_jump_is_believed_once_it_is_borne_out():
    values = crowd()
    assert verdicts([*values, 260])[-1] == "unconfirmed"
    assert doubted([*values, 260, 266]) == []
    assert verdicts([*values, 20, 23])[-2:] == ["unconfirmed"] * 2
    assert doubted([*values, 20, 23, 21]) == []


def test_a_surge_that_builds_and_drains_is_believed_throughout():
    values = crowd()
    values[300:312] *= [1.2, 1.45, 1.7, 2, 2.2, 2.2, 2, 1.8, 1.6, 1.4, 1.25, 1.1]
    assert doubted(values.round()) == []


def test_zeros_do_not_bear_each_other_out():
    values = crowd()
    for zeros in range(1, 8):
        assert "believed" not in verdicts([*values, *[0] * zeros])[-zeros:]
    assert doubted([*values, *[0] * 7, 65, 70]) == list(range(len(values), len(values) + 7))


@pytest.mark.parametrize("start", [0, 300, 642])
def test_a_stretch_ten_times_too_high_is_never_believed(start):
    values = crowd()
    values[start : start + 30] *= 10
    assert doubted(values) == list(range(start, start + 30))


def test_a_level_that_lasts_over_a_week_is_the_new_level():
    values = crowd(56)
    values[-8 * 24 :] *= 10
    assert doubted(values) == []


def test_an_impossible_count_needs_no_history():
    assert verdicts([99999]) == ["unconfirmed"]
    assert verdicts([5, 60, 8]) == ["believed"] * 3


def test_arrivals_may_leap_and_come_back():
    values = counts(rates(28, level=30))
    values[300], values[420] = 120, 0
    assert doubted(values, "arrivals") == []
    values[500] = 9999
    assert doubted(values, "arrivals") == [500]


def test_the_jumps_of_a_count_from_a_log_are_real():
    values = [*crowd(), 0]
    assert doubted(values, derived=True) == []


def test_a_standstill_is_frozen_by_the_fourth_reading_unless_the_other_count_moves():
    present, waiting = crowd(), crowd(level=30, seed=1)
    both = {"present": table(stuck(present, 4)), "waiting": table(stuck(waiting, 4))}
    assert judge(both)["present"]["verdict"].to_list()[-5:] == ["believed"] * 2 + ["frozen"] * 3
    assert judge(both)["waiting"]["verdict"][-1] == "frozen"
    assert latest({"present": both["present"]}) == {"a": "frozen"}
    assert latest({"present": table(stuck(present, 3))}) == {"a": "believed"}
    moving = table([*waiting, *waiting[-1] + np.arange(1, 10)])
    assert latest({"present": both["present"], "waiting": moving[:-6]}) == {"a": "believed"}
    assert latest({"present": table(stuck(present, 10)), "waiting": moving}) == {"a": "frozen"}


def test_a_small_department_is_frozen_when_its_neighbours_stop_with_it():
    def region(stopped):
        """Four hospitals in the north, of which the first is small, and twelve in the south."""
        parts = []
        for n in range(16):
            values = crowd(level=40 if n else 3, seed=n)
            parts.append(table(stuck(values[:-3], 4) if n in stopped else values, name=f"h{n}"))
        return {"present": pl.concat(parts)}

    near = nearest(tuple((f"h{n}", 50.0 if n < 4 else 45.0, n / 100) for n in range(16)))
    assert {"h1", "h2", "h3"} < set(near["h0"])
    assert latest(region([0]), near)["h0"] == "believed"
    assert latest(region([0, 12, 13, 14]), near)["h0"] == "believed"
    assert latest(region([0, 1, 2, 3]), near)["h0"] == "frozen"
    assert set(latest(region(range(16))).values()) == {"frozen"}


@pytest.mark.parametrize("metric", ["present", "arrivals"])
@pytest.mark.parametrize("seed", range(3))
def test_quiet_and_closed_hours_are_believed(metric, seed):
    clinic = clinic_rates(200)
    clinic[24 * 70 : 24 * 71] = 0  # A Monday off.
    for expected in (clinic, clinic_rates(3), rates(400, level=0.4), rates(400, level=0.01)):
        assert doubted(counts(expected, seed), metric) == []
        assert doubted_alone(counts(expected, seed)) == []


def test_a_clinic_that_does_not_open_is_frozen_that_morning():
    values = counts(clinic_rates(56 + 2))
    values[-24:] = 0
    assert verdicts(values[:-16])[-1] == "believed"
    assert verdicts(values[:-9])[-1] == "frozen"


def test_an_hourly_source_read_every_quarter_hour_is_believed():
    rows = pl.concat(table(crowd(seed=n).repeat(4), per_day=96, name=f"h{n}") for n in range(10))
    assert (judge({"present": rows})["present"]["verdict"] == "believed").mean() > 0.995


def test_a_wait_that_rests_at_its_ceiling_every_night_is_believed():
    waits = np.minimum(counts(rates(28, level=280)) // 30 * 30, 300)
    assert doubted(waits, "wait_min") == []
    assert verdicts([*waits, *[150] * 30], "wait_min")[-1] == "frozen"


def test_a_withdrawn_wait_says_so_and_changes_no_other_verdict():
    rows = table([*crowd(), 1, 9000]).with_columns(pl.col("value").replace(1, None))
    judged = judge({"wait_min": rows, "present": rows.clear()})["wait_min"]
    assert judged["verdict"].to_list()[-3:] == ["believed", "withdrawn", "unconfirmed"]
    assert (judged["reason"].is_null() == (judged["verdict"] == "believed")).all()


def test_a_count_that_never_varies_is_frozen_only_when_it_cannot_be_true():
    assert doubted([30] * 24 * 14) == doubted([0] * 48) == doubted([0] * 24 * 14, "waiting") == []
    assert verdicts([0] * 24 * 4)[-1] == verdicts([30] * 24 * 56)[-1] == "frozen"


def test_stand_ins_for_small_counts_are_not_repeats():
    values = [*crowd(level=25), 12, *[5] * 6]
    assert verdicts(values)[-1] == "frozen"
    assert verdicts(values, masked=pl.col("value") == 5)[-1] == "believed"


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_the_rows_changes_nothing(seed):
    parts = [stuck(crowd(9), 9), [*crowd(9, seed=1), 0], crowd(5, 3), [7]]
    rows = pl.concat(table(values, name=f"h{n}") for n, values in enumerate(parts))
    shuffled = rows.sample(fraction=1, shuffle=True, seed=seed)
    expected = judge({"present": rows, "waiting": rows[:300]})["present"]
    assert {"frozen", "unconfirmed"} < set(expected["verdict"])
    assert judge({"waiting": rows[:300].reverse(), "present": shuffled})["present"].equals(expected)


@pytest.mark.parametrize("days", [3, 30, 400])
def test_alone_a_busy_feed_that_sticks_is_frozen_after_its_first_reading(days):
    values = counts(rates(days, level=40))
    values[-14:] = 49
    assert doubted_alone(values) == list(range(len(values) - 13, len(values)))


def test_alone_outages_that_write_zero_do_not_vouch_for_each_other():
    values = counts(rates(90, level=40))
    values[300:340] = values[1200:1240] = 0
    assert set(doubted_alone(values)) | {300, 1200} == {*range(300, 340), *range(1200, 1240)}


def test_alone_a_constant_or_nearly_constant_series_is_believed():
    values = np.full(3000, 5.0)
    assert doubted_alone(values) == []
    values[[100, 400, 900, 950, 1500]] = 40
    assert doubted_alone(values) == []


def test_alone_a_small_department_that_sticks_for_days_is_frozen():
    values = counts(rates(60, level=1.5))
    values[-72:] = 1
    assert set(range(len(values) - 71, len(values))) <= set(doubted_alone(values))


@pytest.mark.parametrize("days", [3, 28])
def test_alone_a_busy_feed_that_moves_slowly_is_frozen_within_two_days(days):
    slow = np.round(20 + 3 * np.sin(np.arange(24 * days) * 2 * np.pi / 24))
    assert doubted_alone(slow) == []
    assert doubted_alone([*slow, *[21] * 24]) == list(range(len(slow) + 1, len(slow) + 24))


def test_quebecs_real_outages(data):
    hospitals = pl.read_csv(data / "quebec/hospitals.csv", schema_overrides={"id": pl.String})
    near = nearest(tuple(hospitals.select("id", "lat", "lon").iter_rows()))
    rows = pl.read_parquet(data / "quebec/hourly.parquet")

    def at(*time):
        known = rows.filter(pl.col("time").is_between(datetime(*time) - timedelta(weeks=8), datetime(*time)))
        return latest({m: known.select("hospital_id", "time", value=m) for m in ("present", "waiting")}, near)

    haut_richelieu, petite_nation = "51229045", "51219491"
    assert [at(2024, 4, 16, hour)[haut_richelieu] for hour in (0, 1, 7, 8)] == [
        *("believed", "unconfirmed", "frozen", "believed")
    ]
    assert at(2025, 4, 25, 5)[petite_nation] == "believed"  # It closes at night.
    assert at(2025, 4, 26, 14)[petite_nation] == at(2025, 4, 29, 10)[petite_nation] == "frozen"
    saguenay = hospitals.filter(pl.col("region").str.starts_with("Saguenay"))["id"]
    morning = at(2024, 2, 3, 9)
    assert [morning[id_] for id_ in saguenay] == ["frozen"] * 6


@pytest.mark.parametrize("seed", range(40))
def test_any_jumble_of_readings_gets_verdicts_that_fit_their_place(seed):
    rng = np.random.default_rng(seed)

    def jumble(name):
        kinds = rng.choice([0, 0, 1, 7, 30, 33, 120, 900, 99999, -1], rng.integers(1, 40))
        values = kinds.repeat(rng.choice([1, 1, 1, 2, 5, 60], len(kinds)))[: rng.choice([1, 2, 30, 999])]
        rows = table(values, per_day=int(rng.choice([1, 24, 96])), name=name)
        return rows.with_columns(pl.col("value").replace(-1, None), derived=bool(rng.random() < 0.2))

    given = {m: pl.concat(map(jumble, "abcd"[rng.integers(4) :])) for m in ("present", "waiting", "wait_min")}
    for metric, judged in judge(given, {"a": ["b", "z"], "d": ["c"]}).items():
        assert judged.drop("verdict", "reason").equals(given[metric])
        assert ((judged["verdict"] == "withdrawn") == judged["value"].is_null()).all()
        rows = judged.drop_nulls("value").with_columns(
            repeats=(pl.col("value") == pl.col("value").shift()).over("hospital_id").fill_null(False),
            outlived=(pl.col("verdict") == "believed").cum_max(reverse=True).over("hospital_id"),
        )
        assert (
            rows.filter(verdict="frozen")["repeats"].all()
            and rows.filter(verdict="rejected")["outlived"].all()
        )
        assert not rows.filter(verdict="unconfirmed")["outlived"].any()


def test_an_hours_count_from_two_sources_is_one_reading():
    def twice_lately(values):
        archive = table(values)
        feed = archive.tail(10).with_columns(pl.col("time") + timedelta(minutes=45))
        return latest({"present": pl.concat([archive, feed])}).popitem()[1]

    assert twice_lately(stuck(crowd(), 2)) == "believed"
    assert twice_lately(stuck(crowd(), 6)) == "frozen"
    assert twice_lately(np.append(crowd(), 11)) == "unconfirmed"

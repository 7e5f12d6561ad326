"""Faulty readings, from the ingest to what patients, managers and monitors see."""

import re
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from carecast.errors import InputError
from carecast.hospitals import Hospital, Hospitals
from carecast.recommend.crowding import measure_crowding
from carecast.recommend.outlook import Outlook
from carecast.series.usual import on_ordinary_days
from carecast.workspace import Workspace
from tests.judgment.test_verdicts import crowd, stuck
from tests.web.sites import NOON, client
from tests.web.test_ops_pages import console

HOUR = timedelta(hours=1)
USUAL = crowd(22)[:-11]
"""To the middle of a busy afternoon."""


def rows_of(end=NOON, **series):
    return pl.concat(
        pl.DataFrame(
            {
                "hospital_id": id_,
                "time": [end - back * HOUR for back in range(len(values))][::-1],
                "value": np.array(values, float),
            }
        ).drop_nans("value")
        for id_, values in series.items()
    )


def region(folder, **series):
    ids = list(series) or ["a"]
    hospitals = pl.DataFrame(
        {"id": ids, "name": ids, "lat": 45.0, "lon": np.arange(len(ids)) / 100 - 73, "emergency": "yes"}
    )
    made = Workspace.create(folder, hospitals, "America/Toronto")
    if series:
        add(made, **series)
    return made


def add(made, metric="present", end=NOON, **series):
    made.ingest("series", rows_of(end, **series), now=NOON, metric=metric, warn=False)


def watched(made, now=NOON):
    return {row["hospital_id"]: row for row in made.watch(now).hospitals.to_dicts()}


def gauge(made, now=NOON):
    return float(
        re.search(r"^carecast_reading_age_seconds (\S+)", client(made, now).get("/metrics").text, re.M)[1]
    )


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    inflated, doubled = USUAL.copy(), USUAL.copy()
    inflated[100:130] *= 10
    # It creeps in and out, so that no single step gives it away.
    doubled[96:168] = (doubled[96:168] * np.interp(range(72), [0, 12, 60, 71], [1, 2.5, 2.5, 1])).round()
    made = region(
        tmp_path_factory.mktemp("faulty"),
        sound=USUAL,
        zero=[*USUAL[:-1], 0],
        huge=[*USUAL[:-1], 99999],
        surge=[*USUAL[:-2], 300, 310],
        stuck=stuck(USUAL[:-7], 8),
        inflated=inflated,
        doubled=doubled,
    )
    add(made, "waiting", huge=[*crowd(22, 30, seed=1)[:-15], 22, 16, 12, 11])
    made.update(NOON)
    return made


@pytest.mark.parametrize("id_", ["zero", "huge", "stuck"])
def test_a_doubted_reading_gives_patients_no_figure(faulty, id_):
    site = client(faulty)
    listed = {own["hospital_id"]: own for own in faulty.recommend(45, -73, now=NOON).to_dicts()}
    assert listed["sound"]["crowding_word"] and listed[id_]["crowding_word"] is None
    page = site.get(f"/hospitals/{id_}").text
    assert "no recent data" in page.lower() and "99999" not in page.replace(",", "")
    assert "99999" not in site.get(f"/api/v1/hospitals/{id_}").raise_for_status().text


def test_an_unconfirmed_reading_moves_no_forecast_and_raises_no_warning(faulty):
    coming = (
        faulty.export("forecasts")
        .filter(metric="present")
        .group_by("hospital_id")
        .agg(pl.col("mean").first())
    )
    coming = dict(coming.iter_rows())
    assert [coming["zero"], coming["huge"]] == pytest.approx([coming["sound"]] * 2, rel=0.15)
    assert "stuck" not in coming
    seen = watched(faulty)
    assert [seen["zero"][name] for name in ("freshness", "value", "alert")] == [
        "unconfirmed",
        None,
        "unknown",
    ]
    assert [seen["huge"][name] for name in ("stopped", "alert")] == ["present", "unknown"]
    assert (seen["surge"]["value"], seen["surge"]["alert"]) == (310, "over")


@pytest.mark.parametrize("id_", ["inflated", "doubled"])
def test_a_few_days_of_nonsense_move_no_yardstick(faulty, id_):
    seen, listed = watched(faulty), faulty.recommend(45, -73, now=NOON)
    crowding = dict(listed.select("hospital_id", "crowding").iter_rows())
    assert seen[id_]["threshold"] == pytest.approx(seen["sound"]["threshold"], rel=0.03)
    assert crowding[id_] == pytest.approx(crowding["sound"], rel=0.05)


def test_a_weekly_peak_and_a_new_level_do_set_the_yardstick():
    time_s, values = np.arange(56 * 24) * 3600.0, crowd(56)
    weekly = values * np.where(time_s // 86_400 % 7 == 2, 3, 1)
    lasting = values * np.where(time_s >= 46 * 86_400, 3, 1)
    once = values * np.where(time_s // 86_400 == 30, 3, 1)
    kept = on_ordinary_days(
        np.arange(3).repeat(len(time_s)), np.tile(time_s, 3), np.r_[weekly, once, lasting]
    )
    assert (~kept).reshape(3, -1).sum(axis=1).tolist() == [0, 24, 0]


def test_one_hospitals_nonsense_makes_no_other_quiet():
    hospitals = Hospitals(Hospital(id=str(n), name=str(n), lat=45, lon=7, doctors=4) for n in range(4))
    outlook = Outlook.unknown(4, 0)
    outlook.usual[:], outlook.as_of_s[:], outlook.fresh_until_s[:] = [30, 40, 50, 9000], 0, 1
    assert measure_crowding(hospitals, {"present": outlook}, {}, 0).yardstick[:3].tolist() == [40] * 3


def test_readings_stay_as_they_came_and_the_console_says_what_is_doubted(faulty, cli):
    assert faulty.export("readings")["value"].max() == 99999
    with faulty.figures(NOON, 28, "inflated") as figures:
        assert figures.doubted().select("verdict", "readings").rows() == [("rejected", 30)]
    present = faulty.status(NOON).feeds[0]
    assert (present.unconfirmed, present.frozen) == (["zero", "huge"], ["stuck"])
    assert "sudden fall" in present.reasons["zero"]
    assert (
        "not yet confirmed: zero, huge"
        in cli("status", "-w", faulty.folder, "--now", NOON.isoformat()).stdout
    )
    site = console(faulty, now=NOON)
    assert "Unconfirmed" in site.get("/ops").text
    assert "A sudden fall that later readings have yet to bear out." in site.get("/ops/feeds").text
    page = site.get("/ops/hospitals/huge").text
    assert "Patients present: unconfirmed" in page
    assert "99,999" in page and "far above anything that this hospital has had" in page


def test_the_age_of_readings_shows_an_outage_that_leaves_one_feed_going(tmp_path):
    made = region(tmp_path, **{f"h{n}": [*crowd(3, seed=n), *[np.nan] * 6] for n in range(12)})
    assert gauge(made, NOON - 6 * HOUR) == 0
    add(made, h0=crowd(1)[-6:])
    assert gauge(made) == 6 * 3600


def test_a_stopped_count_is_named_while_another_goes_on(tmp_path):
    made = region(tmp_path, a=[*crowd(5), *[np.nan] * 6])
    add(made, "waiting", a=crowd(6, 30)[:-18])
    made.update(NOON)
    assert gauge(made) == 6 * 3600
    page = console(made, now=NOON).get("/ops").text
    assert "Patients present: no recent data" in page and ">Unlikely<" not in page


def test_a_department_that_closes_at_night_is_no_outage(tmp_path):
    values = crowd(21)
    values[np.arange(len(values)) % 24 < 14] = np.nan
    made = region(tmp_path, a=values)
    for hours, state, age_h in [(8, "closed", 0), (15, "closed", 1), (20, "stale", 6)]:
        now = NOON + hours * HOUR
        assert (watched(made, now)["a"]["freshness"], gauge(made, now)) == (state, age_h * 3600)


def test_utc_stamps_with_no_offset_are_refused_with_the_cause(tmp_path):
    made, rows = region(tmp_path), rows_of(a=crowd(2))
    unmarked = rows.with_columns(pl.col("time").dt.replace_time_zone(None))
    with pytest.raises(InputError, match=r'5\.0 hours into the future.*in UTC.*timezone="UTC"'):
        made.ingest("series", unmarked, now=NOON, metric="present")
    assert made.status(NOON).feeds == []
    made.ingest("series", unmarked, now=NOON, metric="present", timezone="UTC")
    assert watched(made)["a"]["as_of"] == NOON


def test_one_row_in_the_future_is_left_out_alone(tmp_path):
    made = region(tmp_path, a=[20, 22], b=[30, 31], c=[9, 8])
    rows = pl.concat([rows_of(a=[20, 22], b=[30, 31]), rows_of(NOON + 4 * HOUR, c=[7])])
    made.ingest("series", rows, now=NOON, metric="present", warn=False)
    assert made.export("readings")["time"].max() == NOON


def test_no_public_verdict_tells_one_small_count_from_another(tmp_path):
    def public(small):
        values = crowd(9, 30).clip(11)
        values[[-40, -1]], values[[-41, -39, -2]] = small, 24
        made = region(tmp_path / str(small), a=values)
        made.update(NOON)
        with made.figures(NOON, 7, "a") as figures:
            doubted = figures.doubted().height
        return doubted, client(made).get("/api/v1/hospitals/a").raise_for_status().text

    (doubted, one), (believed, ten) = public(1), public(10)
    assert (doubted, believed) == (2, 0) and one == ten


@pytest.mark.parametrize("seed", range(3))
def test_any_split_order_and_repetition_gives_the_same_answers(tmp_path, seed):
    series = {
        "a": [*crowd(4)[1:], 0],
        "b": stuck(crowd(4, seed=1)[:-5], 6),
        "c": crowd(4, 5),
        "d": crowd(4, 50),
    }
    series["d"][50:53] = 999

    def answers(made):
        made.update(NOON)
        with made.figures(NOON, 7) as figures:
            verdicts = figures.readings().rows()
        tables = made.recommend(45, -73, now=NOON), made.watch(NOON).hospitals, made.export("forecasts")
        return verdicts, [table.rows() for table in tables]

    whole, rng, rows = region(tmp_path / "whole", **series), np.random.default_rng(seed), rows_of(**series)
    apart = Workspace.create(tmp_path / "apart", whole.export("hospitals"), "America/Toronto")
    part = rng.integers(4, size=rows.height) if seed else np.arange(rows.height) % 96 // 24
    for number in rng.permutation([0, 1, 2, 3, 1, 3]):
        shuffled = rows.filter(part == number).sample(fraction=1, shuffle=True, seed=seed)
        apart.ingest("series", shuffled, now=NOON, metric="present", warn=False)
    assert answers(apart) == answers(whole)


def test_the_console_shows_a_posted_wait_by_its_bounds_and_a_withdrawn_one_as_no_outage(tmp_path):
    made = region(tmp_path, a=[np.nan, 20], b=[np.nan, 20])
    made.undo()
    posted = pl.DataFrame(
        {
            "hospital_id": ["a", "b", "b"],
            "time": [NOON, NOON - HOUR, NOON],
            "wait": ["5+ hr 0 min", "2 hr 5 min", "Closed until 10:00 AM"],
        }
    )
    made.ingest("series", posted, now=NOON, metric="wait_min", columns={"value": "wait"}, warn=False)
    page = console(made, now=NOON).get("/ops").text
    assert "<b>over 300</b>" in page and "Withdrawn" in page and "125" not in page
    assert gauge(made) == 0


def test_a_place_that_stays_empty_after_its_closed_night_is_not_quiet(tmp_path):
    day = np.array([0] * 9 + [9, 12, 14, 13, 15, 12, 11, 9, 8] + [0] * 6)
    days = np.tile(day, 21) + np.random.default_rng(0).integers(0, 3, 21 * 24) * (np.tile(day, 21) > 0)
    made, morning = region(tmp_path / "w", a=USUAL, shut=[], few=[]), NOON.replace(hour=9, minute=0)
    add(made, end=morning, shut=[*days, *[0] * 10], few=[*days, *[0] * 9, 2])
    shut, few = (made.conditions(id_, morning + HOUR / 2) for id_ in ("shut", "few"))
    assert (shut.crowding_word, shut.freshness) == (None, "stale")
    assert few.crowding_word == "quiet"
    assert made.conditions("shut", morning - 5 * HOUR).may_be_closed


def test_a_forecast_from_readings_that_were_undone_is_not_used_and_is_made_again(tmp_path):
    made = region(tmp_path / "w", a=USUAL)
    before = made.outlook("a", NOON)
    made.ingest("series", rows_of(a=(USUAL * 0.6).round()), metric="present", overwrite=True, warn=False)
    made.update(NOON)
    made.undo()
    assert made.outlook("a", NOON).equals(before)
    made.update(NOON)
    issued = made.outlook("a", NOON)
    assert issued["count_q10"].count()
    assert issued["count"].mean() == pytest.approx(before["count"].mean(), rel=0.1)
    add(made, "wait_min", a=[10])
    made.undo()
    assert made.outlook("a", NOON).equals(issued)

from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import carecast
from benchmarks.wait_logs import FIRST_DAY, as_visits, booked_log, ciw_log, walk_in_log
from carecast import CarecastWarning, InputError, WaitModel
from carecast.readers.visits import read_visits
from carecast.tabular.options import ReadOptions
from carecast.times import DAY_MS, MINUTE_MS, to_ms
from carecast.visits.log import known_at
from carecast.waits.cases import before_appointment
from carecast.waits.model import FittedWaits

pytestmark = pytest.mark.filterwarnings("ignore::carecast.errors.CarecastWarning")
WAITS = ["wait_min_q10", "wait_min", "wait_min_q90"]


@pytest.fixture(scope="module")
def clinic():
    visits = booked_log(40, 0)
    return visits, WaitModel().fit(known_at(visits, to_ms(FIRST_DAY + timedelta(days=28))))


@pytest.fixture(scope="module")
def walk_in():
    visits = walk_in_log(12, 0, timezone="Europe/Paris")
    return visits, WaitModel().fit(visits[:1400])


def errors(found, moment):
    return dict(found.scores.filter(moment=moment).select("model", "mae_min").iter_rows())


@settings(max_examples=8)
@given(st.integers(29 * 24, 39 * 24), st.integers(1, 90))
def test_changing_later_events_changes_no_earlier_prediction(clinic, hours, shift_min):
    visits, model = clinic
    cut = FIRST_DAY + timedelta(hours=hours)
    late = pl.col("started_at") > cut
    delayed = visits.with_columns(
        started_at=pl.when(late)
        .then(pl.col("started_at") + timedelta(minutes=shift_min))
        .otherwise("started_at")
    )
    earlier = visits.filter(pl.coalesce("arrived_at", "scheduled_at") <= cut)
    earlier = pl.col("visit_id").is_in(earlier["visit_id"].to_list())
    expected = model.predict(visits).filter(earlier)
    for changed in (delayed, known_at(visits, to_ms(cut))):
        assert_frame_equal(model.predict(changed).filter(earlier), expected, rel_tol=1e-9)


def test_every_visit_gets_an_ordered_range_and_no_start_before_it_is_there(clinic):
    visits, model = clinic
    found = model.predict(visits)
    assert found["visit_id"].equals(visits["visit_id"])
    assert (np.diff(found.select(WAITS).to_numpy(), prepend=0) >= 0).all()
    assert (found["start_at"] >= visits["arrived_at"].fill_null(visits["scheduled_at"])).all()


def test_on_a_ciw_queue_ranges_hold_and_every_moment_beats_the_rules():
    found = WaitModel().evaluate(ciw_log(35, 0))
    own = found.scores.filter(model="auto")
    assert 0.77 <= own.filter(moment="at arrival")["coverage"].item() <= 0.84
    assert own.height == 4
    for moment in own["moment"]:
        assert min(errors(found, moment).items(), key=lambda item: item[1])[0] == "auto"


def test_waits_of_seconds_are_learned_and_covered(monkeypatch):
    visits = walk_in_log(4, 1, care_min=2).with_columns(pl.col(pl.Datetime).dt.truncate("1s"))
    monkeypatch.setattr("carecast.waits.evaluation.MOMENTS", ["arrival"])
    found = WaitModel().evaluate(visits)
    assert 0.77 <= found.scores["coverage"][0] <= 0.84
    assert errors(found, "at arrival")["auto"] < 0.6 * errors(found, "at arrival")["rolling-mean"]


@pytest.mark.parametrize(("site", "to_beat"), [("f1", 6.66), ("f2", 15.57)])
def test_real_logs(data, site, to_beat):
    visits = read_visits(data / "mgh" / f"{site}.csv", ReadOptions()).frame
    days = visits["arrived_at"].dt.truncate("1d").unique().sort()
    later = visits["arrived_at"] >= days[len(days) * 3 // 4]
    model = FittedWaits.fit(visits.filter(~later), moments=["arrival"])
    actual = (visits["started_at"] - visits["arrived_at"]).dt.total_seconds() / 60
    scored = model.at_arrival(visits).with_columns(actual=actual).filter(later, pl.col("actual") >= 0)
    assert (scored["wait_min"] - scored["actual"]).abs().mean() < to_beat
    assert 0.77 <= scored["actual"].is_between(scored["wait_min_q10"], scored["wait_min_q90"]).mean() <= 0.84


def test_order_times_help_a_day_ahead():
    visits = booked_log(90, 1)
    split = to_ms(FIRST_DAY + timedelta(days=67))

    def error(visits):
        model = FittedWaits.fit(known_at(visits, split), moments=["booking"])
        queues = model.queues(visits)
        log = queues.log
        rows = np.flatnonzero(log.seen & (log.scheduled > split + DAY_MS))
        found = model.answer("booking", queues, before_appointment(log, rows, log.scheduled[rows] - DAY_MS))
        return np.abs(found[0] - (log.started - log.scheduled)[rows] / MINUTE_MS).mean()

    assert error(visits) < 0.95 * error(visits.with_columns(ordered_at=pl.lit(None, pl.Datetime)))


def test_auto_gives_the_median_when_there_is_nothing_to_learn():
    rng = np.random.default_rng(0)
    arrived = np.sort(rng.uniform(0, 30 * 1440, 1500))
    waits = rng.exponential(10, 1500)
    visits = as_visits(arrived_at=arrived, started_at=arrived + waits)
    model = WaitModel().fit(visits)
    assert model.metrics_.filter(moment="arrival")["model"].item() == "median"
    np.testing.assert_allclose(model.predict(visits)["wait_min"], np.median(waits), atol=1e-3)


@pytest.mark.parametrize("name", ["auto", "boosted-svr", "paper", "compact-forest", "median", "rolling-mean"])
def test_each_model_survives_its_file(name, tmp_path):
    # The other two moments are learned in the same two ways: on the wait's root, and on the wait.
    visits = walk_in_log(2, 2)
    fitted = FittedWaits.fit(visits, name, ["arrival", "walk_in"])
    fitted.save(tmp_path / "model")
    model = carecast.load_model(tmp_path / "model")
    assert model.metrics_["model"][0] == name
    assert_frame_equal(model.predict(visits), fitted.at_arrival(visits))


def test_a_model_of_all_moments_survives_its_file(walk_in):
    visits, model = walk_in
    assert_frame_equal(
        WaitModel.load(model.to_bytes()).predict_walk_in(visits), model.predict_walk_in(visits)
    )


def test_the_smoother_lowers_the_error_and_survives_its_file():
    visits, split = booked_log(100, 5), FIRST_DAY + timedelta(days=70)
    model = FittedWaits.fit(known_at(visits, to_ms(split)), moments=["arrival"])
    fitted = FittedWaits.load(model.to_bytes())
    trees = replace(fitted, predictors=fitted.predictors.copy())
    trees.predictors["arrival"] = replace(fitted.predictors["arrival"], smoother=None)
    later = visits.filter(pl.col("arrived_at") > split)
    assert_frame_equal(fitted.at_arrival(later), model.at_arrival(later))
    smoothed, plain = (
        (each.at_arrival(later)["start_at"] - later["started_at"]).abs().mean() for each in (fitted, trees)
    )
    assert smoothed < plain


def test_the_rolling_mean_is_of_the_last_ten_starts():
    arrived = np.arange(40) * 100.0
    visits = as_visits(arrived_at=arrived, started_at=arrived + np.arange(40))
    assert WaitModel("rolling-mean").fit(visits).predict(visits)["wait_min"][-1] == pytest.approx(33.5)


def test_a_live_answer_is_the_one_that_the_log_gives_later(walk_in):
    visits, model = walk_in
    row = visits.height - 20
    live = model.live(visits, visits["arrived_at"][row] - timedelta(milliseconds=1))
    expected = model.predict(visits).select("wait_min", "wait_min_q10", "wait_min_q90").row(row)
    assert live.arriving()[1:] == pytest.approx(expected)


def test_those_waiting_get_the_time_left(walk_in):
    visits, model = walk_in
    now = visits.sort(pl.col("started_at") - pl.col("arrived_at"))["arrived_at"][-1]
    waiting = model.predict_waiting(visits, now)
    expected = visits.filter(pl.col("arrived_at") <= now, pl.col("started_at") > now)
    assert waiting["visit_id"].equals(expected["visit_id"])
    assert (waiting["start_at"] >= now).all()
    np.testing.assert_allclose(waiting["wait_min"], waiting["waited_min"] + waiting["left_min"])


def test_bookings_to_come_start_no_earlier_than_their_appointment(clinic):
    visits, model = clinic
    now = FIRST_DAY + timedelta(days=38)
    expected = visits.filter(pl.col("ordered_at") <= now, pl.col("scheduled_at") >= now)
    found = model.predict_booked(visits, now)
    assert found["visit_id"].equals(expected["visit_id"])
    assert (found["start_at"] >= expected["scheduled_at"]).all()
    assert model.predict_waiting(visits, now).is_empty()
    assert model.predict_walk_in(visits, [180, 720], now)["time"].to_list() == [now + timedelta(hours=12)]


def test_a_log_with_only_appointments_and_starts():
    visits = booked_log(10, 3).drop("arrived_at").drop_nulls("started_at")
    found = WaitModel().fit(visits).predict(visits.to_pandas())
    assert (found["start_at"].to_numpy() >= visits["scheduled_at"].to_numpy()).all()


def test_short_and_faulty_logs_are_explained():
    arrived = np.arange(30) * 10.0
    started = np.concatenate([arrived[:2] - 5, [np.nan], arrived[3:] + 4])
    visits = as_visits(arrived_at=arrived, started_at=started)
    with pytest.warns(CarecastWarning, match="2 started before arriving; 1 still waiting.*too short"):
        assert WaitModel().fit(visits).predict(visits)["wait_min"].to_list() == [4] * 30
    with pytest.raises(InputError, match="too short to learn from: 5 of its 8"):
        WaitModel().fit(visits[:8])
    with pytest.raises(InputError, match="too short to evaluate"):
        WaitModel().evaluate(visits)


def test_a_log_unlike_the_training_log_is_refused(walk_in, clinic):
    with pytest.raises(InputError, match="trained with ended_at"):
        walk_in[1].predict(walk_in[0].drop("ended_at"))
    with pytest.raises(InputError, match="trained with scheduled_at"):
        clinic[1].predict(clinic[0].drop_nulls("arrived_at").drop("scheduled_at"))
    with pytest.raises(InputError, match="without an offset"):
        clinic[1].predict_waiting(clinic[0], "2025-02-01T10:00+01:00")


def test_the_times_of_those_who_left_unseen_do_not_pass_for_ends(walk_in):
    visits, model = walk_in
    unseen = pl.col("visit_id") == "7"
    one_left = visits.with_columns(
        left_at=pl.when(unseen).then("started_at"), started_at=pl.when(~unseen).then("started_at")
    )
    with pytest.raises(InputError, match="trained with ended_at"):
        model.predict(one_left.drop("ended_at"))
    ended_by_leaving = visits.with_columns(left_at="ended_at").drop("ended_at")
    assert_frame_equal(model.predict(ended_by_leaving), model.predict(visits))


@pytest.mark.parametrize("label", ["service", "priority"])
def test_labels_match_in_any_case_and_new_ones_are_reported(label):
    arrived = np.arange(40) * 100.0
    times = {"arrived_at": arrived, "started_at": arrived + np.tile([5, 50], 20)}
    model = WaitModel("median").fit(as_visits(**times, **{label: ["Red", "Green"] * 20}))
    with pytest.warns(CarecastWarning, match=rf"not learned the {label} of 10 of 40 visits \(Blue\)"):
        found = model.predict(as_visits(**times, **{label: ["RED", "green", "RED", "Blue"] * 10}))
    assert found["wait_min"][:4].to_list() == [5, 50, 5, 27.5]


def test_asking_long_after_the_log_ends_is_reported(walk_in):
    visits, model = walk_in
    with pytest.warns(CarecastWarning, match="log ends 5.0 hours before"):
        model.predict_walk_in(visits, [0], visits["ended_at"].max() + timedelta(hours=5))


def test_no_name_or_id_is_in_a_model_file():
    visits = walk_in_log(1, 0).with_columns(visit_id="card-" + pl.col("visit_id"), name=pl.lit("Ada Quill"))
    content = WaitModel().fit(visits).to_bytes()
    assert b"card-" not in content
    assert b"Quill" not in content


def test_a_model_remembers_how_its_log_was_read(tmp_path):
    rows = [f"p{n},{n % 2},02/01/2027 {n // 2}:00,{20 if n % 2 else 90}" for n in range(40)]
    (path := tmp_path / "log.csv").write_text("\n".join(["patient,unit,in,delay", *rows]) + "\n")
    options = {"columns": {"arrived_at": "in", "wait_min": "delay"}, "date_order": "dmy"}
    saved = WaitModel("median").fit(path, where=["unit=1", "patient!=p7"], **options).to_bytes()
    assert b"p7" not in saved
    model = WaitModel.load(saved)
    with pytest.warns(CarecastWarning, match=r'remembered options: columns=.*unit=1.*date_order="dmy"'):
        predicted = model.predict(path)
    assert predicted["start_at"].dt.strftime("%d %b %M").to_list() == ["02 Jan 20"] * 20
    with pytest.warns(CarecastWarning, match="not used"):
        assert model.predict(path, afresh=True, **options).height == 40
    other = pl.DataFrame({"arrived_at": ["2027-01-03 09:00"], "started_at": ["2027-01-03 09:20"]})
    assert model.predict(other).height == 1


def test_the_papers_model_is_scored_beside_a_single_svr(monkeypatch):
    def errors():
        scores = carecast.WaitModel("paper").evaluate(walk_in_log(6, 0)).scores.filter(moment="at arrival")
        return dict(scores.select("model", "mae_min").rows())

    boosted = errors()
    monkeypatch.setattr(carecast.BoostedSVR.__init__, "__defaults__", (1,))
    assert boosted["single-svr"] == pytest.approx(errors()["paper"])
    assert boosted["single-svr"] != boosted["paper"]

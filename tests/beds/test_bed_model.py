import warnings
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import carecast
from benchmarks.bed_logs import department_log
from benchmarks.wait_logs import FIRST_DAY
from carecast.beds.distribution import AdmissionDistribution
from carecast.errors import CarecastWarning, InputError

SPLIT = FIRST_DAY + timedelta(days=21)
NOON = SPLIT + timedelta(days=9, hours=12)
TIMES = ("triaged_at", "started_at", "decided_at", "ended_at")
FEATURES = ["age", "complaint"]


@pytest.fixture(scope="module")
def log():
    return department_log(70, seed=3, a_day=120)


@pytest.fixture(scope="module")
def model(log):
    return carecast.BedModel(FEATURES).fit(log, until=SPLIT)


def as_it_stood(log, now):
    past = log.filter(pl.col("arrived_at") <= now)
    return past.with_columns(
        *(pl.when(pl.col(name) <= now).then(name) for name in TIMES),
        outcome=pl.when(pl.col("ended_at") <= now).then("outcome"),
        priority=pl.when(pl.col("triaged_at") <= now).then("priority"),
    )


def decided(log, now, hours, *also):
    return log.filter(
        pl.col("decided_at").is_between(now, now + timedelta(hours=hours), "right"), *also
    ).height


def test_three_weeks_beat_the_mean_of_earlier_weeks_with_honest_ranges_and_chances(log, model):
    times = [SPLIT + timedelta(hours=hours) for hours in range(0, 47 * 24, 5)]
    found = model.predict(log, times, [6], free_beds=16)
    actual = np.array([decided(log, now, 6) for now in times])
    usual = [np.mean([decided(log, now - timedelta(weeks=back), 6) for back in (1, 2, 3)]) for now in times]
    assert np.abs(found["mean"].to_numpy() - actual).mean() < 0.85 * np.abs(usual - actual).mean()
    assert 0.73 < ((found["q10"] <= pl.Series(actual)) & (pl.Series(actual) <= found["q90"])).mean() < 0.88
    here = [decided(log, now, 6, pl.col("arrived_at") <= now) for now in times]
    assert found["from_present"].mean() == pytest.approx(np.mean(here), rel=0.1)
    assert found["from_arrivals"].mean() == pytest.approx(np.mean(actual - here), rel=0.1)

    boarding = [log.filter(pl.col("decided_at") <= now, pl.col("ended_at") > now).height for now in times]
    assert found["boarding"].to_list() == boarding
    over, chance = actual + boarding > 16, found["chance_over"].to_numpy()
    assert chance.mean() == pytest.approx(over.mean(), abs=0.06)
    assert np.mean((chance - over) ** 2) < 0.8 * over.var()


@pytest.mark.parametrize("seed", range(6))
def test_no_prediction_changes_when_later_events_are_removed(log, model, seed):
    now = SPLIT + timedelta(minutes=int(np.random.default_rng(seed).integers(0, 40 * 1440)))
    whole = model.predict(log, now, [1, 4.5, 24], free_beds=12)
    assert whole["mean"].is_sorted() and not whole["mean"].has_nulls()
    known = as_it_stood(log, now)
    assert model.predict(
        known.sample(fraction=1, shuffle=True, seed=seed), now, [1, 4.5, 24], free_beds=12
    ).equals(whole)
    together = model.predict(log, [SPLIT, now, NOON], [1, 4.5, 24], free_beds=12)
    assert together[3:6].drop("issued_at").equals(whole)


def test_training_until_a_time_knows_nothing_later(log, model):
    again = carecast.BedModel(FEATURES).fit(as_it_stood(log, SPLIT))
    assert again.predict(log, NOON)["mean"].to_list() == model.predict(log, NOON)["mean"].to_list()


def test_features_move_only_those_present(log, model):
    young, old = (model.predict(log.with_columns(age=age), NOON, [8]).row(0, named=True) for age in (5, 90))
    assert old["from_present"] > 1.5 * young["from_present"]
    assert old["from_arrivals"] == young["from_arrivals"]
    with pytest.warns(CarecastWarning, match='"complaint" is missing or new'):
        model.predict(log.with_columns(complaint="R07 " + pl.col("complaint")), NOON)
    with pytest.raises(InputError, match='no column "age"'):
        model.predict(log.drop("age"), NOON)


def test_a_model_file_answers_the_same_and_pandas_comes_back(log, model, tmp_path):
    model.save(tmp_path / "beds.model")
    found = carecast.load_model(tmp_path / "beds.model").predict(log.to_pandas(), str(NOON), hours=(4, 8))
    assert list(found) == "hospital_id hours mean q10 q50 q90 from_present from_arrivals boarding".split()  # noqa: SIM905
    pd.testing.assert_frame_equal(found, model.predict(log, NOON, (4, 8)).to_pandas())
    assert model.predict(log, NOON, by="20:00").equals(model.predict(log, NOON, [8]))


def test_a_late_export_is_read_where_it_ends(log, model):
    ends = log.filter(pl.col("arrived_at") <= NOON - timedelta(hours=2))["arrived_at"].max()
    late_h = (NOON - ends) / timedelta(hours=1)
    before, after = model.predict(log, ends, [late_h, late_h + 4])["mean"]
    late = model.predict(as_it_stood(log, ends), NOON, [4])
    assert late["mean"].item() == pytest.approx(after - before, abs=0.05)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda log: as_it_stood(log, NOON - timedelta(hours=7)), "silent"),
        (lambda log: log.filter(pl.col("arrived_at") > NOON - timedelta(hours=2)), "begun or resumed"),
        (lambda log: log.drop("outcome", "decided_at"), "admissions have stopped"),
        (lambda log: log.with_columns(hospital_id=pl.lit("B")), "not learned"),
    ],
)
def test_a_figure_in_doubt_is_withheld(log, model, change, reason):
    with pytest.warns(CarecastWarning, match=reason):
        assert model.predict(change(log), NOON)["mean"].count() == 0


def test_an_outage_some_days_ago_is_not_a_quiet_week(log, model):
    outage = pl.col("arrived_at").is_between(NOON - timedelta(days=5), NOON - timedelta(days=2))
    assert model.predict(log.filter(~outage), NOON).equals(model.predict(log, NOON))


def test_a_week_of_twice_the_demand_is_followed(log, model):
    twice = pl.concat([log, log.with_columns(visit_id="x" + pl.col("visit_id"))])
    ratio = model.predict(twice, NOON, [8])["from_arrivals"] / model.predict(log, NOON, [8])["from_arrivals"]
    assert 1.7 < ratio.item() < 2.4


def test_each_hospital_has_its_own_model_on_the_local_clock():
    zone = "Europe/London"
    logs = [department_log(days, 1, 60, name) for name, days in (("A", 12), ("B", 3))]
    # The clocks go forward within these days.
    times = pl.selectors.datetime().dt.offset_by("77d").dt.replace_time_zone(zone, non_existent="null")
    log = pl.concat(logs).with_columns(times).drop("decided_at", *FEATURES).drop_nulls("arrived_at")
    with pytest.warns(CarecastWarning, match="no bed model for B. The log is too short"):
        model = carecast.BedModel().fit(log)
    own = log.filter(hospital_id="A")
    found = model.predict(own, "2025-03-29T22:00", by="06:00")
    assert found.select("hours", "boarding").row(0) == (7, None)
    in_utc = own.with_columns(pl.selectors.datetime().dt.convert_time_zone("UTC"))
    assert model.predict(in_utc, "2025-03-29T22:00Z", [7]).equals(found)


@pytest.mark.parametrize(
    ("change", "features", "message"),
    [
        (lambda log: log.drop("outcome"), [], "No visit is known to have been admitted"),
        (lambda log: log.drop("ended_at"), [], "Beds need ended_at"),
        (
            lambda log: log.with_columns(
                outcome=pl.when(pl.col("age") > 70).then(pl.lit("Ward")).otherwise("outcome")
            ),
            [],
            "no known outcome",
        ),
        (
            lambda log: log.with_columns(ward=pl.when(outcome="admitted").then(pl.lit("east"))),
            ["ward"],
            "gives away who is admitted",
        ),
    ],
)
def test_a_log_that_would_mislead_is_refused(log, change, features, message):
    with warnings.catch_warnings(action="ignore"), pytest.raises(InputError, match=message):
        carecast.BedModel(features).fit(change(log.drop("decided_at")))


@pytest.mark.parametrize(
    "asked", [{"hours": [0]}, {"hours": [25]}, {"hours": "4,8"}, {"free_beds": -1}, {"by": "noon"}]
)
def test_a_bad_question_names_its_option(log, model, asked):
    with pytest.raises(InputError, match=next(iter(asked))):
        model.predict(log, NOON, **asked)


@pytest.mark.parametrize(("patients", "coming"), [(0, 0.0), (3, 0.2), (40, 25.0), (400, 900.0)])
def test_the_distribution_is_the_exact_sum(patients, coming):
    chances = np.random.default_rng(0).random(patients)
    exact = stats.poisson.pmf(np.arange(3000), coming)
    for chance in chances:
        exact = np.convolve(exact, [1 - chance, chance])
    found = AdmissionDistribution.of(chances, coming).at_most
    np.testing.assert_allclose(found, exact.cumsum()[: len(found)], atol=1e-7)

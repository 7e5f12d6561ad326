import re
import warnings
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import carecast
from benchmarks.performance import ZONE, department, signal_rates
from carecast.measures.control import control
from tests.measures.reference import assert_agrees, by_pandas

MONDAY = datetime(2025, 1, 6)


def measured(log, *arguments, **options):
    with warnings.catch_warnings(action="ignore", category=carecast.CarecastWarning):
        return carecast.performance(log, *arguments, **options)


@pytest.fixture(scope="module")
def weeks():
    return department(MONDAY, 14 * 7, doctors=2)


@pytest.mark.parametrize("by", ["day", "week", "month"])
def test_a_simulated_department_agrees_with_pandas_across_both_clock_changes(by):
    log = pl.concat(
        [department(datetime(2025, 3, 20), 20), department(datetime(2025, 10, 15), 20, hospital="south")]
    )
    for split in (None, "priority"):
        expected = by_pandas(log.to_pandas(), by, split)
        assert_agrees(measured(log, by, split), expected)
    assert expected["boarding_over_12h"].sum() and expected["left_unseen"].sum()


@pytest.mark.parametrize(
    ("file", "zone", "split"),
    [
        ("rambam/visits.csv.gz", "Asia/Jerusalem", "service"),
        ("mgh/f1.csv", None, None),
        ("mgh/f2.csv", None, None),
    ],
)
def test_real_logs_agree_with_pandas(data, file, zone, split):
    log = pd.read_csv(data / file)
    for name in log.filter(like="_at"):
        log[name] = pd.to_datetime(log[name]).dt.tz_localize(zone)
    for by, each in (("day", None), ("week", split), ("month", None)):
        table = measured(data / file, by, each, timezone=zone)
        assert_agrees(table, by_pandas(log, by, each))
    assert not (zone and table["partial"].any())  # Rambam's four months are whole.


def test_stays_are_elapsed_time_and_belong_to_the_local_day_of_arrival(tmp_path):
    (tmp_path / "v.csv").write_text(
        "arrived_at,ended_at\n"
        "2025-03-29 23:30,2025-03-30 04:30\n"  # Exactly four hours.
        "2025-06-02 00:10,2025-06-02 00:20\n"  # Still Sunday in UTC.
        "2025-10-25 23:30,2025-10-26 03:00\n"  # Four and a half.
    )
    table = measured(tmp_path / "v.csv", timezone=ZONE).select("period", "within_4h")
    assert table.rows() == [(date(2025, 3, 24), 1), (date(2025, 6, 2), 1), (date(2025, 10, 20), 0)]


def test_pandas_comes_back_for_pandas_and_a_warning_names_the_column_that_is_needed(weeks):
    with pytest.warns(
        carecast.CarecastWarning, match="boarding and boarded over 12 hours. The log needs decided_at"
    ):
        table = carecast.performance(weeks.drop("decided_at").to_pandas())
    assert isinstance(table, pd.DataFrame) and table["boarding_median_min"].isna().all()


def test_without_a_decision_the_end_of_an_admitted_visit_stands_in(weeks):
    log = weeks.with_columns(ended_at=pl.coalesce("decided_at", "left_at")).drop("decided_at")
    columns = ["boarding_median_min", "boarding_over_12h"]
    assert measured(log).select(columns).equals(measured(weeks).select(columns))


def test_a_column_that_is_not_filled_in_gives_no_figure_rather_than_a_wrong_one(weeks):
    def missing(log, name):
        return measured(log)[name].is_null().to_list()

    early = pl.col("arrived_at").dt.date() < date(2025, 1, 20)
    later = [True] * 2 + [False] * 12
    assert (
        missing(weeks.with_columns(pl.when(~early).then(pl.col("outcome", "decided_at"))), "admitted")
        == later
    )
    for name in ("wait_median_min", "left_unseen"):
        no_starts = weeks.drop("outcome").with_columns(pl.when(~early).then("started_at"))
        assert missing(no_starts, name) == later
    last = [False] * 13 + [True]
    weekend = pl.col("arrived_at").dt.date() >= date(2025, 4, 12)
    assert (
        missing(weeks.drop("outcome").with_columns(pl.when(~weekend).then("started_at")), "left_unseen")
        == last
    )
    stuck = weeks.with_columns(
        pl.when(pl.col("left_at").dt.date() < date(2025, 4, 9)).then(pl.col("left_at", "outcome"))
    )
    assert (
        missing(stuck, "left_unseen")
        == missing(stuck, "boarding_over_12h")
        == missing(stuck, "within_4h")
        == last
    )
    unknown_word = weeks.drop("decided_at").with_columns(pl.col("outcome").replace("admitted", "Ward 5"))
    assert all(missing(unknown_word, "admitted"))
    assert not any(measured(unknown_word, outcomes={"Ward 5": "admitted"})["admitted"].is_null())
    only_walk_outs = weeks.with_columns(pl.when(pl.col("started_at").is_null()).then("left_at"))
    assert all(missing(only_walk_outs, "within_4h"))


def test_a_period_is_partial_where_the_log_starts_late_ends_early_or_has_a_gap(weeks):
    assert not measured(weeks)["partial"].any()
    time = pl.col("arrived_at").dt.replace_time_zone(None)
    gap = time.is_between(datetime(2025, 1, 22, 9), datetime(2025, 1, 22, 15))
    cut = weeks.filter(time.is_between(MONDAY + timedelta(hours=9), datetime(2025, 2, 9, 18)), ~gap)
    assert measured(cut)["partial"].to_list() == [True, False, True, False, True]
    clinic = weeks.filter(time.dt.weekday() < 6, time.dt.hour().is_between(8, 16))
    assert not measured(clinic)["partial"].any()


def test_limits_allow_for_over_dispersion_and_find_real_changes():
    marked, shifted, by_plain_chart = signal_rates(150, persistence=0.3)
    assert marked < 0.03 and shifted < 0.05 and by_plain_chart > 0.4
    assert signal_rates(40, spike=-6)[0] > 0.9
    assert signal_rates(40, shift=-4)[1] > 0.9


def test_a_quiet_weekday_is_no_signal_but_a_busy_one_on_that_day_is():
    weekdays = np.arange(56) % 7
    visits = np.random.default_rng(0).poisson(np.where(weekdays == 6, 150, 300)).astype(float)
    visits[-1] = 300
    assert control(visits, "count", None, weekdays).signal.tolist() == [0] * 55 + [1]
    assert control(np.zeros(20), "count").signal.tolist() == [0] * 20


def test_the_command_reports_a_bad_week_and_the_hours_of_its_breaches(weeks, tmp_path, cli):
    time = pl.col("arrived_at")
    jam = (time.dt.date() >= date(2025, 4, 7)) & time.dt.hour().is_between(8, 11)
    name = "<b>North</b>"
    log = weeks.with_columns(pl.col("left_at") + pl.duration(hours=5 * jam), hospital_id=pl.lit(name))
    log.write_parquet(file := tmp_path / "v.parquet")
    page, waits = tmp_path / "week.html", tmp_path / "waits.csv"
    said = cli("performance", file, "--split", "priority", "--report", page, "--waits", waits).stdout

    week = log.to_pandas().loc[lambda rows: rows.arrived_at >= pd.Timestamp("2025-04-07", tz=ZONE)]
    stay_h = (week.left_at - week.arrived_at).dropna() / pd.Timedelta(hours=1)
    text = page.read_text()
    for told in (said, text):
        assert "7 to 13 April 2025" in told and f"{len(week):,} attendances" in told
        assert f"Within 4 hours: {(stay_h <= 4).mean():.1%}, below the usual range" in told
    assert (
        f"{(stay_h > 4).sum()} stayed over four hours. The largest number arrived from 08:00 to 12:00" in text
    )
    monday = stay_h[(week.arrived_at.dt.weekday == 0) & (week.arrived_at.dt.hour // 4 == 2)]
    assert f"<b>{(monday > 4).sum()}</b>/{len(monday)}<" in text
    assert name not in text and not re.search(r"<script|<link|src=|https?:", text)
    expected = (log["started_at"] - log["arrived_at"]).dt.total_seconds() / 60
    assert pl.read_csv(waits)["wait_min"].to_list() == pytest.approx(expected.to_list())

    assert "No measure shows" in cli("performance", file, "--period", "2025-04-02").stdout
    assert "no visits in that week" in cli("performance", file, "--period", "2024-01-01", fails=True).stderr
    assert '--column "service=THEIRS"' in cli("performance", file, "--split", "service", fails=True).stderr

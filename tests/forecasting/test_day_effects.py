from datetime import date, datetime, timedelta

import holidays
import numpy as np
import pytest

import carecast
from tests.forecasting.made_up import counts, table


def days_until(last, count):
    return [last - timedelta(days=back) for back in range(count)][::-1]


def forecast_of(days, truth, horizon, per_day=1, **options):
    """The daily totals of the last `horizon` days, from those before."""
    values = counts(np.repeat(truth[:-horizon], per_day) / per_day)
    series = table(values, per_day, datetime.fromordinal(days[0].toordinal()))
    return carecast.forecast(series, horizon * per_day, day_totals=True, **options)["mean"].to_numpy()


@pytest.mark.parametrize("per_day", [1, 24])
@pytest.mark.parametrize("factor", [0.3, 2])
@pytest.mark.parametrize("years", [3, 5])
def test_a_date_counts_only_if_it_stood_out_in_several_years(per_day, factor, years):
    days = days_until(date(2025, 3, 2), years * 366)
    once = [400 * factor if day == date(2024, 3, 2) else 400 for day in days]
    assert forecast_of(days, once, 1, per_day) == pytest.approx(400, abs=40)  # Two deviations of a day.
    always = [400 * factor if (day.month, day.day) == (3, 2) else 400 for day in days]
    assert forecast_of(days, always, 1, per_day) == pytest.approx(400 * factor, abs=40)


@pytest.mark.parametrize("per_day", [1, 24])
@pytest.mark.parametrize(
    ("region", "last", "history_days"),
    [
        ("CN", date(2025, 5, 7), 850),
        ("CN", date(2025, 5, 7), 60),
        ("SA", date(2025, 9, 27), 850),
        ("de-augsburg", date(2025, 8, 16), 850),
    ],
)
def test_a_clinic_follows_its_regions_working_days(region, last, history_days, per_day):
    country, _, part = region.partition("-")
    known = holidays.country_holidays(country.upper(), part.title() or None, range(2022, 2027))
    days = days_until(last, history_days)
    truth = np.array([400 if known.is_working_day(day) else 80 for day in days])
    found = forecast_of(days, truth, 12, per_day, holidays=region)
    learned = (truth[-12:] == 400) | (
        history_days > 365
    )  # A short history has too few holidays to learn from.
    assert found[learned] == pytest.approx(truth[-12:][learned], abs=40)


def test_what_holidays_share_is_learned_on_the_regions_own_working_days():
    """Israel works on Sundays. Here a holiday is busier than any weekday, unless it falls at the weekend."""
    known = holidays.country_holidays("IL", years=range(2018, 2026))
    days = days_until(date(2025, 4, 13), 900)
    truth = [600 if day in known and not known.is_weekend(day) else 400 for day in days]
    assert truth[-1] == 600 and days[-1].weekday() == 6
    assert forecast_of(days, truth, 1, holidays="IL") == pytest.approx(600, rel=0.08)


def test_a_storm_on_one_years_holiday_is_not_that_holidays_effect():
    days = days_until(date(2025, 7, 4), 4 * 366)
    truth = [120 if day == date(2024, 7, 4) else 400 for day in days]
    assert forecast_of(days, truth, 1, holidays="US") == pytest.approx(400, abs=30)

"""Named ranges, covariates and uplifts, planted in simulated series."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import carecast
from carecast.errors import CarecastWarning, InputError
from tests.forecasting.made_up import MONDAY, counts, rates, table


def day(number):
    return (MONDAY + timedelta(days=number)).date()


def with_coming(values, known, per_day=1, **covariates):
    whole = table(values, per_day).with_columns(
        **{name: pl.Series(each) for name, each in covariates.items()}
    )
    return whole.with_columns(value=pl.when(pl.int_range(pl.len()) < known).then("value"))


@pytest.mark.parametrize("per_day", [1, 24])
@pytest.mark.parametrize("known", [370, 395])
def test_a_named_range_from_a_file_is_learned_also_from_inside_it(tmp_path, per_day, known):
    truth, rows = rates(450, per_day, 300 / per_day), ["Event,From,To"]
    for first in (60, 230, 380):
        truth[first * per_day : (first + 42) * per_day] *= 0.7
        rows.append(f"Works,{day(first):%d/%m/%Y},{day(first + 41):%d/%m/%Y}")
    (path := tmp_path / "days.csv").write_text("\n".join(rows))
    past = table(counts(truth[: known * per_day]), per_day)
    found = carecast.forecast(past, 55 * per_day, special_days=path)["mean"].to_numpy()
    coming = truth[known * per_day :][: 55 * per_day]
    assert found.reshape(11, -1).sum(axis=1) == pytest.approx(coming.reshape(11, -1).sum(axis=1), rel=0.05)
    effect = carecast.forecast(past, 55, special_days=str(path), effects=True).row(0, named=True)
    assert (effect["name"], effect["change"]) == ("Works", pytest.approx(-0.3, abs=0.025))


@pytest.mark.parametrize("factor", [3, 10])
@pytest.mark.parametrize("earlier", [[100], [40, 100, 199]])
def test_a_very_large_surge_on_a_special_day_is_no_spike(factor, earlier):
    truth = rates(210, 1, 100)
    truth[[*earlier, 205]] *= factor
    named = {day(number): "Festival" for number in [*earlier, 205]}
    found = carecast.forecast(table(counts(truth[:200]), 1), 10, special_days=named)
    assert found["mean"].to_numpy() == pytest.approx(truth[200:], rel=0.15)


def test_a_covariate_is_learned_and_a_useless_one_costs_under_a_hundredth():
    rng, losses = np.random.default_rng(0), np.zeros(3)
    for seed in range(6):
        flu, noise = (np.convolve(rng.normal(size=459), np.ones(30), "valid") for _ in range(2))
        truth = rates(430, 1, 300) * np.exp(0.02 * flu)
        came = counts(truth, seed)
        series = with_coming(came, 400, flu=flu, noise=noise)
        for place, names in enumerate((["flu"], ["flu", "noise"], [])):
            past = series if names else series.drop_nulls()
            found = carecast.forecast(past.select("time", "value", *names), 30, covariates=names)
            losses[place] += np.abs(found["mean"].to_numpy() - came[400:]).sum()
    assert losses[1] < 1.01 * losses[0] < 0.8 * losses[2]
    effects = carecast.forecast(series, 30, covariates=["flu", "noise"], effects=True)
    assert effects["change"].to_list() == pytest.approx([0.02, 0], abs=0.002)


def test_a_covariate_needs_its_coming_values_and_must_be_numbers():
    series = with_coming(counts(rates(60, 1)), 56, flu=np.arange(60.0) % 9)
    with pytest.raises(InputError, match='"flu" after 2024-02-29'):
        carecast.forecast(series, 14, covariates=["flu"])
    with pytest.raises(InputError, match="must be a number"):
        carecast.forecast(series.with_columns(flu=pl.lit("high")), 4, covariates=["flu"])


@pytest.mark.parametrize("first", [105, 90])
def test_an_uplift_applies_from_its_date_and_is_not_counted_twice(first):
    truth = rates(120, 1, 1000)
    truth[first:] *= 1.2
    found = carecast.forecast(table(counts(truth[:100]), 1), 20, uplift=f"{day(first)}..=+20%")
    assert found["mean"].to_numpy() == pytest.approx(truth[100:], rel=0.04)


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"special_days": f"{day(62)}=Fair"}, "no day of that name"),
        ({"special_days": "2031-01-01=Fair"}, "none of its dates"),
        ({"special_days": f"{day(30)}=Fair", "model": "weekly-mean"}, "only auto"),
    ],
)
def test_a_special_day_that_can_have_no_effect_says_so(options, why):
    with pytest.warns(CarecastWarning, match=f"can have no effect.*{why}"):
        carecast.forecast(table(counts(rates(60, 1)), 1), 7, **options)


@pytest.mark.parametrize(
    "uplift", ["2025-01-01..=1.2", "2025-01-01..=-100%", "2025-02-01..2025-01-01=5%", 0.1]
)
def test_an_unclear_uplift_is_refused(uplift):
    with pytest.raises(InputError):
        carecast.forecast(table(counts(rates(60, 1)), 1), 7, uplift=uplift)


def test_a_yearly_range_with_no_coming_dates_is_pointed_out():
    summers = [f"{year}-07-20..{year}-08-31=Summer" for year in (2024, 2025)]
    with pytest.warns(CarecastWarning, match="no dates in the forecast"):
        carecast.forecast(table(counts(rates(900, 1)), 1), 90, special_days=summers)


@pytest.mark.parametrize(
    ("row", "place"),
    [("B,2024-01-20,soon", 'row 3, column "end"'), ("Fair, day 1,2024-01-20,2024-01-21", "row 3: ")],
)
def test_a_faulty_row_of_special_days_is_named(tmp_path, row, place):
    (path := tmp_path / "days.csv").write_text(f"name,start,end\nA,2024-01-05,\n{row}\nC,2024-01-25,\n")
    with pytest.raises(InputError, match=place):
        carecast.forecast(table(counts(rates(60, 1)), 1), 7, special_days=path)

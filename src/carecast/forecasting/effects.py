"""What the user knows: named days and date ranges, covariates, and stated uplifts.

Each is a factor on the series. The history is divided by it, and the forecast of what is left is multiplied by it.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from carecast.arrays import Flags, Ints
from carecast.errors import Message, Private
from carecast.forecasting.cycles import fold, known, mean_of_known
from carecast.forecasting.days import Calendar
from carecast.forecasting.distribution import Effect
from carecast.forecasting.drift import fit_drift
from carecast.forecasting.far import daily_sums, log_floor, period_sizes
from carecast.forecasting.steps import History, Reals, Unsuitable, date_of

_CAUTION = 2.0
"""An effect of this many standard errors is shrunk by half."""
_Z_80 = 1.2816
"""Half of an 80% interval, in standard errors."""
_FEWEST_PERIODS = 4
_PRIOR_DEVIATION = 2.0
_HOLIDAY_DEVIATION = 0.03
"""Of a week's or month's total, for one public holiday in it."""
_BEYOND = 0.25
"""How far past the range that it has had a covariate is followed, as a share of that range."""


@dataclass
class Factors:
    """For each step of a history, and then each step ahead."""

    values: Reals
    variance: Reals
    """Of the logarithm."""
    effects: list[Effect] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _Regressor(NamedTuple):
    name: str
    kind: Literal["days", "covariate", "holidays"]
    steps: Reals
    """The share of each step that has the name, or the covariate in standard deviations from its mean."""
    unit: float = 1.0


def learn_factors(history: History, leads: int, calendar: Calendar) -> Factors | None:
    """None if the user has said nothing that bears on this series."""
    if not (calendar.spans or history.covariates or (calendar and history.grid.is_long)):
        return None
    length, numbers = len(history.values), history.first + np.arange(len(history.values) + leads + 1)
    edges = history.grid.first_days(numbers)
    starts, ends = edges[:-1], np.maximum(edges[1:], edges[:-1] + 1)
    days = np.arange(starts[0], ends[-1])

    def by_step(of_days: Flags) -> Reals:
        sums = np.append(0, np.cumsum(of_days))
        return (sums[ends - days[0]] - sums[starts - days[0]]) / (ends - starts)

    factors = Factors(np.ones(length + leads), np.zeros(length + leads))
    for span in calendar.spans:
        if span.uplift is None:
            continue
        shares = by_step(span.covers(days))
        factors.values *= 1 + span.uplift * shares
        factors.effects.append(
            Effect(span.name, "stated", span.uplift, steps_ahead=int(np.count_nonzero(shares[length:])))
        )
        if not shares.any():
            factors.notes.append(_no_effect(span.name, "none of its dates is in the history or the forecast"))
    named = calendar.named_days(days)
    regressors = [_Regressor(name, "days", by_step(marks)) for name, marks in named.items()]
    regressors += [_covariate(history, name, numbers, factors) for name in history.covariates]
    if history.grid.is_long:  # Shorter steps have their holidays one by one.
        public = calendar.public_days(int(days[0]), int(days[-1]))
        off = by_step(np.isin(days, list(public.holidays.keys() - public.weekends)))
        regressors.append(_Regressor("public holidays", "holidays", off))

    read = history.values == history.values
    usable = []
    for regressor in regressors:
        past = regressor.steps[:length][read]
        if np.ptp(past) > 1e-9:
            usable.append(regressor)
        elif regressor.kind != "holidays":
            factors.effects.append(_effect(regressor, history, np.nan, np.nan, 0.0))
            factors.notes.append(_no_effect(regressor.name, _why_unlearned(regressor, past)))
    factors.notes += [
        Message(
            Private(f'"{name}"', "A special day"),
            " came at this time of year in each of the last two years, but has no dates in the forecast. "
            "It is forecast as if it will not come: add its dates if it will.",
        )
        for name, marks in named.items()
        if _is_forgotten(marks, int(starts[length] - days[0]))
    ]
    if usable:
        _learn(history, usable, calendar, factors)
    return factors


def _is_forgotten(marks: Flags, today: int) -> bool:
    coming = np.arange(today, len(marks))
    return (
        today >= 730
        and not marks[today - 28 :].any()
        and (marks[coming - 365] & marks[coming - 730]).sum() > 3
    )


def _learn(history: History, regressors: list[_Regressor], calendar: Calendar, factors: Factors) -> None:
    length = len(history.values)
    fitted = _regression(history.divided(factors.values[:length]), regressors, calendar)
    if fitted is None:
        factors.notes += [
            _no_effect(each.name, "the history is too short to learn it") for each in regressors
        ]
        return
    for regressor, size, error in zip(regressors, *fitted, strict=True):
        trust = (
            1.0 if regressor.kind == "holidays" else size**4 / (size**4 + (_CAUTION * error) ** 4 + 1e-300)
        )
        if regressor.kind == "covariate":
            factors.values *= np.exp(trust * size * regressor.steps)
        else:  # A step that is half inside the dates has half of the change.
            factors.values *= 1 + np.expm1(trust * size) * regressor.steps
        factors.variance += trust * np.square(error * regressor.steps)
        if regressor.kind != "holidays":
            factors.effects.append(_effect(regressor, history, size, error, trust))
    factors.values = factors.values.clip(0.01, 100)


def _effect(regressor: _Regressor, history: History, size: float, error: float, trust: float) -> Effect:
    change, low, high = np.expm1(
        np.array([trust * size, size - _Z_80 * error, size + _Z_80 * error]) / regressor.unit
    )
    steps, length = regressor.steps != 0, len(history.values)
    if regressor.kind == "covariate":
        steps = np.ones(len(steps), bool)
    seen = int(np.count_nonzero(steps[:length] & (history.values == history.values)))
    kind: Literal["covariate", "days"] = "covariate" if regressor.kind == "covariate" else "days"
    return Effect(regressor.name, kind, change, low, high, seen, int(steps[length:].sum()))


def _why_unlearned(regressor: _Regressor, past: Reals) -> str:
    if regressor.kind == "covariate":
        return "it never changes in the history"
    if past.any():
        return "it covers the whole history, so there is nothing to compare it with"
    if regressor.steps.any():
        return "the history has no day of that name to learn from. Add its earlier dates, or state an uplift"
    return "none of its dates is in the history or the forecast"


def _no_effect(name: str, why: str) -> Message:
    return Message(Private(f'"{name}"', "A special day or covariate"), f" can have no effect: {why}.")


def _covariate(history: History, name: str, numbers: Ints, factors: Factors) -> _Regressor:
    """Its mean in each step, with straight lines through the steps that have none."""
    wall_us, values = history.covariates[name]
    own, places = np.unique(history.grid.number(wall_us), return_inverse=True)
    spacing = int(np.median(np.diff(own))) if len(own) > 1 else 1
    quoted = Private(f'"{name}"', "a covariate")
    if not len(own) or own[-1] + spacing <= numbers[-2]:
        until = f"after {date_of(int(history.grid.first_days(own[-1:])[0]))}" if len(own) else "at all"
        raise Unsuitable(
            "it has no value of ",
            quoted,
            f" {until}. Add a row with an empty value for each step to forecast, or forecast fewer steps",
        )
    steps = np.interp(numbers[:-1], own, np.bincount(places, values) / np.bincount(places))
    past = steps[: len(history.values)]
    # One mistyped figure would otherwise decide the slope.
    low, high = np.quantile(past, [0.01, 0.99])
    low, high = (
        (max(past.min(), 2 * low - high), min(past.max(), 2 * high - low))
        if high > low
        else (past.min(), past.max())
    )
    held = steps.clip(low - _BEYOND * (high - low), high + _BEYOND * (high - low))
    if high > low and (held != steps)[len(past) :].any():
        factors.notes.append(
            Message(
                "Some coming values of ",
                quoted,
                f" are far outside the {low:g} to {high:g} that it has had. "
                "Its effect is not extended that far.",
            )
        )
    unit = float(held[: len(past)].std()) or 1.0
    return _Regressor(name, "covariate", (held - held[: len(past)].mean()) / unit, unit)


def _regression(
    history: History, regressors: list[_Regressor], calendar: Calendar
) -> tuple[Reals, Reals] | None:
    """Each regressor's effect on the logarithm, and its standard error, beside the season, trend and weekdays.

    Days are compared within their weeks, and weeks with one another under the covariance of the drift. So a
    covariate gets no credit for merely wandering as the series does.
    """
    values: Reals
    length = len(history.values)
    design = np.column_stack([regressor.steps[:length] for regressor in regressors])
    prior = [_HOLIDAY_DEVIATION * 7 if each.kind == "holidays" else _PRIOR_DEVIATION for each in regressors]
    if history.grid.is_long:
        values, group = history.values / period_sizes(history, 0), 1
        period_days = float(np.diff(history.grid.first_days(history.first + np.arange(13))).mean())
    else:
        daily = history if history.per_day == 1 else daily_sums(history, fewest=1)
        if daily is None:
            return None
        days, values, group, period_days = daily.first + np.arange(len(daily.values)), daily.values, 7, 7.0
        rows = (days[:, None] * history.per_day + np.arange(history.per_day) - history.first).clip(
            0, length - 1
        )
        holidays = np.isin(days, list(calendar.public_days(int(days[0]), int(days[-1])).holidays))
        design = np.column_stack([design[rows].mean(axis=1), np.eye(7)[days % 7], holidays])
        prior += [_PRIOR_DEVIATION] * 8
        # A weekday on which it is always shut shows nothing of any effect.
        values = np.where(np.bincount(days % 7, np.nan_to_num(values), 7)[days % 7] > 0, values, np.nan)
    if np.count_nonzero(values == values) < (_FEWEST_PERIODS if group == 1 else 10):
        return None

    floor = log_floor(values) / 5
    table = np.column_stack([design, np.log(values + floor)])
    table[np.isnan(values)] = np.nan
    folded = np.stack([fold(column, group) for column in table.T], axis=2)
    means, read = mean_of_known(folded, axis=1), (folded[:, :, 0] == folded[:, :, 0]).sum(axis=1)
    within = known(folded - means[:, None])[0].reshape(-1, table.shape[1])
    freedom = max(int(read.sum()) - np.count_nonzero(read) - design.shape[1], 1)
    middles, between = period_days * np.arange(len(means)), means[read > 0] - means[read > 0].mean(axis=0)
    # The first guess comes from changes between neighbours, which no slow drift disturbs.
    changes = np.diff(between, axis=0)
    products = (within.T @ within + changes.T @ changes * group / 2) / 1e-3
    penalty = np.diag(1 / np.square(prior))
    for _ in range(2):
        sizes = np.linalg.solve(products[:-1, :-1] + penalty, products[:-1, -1])
        misses = within[:, -1] - within[:, :-1] @ sizes
        limit = 4 * np.sqrt(misses @ misses / freedom) + 1e-6
        weighted = within * (limit / np.maximum(np.abs(misses), limit))[:, None]
        noise = np.square(misses.clip(-limit, limit)).sum() / freedom + 1e-8
        residuals = means[:, -1] - means[:, :-1] @ sizes
        drift = fit_drift(
            middles, residuals, period_days, np.maximum(read, 1) / read.max(), moves_levels=False
        )
        products = weighted.T @ weighted / noise + between.T @ drift.precision @ between
    covariance = np.linalg.inv(products[:-1, :-1] + penalty)
    count = len(regressors)
    return (covariance @ products[:-1, -1])[:count], np.sqrt(np.abs(covariance.diagonal()))[:count]

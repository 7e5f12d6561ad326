"""How a series' level moves over weeks and months: a Gaussian process on the logarithm of each period's mean.

The level is a trend, a season and two mean-reverting random walks, of weeks and of years, plus noise. The
size of each part is learned from the series, about a prior, so a season or trend counts only as far as it has shown.
"""

from dataclasses import dataclass

import numpy as np

from carecast.forecasting.steps import Reals

YEAR_DAYS = 365.25
_PRIOR_SIZES = np.array([0.035, 0.05, 0.03, 0.015, 0.02])
"""Standard deviations of the short and long walks, the broad and fine season, and a year's trend."""
_TYPICAL_NOISE = 0.03
"""The weekly noise of the series that those sizes suit."""
_PRIOR_GROWTH = 0.02
"""The yearly growth that is assumed until the series shows its own."""
_PRIOR_WEIGHT = 2.0
_SHORT_DAYS, _LONG_DAYS, _SEASON_LASTS_DAYS, _TREND_LASTS_DAYS = 21, 730, 15 * YEAR_DAYS, 5 * YEAR_DAYS
_HARMONICS = np.arange(1, 27)
_BROAD = np.where(_HARMONICS <= 3, 1.0, 0)
_FINE = np.where(_HARMONICS > 3, 1.0 / _HARMONICS, 0)
_OUTLIER_DEVIATIONS = 2.5
_ROUNDS = 3
_STEP_DEVIATIONS, _MOST_STEPS, _PERIODS_TO_LAST = 5.5, 4, 3


@dataclass(frozen=True)
class Drift:
    days: Reals
    """The middle of each period that was read, in days from the last of them."""
    last_day: float
    period_days: float
    mean: float
    growth: float
    variances: Reals
    """Of each part in the order of `_PRIOR_SIZES`, and then of a period's own noise."""
    precision: Reals
    """The inverse of the periods' covariance."""
    weights: Reals

    @property
    def noise(self) -> float:
        return float(self.variances[-1])

    def ahead(self, days: Reals) -> tuple[Reals, Reals]:
        """The mean and covariance of the level on these later days, without a period's own noise."""
        days = days - self.last_day
        by_lag = self.variances[:4] @ _by_lag(days[-1] - self.days[0], self.period_days)
        # A trend is extended, but ever less.
        years = -_TREND_LASTS_DAYS / YEAR_DAYS * np.expm1(-days / _TREND_LASTS_DAYS)
        past_years, slope = self.days / YEAR_DAYS, self.variances[4]
        level = _unknown_level(self.variances)
        across = by_lag[_lags(days, self.days)] + slope * np.outer(years, past_years) + level
        among = by_lag[_lags(days, days)] + slope * np.outer(years, years) + level
        return (
            self.mean + self.growth * years + across @ self.weights,
            among - across @ self.precision @ across.T,
        )


def fit_drift(
    days: Reals, logs: Reals, period_days: float, shares: Reals | float = 1.0, moves_levels: bool = True
) -> Drift:
    """`days` are the periods' middles, and `shares` how much of each was read. A gap is NaN.

    With `moves_levels`, what came before a sudden and lasting change is first moved to the level after it.
    """
    read = logs == logs
    own_noise = 1 / np.broadcast_to(shares, logs.shape)[read]
    last_day = float(days[read][-1])
    days, logs = days[read] - last_day, logs[read].astype(float)
    changes = np.square(np.diff(logs))
    noise = float(np.minimum(changes, 20 * np.median(changes) + 1e-4).mean()) / 2 + 1e-14
    ratio = np.sqrt(noise) / _TYPICAL_NOISE * (period_days / 7) ** 0.25
    prior = np.append(np.square(_PRIOR_SIZES) * min(ratio, ratio**2), 0.6 * noise)

    by_lag, lags, years = _by_lag(-days[0], period_days), _lags(days, days), days / YEAR_DAYS
    growth = _PRIOR_GROWTH * min(ratio**2 * 4, 1)  # A constant series stays so.
    mean = float(np.mean(logs - growth * years))
    logs = logs - mean - growth * years
    variances, kept = prior, logs
    for round_ in range(_ROUNDS + 1):
        covariance = (variances[:4] @ by_lag + _unknown_level(variances))[lags]
        covariance += variances[4] * np.outer(years, years) + np.diag(variances[5] * own_noise)
        precision = np.linalg.inv(covariance)
        if not round_ and moves_levels:
            logs = kept = _at_last_level(logs, precision, round(YEAR_DAYS / period_days))
        if round_:
            # A period is believed only so far from what the others say of it.
            deviations = np.sqrt(precision.diagonal())
            surprise = precision @ logs / deviations
            kept = logs - (surprise - surprise.clip(-_OUTLIER_DEVIATIONS, _OUTLIER_DEVIATIONS)) / deviations
        weights = precision @ kept
        if round_ < _ROUNDS:
            # MacKay's update: each part's fitted power over its degrees of freedom.
            power, freedom = (
                [
                    *by_lag @ np.bincount(lags.ravel(), table.ravel(), by_lag.shape[1]),
                    years @ table @ years,
                    own_noise @ table.diagonal(),
                ]
                for table in (np.outer(weights, weights), precision)
            )
            variances = (variances**2 * power + _PRIOR_WEIGHT * prior) / (variances * freedom + _PRIOR_WEIGHT)
    return Drift(days, last_day, period_days, mean, growth, variances, precision, weights)


def _at_last_level(logs: Reals, precision: Reals, year: int) -> Reals:
    """Remove level shifts too large for the random walks. One that recurs a year before or after is seasonal."""
    size = len(logs)
    if size < 3 * _PERIODS_TO_LAST:
        return logs
    # A running median, so that one odd period makes no step.
    smooth = np.pad(np.median([logs[:-2], logs[1:-1], logs[2:]], axis=0), 1, mode="edge")
    remaining, cuts = precision, []
    for _ in range(_MOST_STEPS):
        # Column c is the precision applied to a step that lifts all up to period c.
        applied = remaining.cumsum(axis=1)
        power = np.triu(applied).sum(axis=0).clip(1e-9 * precision[0, 0])
        deviations = smooth @ applied / np.sqrt(power)
        deviations[: _PERIODS_TO_LAST - 1] = deviations[-_PERIODS_TO_LAST:] = 0
        padded = np.pad(deviations, year + 1)
        other_years = [
            padded[year + 1 + away :][:size] for by in (-year, year) for away in (by - 1, by, by + 1)
        ]
        recurs = (np.array(other_years) * deviations > 0.4 * np.square(deviations)).any(axis=0)
        cut = int(np.argmax(np.abs(deviations) * ~recurs))
        if recurs[cut] or abs(deviations[cut]) < _STEP_DEVIATIONS:
            break
        cuts.append(cut)
        remaining = remaining - np.outer(applied[:, cut], applied[:, cut]) / power[cut]
    if not cuts:
        return logs
    steps = (np.arange(size)[:, None] <= np.array(cuts)).astype(float)
    return logs - steps @ np.linalg.solve(steps.T @ precision @ steps, steps.T @ precision @ smooth)


def _unknown_level(variances: Reals) -> float:
    return 100 * float(variances.sum())


def _lags(days: Reals, others: Reals) -> np.ndarray:
    return np.abs(np.rint(days).astype(np.intp)[:, None] - np.rint(others).astype(np.intp))


def _by_lag(longest_days: float, period_days: float) -> Reals:
    """The correlation of the two walks and the seasons at each whole number of days apart."""
    lags = np.arange(int(longest_days) + 3)
    # A period's mean hides what repeats within it.
    shown = np.square(np.sinc(_HARMONICS * period_days / YEAR_DAYS))
    spectra = np.array([shown * each / each.sum() for each in (_BROAD, _FINE)])
    one_year = spectra @ np.cos(2 * np.pi * np.outer(_HARMONICS, np.arange(365)) / 365)
    seasons = one_year[:, np.rint(lags * 365 / YEAR_DAYS).astype(np.intp) % 365]
    return np.vstack(
        [
            np.exp(-lags / _SHORT_DAYS),
            np.exp(-lags / _LONG_DAYS),
            seasons * np.exp(-lags / _SEASON_LASTS_DAYS),
        ]
    )

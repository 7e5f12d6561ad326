"""The usual day and week, as they were known before each step."""

from typing import NamedTuple

import numpy as np

from carecast.forecasting.cycles import (
    decayed_sums,
    fold,
    interpolated_cycle,
    known,
    mean_of_known,
    ratio,
    running_sums,
)
from carecast.forecasting.steps import Reals

_DAY_HALF_LIFE_DAYS = 90
_WEEK_HALF_LIFE_WEEKS = 40
_SETTLING_DAYS = (3, 12)
_HABIT_HALF_LIFE_DAYS = 7
_DAY_NOISE = 0.08
"""The chance variation of a whole day, as a share of its level on the root scale."""


class Seasonality(NamedTuple):
    level: Reals
    cycles: Reals
    """The day's shape about the level, plus the week's departure from that."""


def seasonality(roots: Reals, per_day: int, leads: int) -> Seasonality:
    """For each step and `leads` more.

    Each day or week is worked out from those before it, so what is left over is a true forecast error.
    """
    length = len(roots)
    days = _usual_days(fold(roots, per_day))
    levels = days.mean(axis=1, keepdims=True)
    cycles = _extend(days - levels, length, leads)
    if length >= 6.5 * per_day:
        cycles += _extend(_weekly_departures(fold(roots, 7 * per_day)), length, leads)
    if per_day > 1 and len(days) > 21:
        cycles += _extend(_new_habits(fold(roots - cycles[:length], per_day)), length, leads)
    # Over the first days the level itself moves fast. A departure measured from an old one would count twice.
    levels += np.interp(length / per_day, _SETTLING_DAYS, (1, 0)) * (levels[-1] - levels)
    return Seasonality(_extend(np.broadcast_to(levels, days.shape), length, leads), cycles)


def _extend(rows: Reals, length: int, leads: int) -> Reals:
    return np.concatenate([rows[:-1].ravel()[-length:], np.resize(rows[-1], leads)])


def _running_means(table: Reals, half_life: float) -> tuple[Reals, Reals]:
    """Each column's decayed mean up to each row, and the effective sample size of each row of means."""
    filled, seen = known(table)
    growth = (2 ** ((np.arange(len(table)) - len(table)) / half_life)).astype(table.dtype)[:, None]
    means = ratio(running_sums(filled * growth), running_sums(seen * growth))
    # A trend tilts every row, which would pass for a cycle that falls back where the rows end.
    pairs = seen[1:] * seen[:-1]
    rises = np.einsum("ij,ij->i", filled[1:] - filled[:-1], pairs) * growth[1:, 0]
    trend = np.cumsum(rises) / (
        np.cumsum(np.einsum("ij->i", pairs) * growth[1:, 0]) + growth[1:, 0] * table.shape[1] / 2
    )
    means[1:] -= trend[:, None] * (
        (np.arange(table.shape[1], dtype=table.dtype) + 0.5) / table.shape[1] - 0.5
    )
    share = np.einsum("ij->i", seen).astype(float) / table.shape[1]
    effective_rows = ratio(
        np.cumsum(share * growth[:, 0]) ** 2, np.cumsum(share * growth[:, 0].astype(float) ** 2)
    )
    return means, np.nan_to_num(effective_rows)


def _usual_days(days: Reals) -> Reals:
    means, effective_rows = _running_means(days, _DAY_HALF_LIFE_DAYS)
    final = interpolated_cycle(means[-1])
    # Before a time of day was first read, it takes the final shape at the level known by then.
    early = int(np.isnan(means).any(axis=1).sum())
    level = mean_of_known(means[:early] - final, axis=1)[:, None]
    means[:early] = np.where(np.isnan(means[:early]), final + level, means[:early])
    spectra = _spectra(means)
    gains = _gains(days, means[-1], spectra[-1], effective_rows, np.arange(spectra.shape[1]) > 0)
    gains[:, 0] = 1
    smooth = np.fft.irfft(spectra * gains, days.shape[1])
    return np.concatenate([np.full_like(smooth[:1], np.nan), smooth])


def _weekly_departures(weeks: Reals) -> Reals:
    means, effective_rows = _running_means(weeks, _WEEK_HALF_LIFE_WEEKS)
    early = int(np.isnan(means).any(axis=1).sum())
    by_day = means[:early].reshape(early, 7, weeks.shape[1] // 7)
    by_day[:] = np.where(np.isnan(by_day), np.nan_to_num(mean_of_known(by_day, axis=1))[:, None], by_day)
    spectra = _spectra(means)
    gains = _gains(weeks, means[-1], spectra[-1], effective_rows, np.arange(spectra.shape[1]) % 7 > 0)
    smooth = np.fft.irfft(spectra * gains, weeks.shape[1])
    return np.concatenate([np.zeros_like(smooth[:1]), smooth])


def _new_habits(residuals: Reals) -> Reals:
    """For each day and the next, the shape left over in the days before, while that has clearly been recurring."""
    shapes = known(residuals - mean_of_known(residuals, axis=1)[:, None])[0]
    recent = np.vstack([np.zeros_like(shapes[:1]), decayed_sums(shapes, _HABIT_HALF_LIFE_DAYS)])
    recent *= 1 - 0.5 ** (1 / _HABIT_HALF_LIFE_DAYS)
    agreement = np.einsum("ij,ij->i", shapes, recent[:-1])
    power = np.einsum("ij,ij->i", recent[:-1], recent[:-1])
    standard_error = np.sqrt(decayed_sums(np.square(agreement), _HABIT_HALF_LIFE_DAYS))
    share = (decayed_sums(agreement, 2 * _HABIT_HALF_LIFE_DAYS) - standard_error) / (
        decayed_sums(power, 2 * _HABIT_HALF_LIFE_DAYS) + 1e-9
    )
    return recent * np.append(np.float32(0), np.clip(share, 0, 1))[:, None]


def _spectra(rows: Reals) -> np.ndarray:
    """Unless it is asked to scale, NumPy transforms single precision in double."""
    return np.fft.rfft(rows, norm="forward") * rows.shape[1]


def _gains(table: Reals, mean: Reals, spectrum: np.ndarray, effective_rows: Reals, used: np.ndarray) -> Reals:
    """Wiener's gain for each row and frequency: the share of the mean's power that is not noise."""
    gains = np.zeros((len(effective_rows), len(spectrum)), dtype=table.dtype)
    if not used.any():
        return gains
    power = np.abs(spectrum[used]).astype(float) ** 2
    residuals, seen = known(table[-52:] - mean)
    rows = seen.sum() / table.shape[1]
    scatter = (np.abs(_spectra(residuals)[:, used]) ** 2).sum(axis=0)
    # One cycle cannot tell pattern from noise, so all that noise could plausibly do is put down to it.
    slow = (_DAY_NOISE * mean.sum()) ** 2 / 7 / (1 + np.square(np.flatnonzero(used) / 4))
    plausible = np.minimum(power, 16 * np.sort(power)[len(power) // 2] + slow)
    noise = (scatter + 0.02 * plausible) / (max(rows - 1, 0) + 0.02)
    noise = _smooth(noise, 1 + int(6 / max(rows, 1))) if rows > 1.2 else np.maximum(noise, plausible)
    excess = power / (noise + 1e-12) - 1 / max(effective_rows[-1], 1)
    signal = np.maximum(0.75 * excess + 0.25 * _smooth(excess, 2), 0.15 / max(effective_rows[-1], 3))
    evidence = effective_rows[:, None] * signal
    gains[:, used] = evidence / (evidence + 1)
    return gains


def _smooth(values: Reals, reach: int) -> Reals:
    kernel = reach + 1.0 - np.abs(np.arange(-reach, reach + 1))
    return (np.convolve(values, kernel) / np.convolve(np.ones(len(values)), kernel))[reach:-reach]

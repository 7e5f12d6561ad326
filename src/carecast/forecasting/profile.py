"""The usual day and week, as they were known before each step."""

import numpy as np

from carecast.forecasting.cycles import bridge, fold, known, mean_of_known, ratio
from carecast.forecasting.steps import Floats

T = dict(day_hl=90.0, week_hl=40.0, one=0.3, sm=0.25, floor=0.15)


def profile(roots: Floats, per_day: int, leads: int) -> tuple[Floats, Floats, Floats]:
    """The usual level, the day's shape about it and the week's departure from that, for each step and `leads` more.

    Each row of days or weeks is worked out from the rows before it, so what is left over is a true forecast
    error, however short the history.
    """
    length = len(roots)
    days = _usual_days(fold(roots, per_day))
    levels = np.broadcast_to(days.mean(axis=1, keepdims=True), days.shape)
    level, day = _extend(levels, length, leads), _extend(days - levels, length, leads)
    if length < 6.5 * per_day:
        return level, day, np.zeros_like(day)
    return level, day, _extend(_weekly_departures(fold(roots, 7 * per_day)), length, leads)


def _extend(rows: Floats, length: int, leads: int) -> Floats:
    return np.concatenate([rows[:-1].ravel()[-length:], np.resize(rows[-1], leads)])


def _running_means(table: Floats, half_life: float) -> tuple[Floats, Floats]:
    """Each column's decayed mean up to each row, and how many equal rows each row of means is worth."""
    filled, seen = known(table)
    growth = (2 ** ((np.arange(len(table)) - len(table)) / half_life)).astype(table.dtype)[:, None]
    means = ratio(np.cumsum(filled * growth, axis=0), np.cumsum(seen * growth, axis=0))
    share = seen.mean(axis=1, dtype=float)
    worth = ratio(np.cumsum(share * growth[:, 0]) ** 2, np.cumsum(share * growth[:, 0].astype(float) ** 2))
    return means, np.nan_to_num(worth)


def _usual_days(days: Floats) -> Floats:
    means, worth = _running_means(days, T["day_hl"])
    final = bridge(means[-1])
    # Before a time of day was first read, it takes the final shape at the level known by then.
    early = int(np.isnan(means).any(axis=1).sum())
    level = mean_of_known(means[:early] - final, axis=1)[:, None]
    means[:early] = np.where(np.isnan(means[:early]), final + level, means[:early])
    spectra = np.fft.rfft(means)
    gains = _gains(days, means[-1], spectra[-1], worth, np.arange(spectra.shape[1]) > 0)
    gains[:, 0] = 1
    smooth = np.fft.irfft(spectra * gains, days.shape[1])
    return np.concatenate([np.full_like(smooth[:1], np.nan), smooth])


def _weekly_departures(weeks: Floats) -> Floats:
    means, worth = _running_means(weeks, T["week_hl"])
    early = int(np.isnan(means).any(axis=1).sum())
    by_day = means[:early].reshape(early, 7, weeks.shape[1] // 7)
    by_day[:] = np.where(np.isnan(by_day), np.nan_to_num(mean_of_known(by_day, axis=1))[:, None], by_day)
    spectra = np.fft.rfft(means)
    gains = _gains(weeks, means[-1], spectra[-1], worth, np.arange(spectra.shape[1]) % 7 > 0)
    smooth = np.fft.irfft(spectra * gains, weeks.shape[1])
    return np.concatenate([np.zeros_like(smooth[:1]), smooth])


def _gains(table: Floats, mean: Floats, spectrum: np.ndarray, worth: Floats, used: np.ndarray) -> Floats:
    """Wiener's gain for each row and frequency: the share of the mean's power that is not noise."""
    gains = np.zeros((len(worth), len(spectrum)), dtype=table.dtype)
    if not used.any():
        return gains
    power = np.abs(spectrum[used]).astype(float) ** 2
    left, seen = known(table[-52:] - mean)
    rows = seen.sum() / table.shape[1]
    scatter = (np.abs(np.fft.rfft(left)[:, used]) ** 2).sum(axis=0)
    # With one cycle, signal and noise cannot be told apart, so a share is assumed.
    prior_rows = 0.02
    noise = (scatter + prior_rows * (1 - T["one"]) * power) / (max(rows - 1, 0) + prior_rows)
    noise = _smooth(noise, 1 + int(6 / max(rows, 1))) + 1e-12
    excess = power / noise - 1 / max(worth[-1], 1)
    signal = (1 - T["sm"]) * excess + T["sm"] * _smooth(excess, 2)
    signal = np.maximum(signal, T["floor"] / max(worth[-1], 3))
    evidence = worth[:, None] * signal
    gains[:, used] = evidence / (evidence + 1)
    return gains


def _smooth(values: Floats, reach: int) -> Floats:
    kernel = reach + 1.0 - np.abs(np.arange(-reach, reach + 1))
    return (np.convolve(values, kernel) / np.convolve(np.ones(len(values)), kernel))[reach:-reach]

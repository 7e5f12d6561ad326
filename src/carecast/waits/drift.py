"""Follow a department as it changes after training, with a small running regression on the trees' errors.

It works on the square root of the wait, as a share of the hospital's mean, so it assumes no time scale.
"""

import numpy as np

from carecast.arrays import Floats, Ints
from carecast.waits.queue import Columns

MEASURED = 8
"""The first covariates are measurements, which training standardises. The rest are a constant and the clock."""
COVARIATES = MEASURED + 14
ROBUST_BEYOND = 0.16
"""Errors larger than this count as absolute errors do, and smaller ones as squares."""
_STEP = 25
_HALF_LIFE = 700
_PENALTY = np.diag([300.0] * MEASURED + [50.0] + [300.0] * (COVARIATES - MEASURED - 1))


def unit_min(columns: Columns) -> Floats:
    return np.asarray(columns["usual_at_hospital"] + 1e-3, np.float64)


def measured_covariates(columns: Columns, middle: Floats) -> Floats:
    unit = unit_min(columns)
    roots = np.sqrt([middle / unit, columns["usual_wait"] / unit, columns["waiting"], columns["ahead"]])
    early = columns["early_by"] / unit
    hold = np.where(np.isnan(columns["hold_3"]), 0, columns["hold_3"]) / unit
    return np.array([*roots, *np.tanh([early, 3 * early, hold / 3]), columns["called_lately"]]).T


def covariates(columns: Columns, middle: Floats, centre: Floats, scale: Floats) -> Floats:
    """What the errors may turn out to depend on: a row for each case."""
    found = np.ones((len(middle), COVARIATES))
    found[:, :MEASURED] = np.minimum(
        np.maximum((measured_covariates(columns, middle) - centre) / scale, -3), 3
    )
    angles = columns["hour"][:, None] * (np.pi / 12) * np.arange(1, 4)
    found[:, -13:-10], found[:, -10:-7] = np.sin(angles), np.cos(angles)
    found[:, -7:] = columns["weekday"][:, None] == np.arange(7)
    return found


def weights_over_time(found: Floats, errors: Floats, known: Ints, now: Ints) -> Floats:
    """For each `now`, the weights of the covariates, from the errors that were `known` strictly before it."""
    order = np.lexsort([found[:, 0], errors, known])
    weights = np.zeros((len(order) // _STEP + 1, COVARIATES))
    gram, moment = np.zeros((COVARIATES, COVARIATES)), np.zeros(COVARIATES)
    fading = 0.5 ** (_STEP / _HALF_LIFE)
    for step in range(1, len(weights)):
        new = order[(step - 1) * _STEP : step * _STEP]
        rows, missed = found[new], errors[new]
        trusted = rows.T * (
            ROBUST_BEYOND / np.maximum(np.abs(missed - rows @ weights[step - 1]), ROBUST_BEYOND)
        )
        gram, moment = fading * gram + trusted @ rows, fading * moment + trusted @ missed
        weights[step] = np.linalg.solve(gram + _PENALTY, moment)
    return weights[known[order].searchsorted(now) // _STEP]

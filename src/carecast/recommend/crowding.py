"""What a count of people is measured against, so that hospitals of different sizes compare."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from carecast.arrays import Floats
from carecast.hospitals import Hospitals
from carecast.metrics import Metric
from carecast.recommend.outlook import Outlook, Positions

Basis = Literal["capacity", "doctors", "area", "own_history"]
Word = Literal["quiet", "moderate", "busy", "very_busy"]
WORDS: tuple[Word, ...] = get_args(Word)
CROWD_METRICS: tuple[Metric, ...] = ("present", "outpatients", "waiting")
"""Each hospital uses the first for which it has a recent reading."""

_WORD_LIMITS = np.array([0.7, 1.15, 1.42])
_USUAL_SHARE_OF_CAPACITY = 0.7
_PRIOR_PEOPLE = 2.0
"""Added to a count and to its yardstick: two people where one is usual is chance, not a crowd."""
_DENSITY_SPREAD = 5.0
"""Where usual densities differ more than this, the outlines measure gardens and not waiting rooms."""
_ODD_DENSITY = 20.0


@dataclass
class Crowding:
    """The count that stands for each hospital's crowd, and its yardstick."""

    counts: Outlook
    metric: NDArray[np.object_]
    basis: NDArray[np.object_]
    """None where there is nothing to measure the count against."""
    yardstick: Floats
    """The count at which crowding is 1."""
    prior: Floats
    normal: Floats

    def pressure(self, rows: Positions, count: Floats) -> Floats:
        """Crowding on one scale for every basis, where 1 is an ordinary crowd."""
        return (count + self.prior[rows]) / self.normal[rows]


def levels(pressure: Floats) -> Positions:
    """Positions in `WORDS`."""
    return np.minimum(_WORD_LIMITS.searchsorted(pressure, "right"), len(WORDS) - 1)


def measure_crowding(
    hospitals: Hospitals, outlooks: Mapping[Metric, Outlook], phone_scales: Mapping[str, float], now_s: float
) -> Crowding:
    """Choose each hospital's count and yardstick. `phone_scales` gives people per phone, by hospital id."""
    size = len(hospitals)
    sizes = np.array([(h.capacity, h.doctors, h.area_m2, phone_scales.get(h.id)) for h in hospitals], float)
    capacity, doctors, area_m2, people_per_phone = np.where(sizes > 0, sizes, np.nan).T
    counts = Outlook.unknown(size, now_s)
    metrics, bases, yardstick = np.full(size, None), np.full(size, None), np.full(size, np.nan)
    for metric in CROWD_METRICS:
        if (outlook := outlooks.get(metric)) is None:
            continue
        # A hospital's capacity is for its main count, not for the part of that which is waiting.
        full = np.where(np.isnan(counts.as_of_s), capacity, np.nan) if metric == "waiting" else capacity
        full = full / people_per_phone if metric == "outpatients" else full
        basis, stick = _yardsticks(outlook, full, doctors, area_m2)
        fresh = outlook.fresh_until_s >= now_s
        better = np.isnan(counts.as_of_s) | (fresh & (np.isfinite(stick) | ~(counts.fresh_until_s >= now_s)))
        better &= np.isfinite(outlook.as_of_s) & ~((counts.fresh_until_s >= now_s) & np.isfinite(yardstick))
        better &= ~counts.unconfirmed  # A lesser count must not call it quiet meanwhile.
        counts.copy_rows(outlook, better)
        metrics[better], bases[better], yardstick[better] = metric, basis[better], stick[better]
    absolute = bases == "capacity"
    prior = np.where(absolute, 0.0, _PRIOR_PEOPLE)
    normal = np.where(absolute, yardstick * _USUAL_SHARE_OF_CAPACITY, yardstick + prior)
    return Crowding(counts, metrics, bases, yardstick, prior, normal)


def _yardsticks(
    outlook: Outlook, capacity: Floats, doctors: Floats, area_m2: Floats
) -> tuple[NDArray[np.object_], Floats]:
    choices: dict[Basis, Floats] = {
        "own_history": np.maximum(outlook.usual, 1.0),
        "area": _by_size(outlook.usual, area_m2, _DENSITY_SPREAD),
        "doctors": _by_size(
            np.where(np.isnan(outlook.usual), outlook.latest, outlook.usual), doctors, np.inf
        ),
        "capacity": capacity,
    }
    basis, yardstick = np.full(len(capacity), None), np.full(len(capacity), np.nan)
    for name, stick in choices.items():
        known = np.isfinite(stick)
        basis[known], yardstick[known] = name, stick[known]
    return basis, yardstick


def _by_size(usual: Floats, size: Floats, spread: float) -> Floats:
    """What each hospital would usually hold, were it as full for its size as all of them together."""
    peers = (usual > 0) & np.isfinite(size)
    if peers.sum() >= 2:
        density = np.where(peers, usual / size, np.nan)
        # One hospital's nonsense must not become every other's yardstick.
        peers &= density <= _ODD_DENSITY * np.nanquantile(density, 0.5, method="lower")
    if peers.sum() >= 2:
        low, high = np.quantile(usual[peers] / size[peers], [0.1, 0.9])
        if high <= low * spread:
            return size * usual[peers].sum() / size[peers].sum()
    return np.full(len(size), np.nan)

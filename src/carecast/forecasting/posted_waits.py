"""A posted wait minutes ahead, by boosted trees that learn from all hospitals together.

LightGBM is imported only to fit. The fitted trees are plain arrays, which NumPy applies.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from io import BytesIO
from typing import Any, Self

import numpy as np

from carecast.arrays import Floats, Ints
from carecast.forecasting.posted_features import LOOKS_BACK_DAYS, features, scale_min, usual_gap_min
from carecast.forecasting.steps import HospitalReadings
from carecast.times import DAY_US, MINUTE_US

SURE_MIN, REACH_MIN = 120, 180
"""The trees forecast alone up to the first lead, and have given way to the hourly forecast by the second."""
TRAINING_DAYS = 56
_FEWEST_READINGS, _FEWEST_PAIRS, _MOST_PAIRS = 24, 1500, 120_000
_HELD_OUT = 0.12
_DEPTH = 7
_CENTRE = {"objective": "huber", "alpha": 0.08, "learning_rate": 0.6, "num_leaves": 48}
_SPREAD = {"objective": "quantile", "learning_rate": 0.2, "num_leaves": 24}
_CENTRE_TREES, _SPREAD_TREES = 200, 30


@dataclass(frozen=True)
class PostedWaitModel:
    """Complete binary trees, a row each: node n has the children 2n + 1 and 2n + 2, and the leaves follow the nodes."""

    feature: Ints
    threshold: Floats
    leaf: Floats
    output: Ints
    """What each tree adds to: the change, or the distance from it to its 10% or 90% quantile."""
    stretch: Floats
    """What those distances are multiplied by, so that they held on readings that the trees had not seen."""

    def predict(self, everyone: Sequence[HospitalReadings], leads_min: Sequence[Floats]) -> list[Floats]:
        """For each hospital, the wait and its 10% and 90% quantiles at these leads after its last reading."""
        tables, units = [], []
        for readings, leads in zip(everyone, leads_min, strict=True):
            readings = _since(readings, readings.instant_us[-1] - (LOOKS_BACK_DAYS + 1) * DAY_US)
            at, gap = np.full(len(leads), len(readings.values) - 1), usual_gap_min(readings)
            # Nothing was ever seen between two readings, so the wait is taken to move evenly to the next.
            tables.append(features(readings, at, leads.clip(gap, max(gap, REACH_MIN))))
            shares = np.clip(leads / gap, 0, 1)[:, None] ** np.array([1, 0.5, 0.5])
            units.append(scale_min(readings, at)[:, None] * shares)
        if not tables:
            return []
        outputs = np.split(self.outputs(np.vstack(tables)), np.cumsum([len(each) for each in tables[:-1]]))
        found = []
        for readings, output, unit in zip(everyone, outputs, units, strict=True):
            change, below, above = (output * unit).T
            wait = np.maximum(readings.values[-1] + change, 0)
            found.append(np.column_stack([wait, np.maximum(wait - below, 0), wait + above]))
        return found

    def outputs(self, table: Floats) -> Floats:
        """For rows of features: the change, and its distances to the ends of the range, in units of the scale."""
        trees, nodes = self.feature.shape
        starts, rows = np.arange(trees) * nodes, np.arange(len(table))[:, None] * table.shape[1]
        at = np.zeros((len(table), trees), np.intp)
        for _ in range(nodes.bit_length()):
            node = starts + at
            at = 2 * at + 1 + (table.take(rows + self.feature.take(node)) > self.threshold.take(node))
        sums = self.leaf[np.arange(trees), at - nodes] @ np.eye(3)[self.output]
        return np.column_stack([sums[:, 0], _distances(sums[:, 1:]) * self.stretch])

    def to_bytes(self) -> bytes:
        np.savez_compressed(file := BytesIO(), **vars(self))
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        with np.load(BytesIO(content)) as arrays:
            return cls(*(arrays[each.name] for each in fields(cls)))


def can_forecast(readings: HospitalReadings) -> bool:
    """Whether the readings are many and close enough."""
    lately = _since(readings, readings.instant_us[-1] - LOOKS_BACK_DAYS * DAY_US)
    return len(lately.values) >= _FEWEST_READINGS and 0 < usual_gap_min(lately) <= 75


def weight_at(lead_min: Floats) -> Floats:
    """The trees' share in a forecast at each lead."""
    return np.interp(lead_min, (SURE_MIN, REACH_MIN), (1, 0))


def fit_posted_waits(everyone: Sequence[HospitalReadings]) -> PostedWaitModel | None:
    """None with too few readings, or if the trees do not beat the last posted wait on the latest of them."""
    if not (everyone := [each for each in everyone if can_forecast(each)]):
        return None
    table, changes, scales, times_us = _examples(everyone)
    if len(changes) < _FEWEST_PAIRS:
        return None
    import lightgbm

    seen = times_us < np.quantile(times_us, 1 - _HELD_OUT)
    shared = {"max_depth": _DEPTH, "min_data_in_leaf": 40, "feature_fraction": 0.5, "max_bin": 127, "seed": 0}
    shared |= {"verbose": -1, "num_threads": 1, "use_missing": False, "force_col_wise": True}
    weights = scales[seen] / scales.mean()

    def fitted(options: dict[str, Any], trees: int, targets: Floats, every: int = 1) -> Any:
        data = lightgbm.Dataset(table[seen][::every], targets[::every], weight=weights[::every])
        return lightgbm.train(shared | options, data, trees, keep_training_booster=True)

    # Fewer readings get fewer trees, or they would be overfitted.
    trees = int(np.clip(len(changes) // 300, 25, _CENTRE_TREES))
    centre = fitted(_CENTRE | {"boost_from_average": False}, trees, changes[seen])
    misses = changes - centre.predict(table, num_threads=1)
    if np.abs(misses * scales)[~seen].sum() >= np.abs(changes * scales)[~seen].sum():
        return None
    sides, stretch = [], []
    for sign in (-1, 1):
        sides.append(
            fitted(_SPREAD | {"alpha": 0.9}, _SPREAD_TREES, sign * misses[seen], 1 + len(misses) // 50_000)
        )
        distances = _distances(sides[-1].predict(table[~seen], num_threads=1))
        stretch.append(max(np.quantile(sign * misses[~seen] / distances, 0.9), 0.5))
    return _as_arrays([centre, *sides], np.array(stretch))


def _distances(predicted: Floats) -> Floats:
    return np.maximum(predicted, 0.02)


def _since(readings: HospitalReadings, instant_us: int) -> HospitalReadings:
    return readings.part(slice(readings.instant_us.searchsorted(instant_us), None))


def _examples(everyone: Sequence[HospitalReadings]) -> list[np.ndarray]:
    """Pairs of a reading and a later one: the features, the change in units of the scale, the scale, and the time."""
    rng, parts = np.random.default_rng(0), []
    newest_us = max(each.instant_us[-1] for each in everyone)
    everyone = [_since(each, newest_us - TRAINING_DAYS * DAY_US) for each in everyone]
    everyone = [each for each in everyone if len(each.values) >= _FEWEST_READINGS]
    per_reading = min(3, _MOST_PAIRS / sum(len(each.values) for each in everyone))
    for readings in everyone:
        minutes, size = readings.instant_us / MINUTE_US, len(readings.values)
        at = np.linspace(0, size - 2, int(per_reading * size)).astype(np.intp)
        # Most journeys are short, so most leads are.
        asked = minutes[at] + REACH_MIN * rng.random(len(at)) ** 2
        later = minutes.searchsorted(asked, "right").clip(max=size - 1)
        leads = minutes[later] - minutes[at]
        at, later, leads = (column[leads <= REACH_MIN + 30] for column in (at, later, leads))
        scales = scale_min(readings, at)
        changes = (readings.values[later] - readings.values[at]) / scales
        parts.append((features(readings, at, leads), changes, scales, readings.instant_us[at]))
    return [np.concatenate(columns) for columns in zip(*parts, strict=True)]


def _as_arrays(boosters: Sequence[Any], stretch: Floats) -> PostedWaitModel:
    trees = [
        (output, tree["tree_structure"])
        for output, booster in enumerate(boosters)
        for tree in booster.dump_model()["tree_info"]
    ]
    nodes = 2**_DEPTH - 1
    feature, threshold = np.zeros((len(trees), nodes), np.int16), np.full((len(trees), nodes), np.inf)
    leaf = np.zeros((len(trees), nodes + 1), np.float32)
    for row, (_, root) in enumerate(trees):
        waiting = [(0, root)]
        while waiting:
            at, node = waiting.pop()
            if "leaf_value" not in node:
                feature[row, at], threshold[row, at] = node["split_feature"], node["threshold"]
                waiting += [(2 * at + 1, node["left_child"]), (2 * at + 2, node["right_child"])]
            elif at < nodes:  # An early leaf is handed down to the left.
                waiting.append((2 * at + 1, node))
            else:
                leaf[row, at - nodes] = node["leaf_value"]
    return PostedWaitModel(feature, threshold, leaf, np.array([output for output, _ in trees]), stretch)

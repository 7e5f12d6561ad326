"""Further columns that are known at arrival, such as age or complaint, and how a model turns each into a number.

A visit holds them in one cell, `features`, as a JSON object of text. They are thus folded, undone, expired and erased
with the visit, whichever columns a hospital names.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Self

import msgspec
import numpy as np
import polars as pl

from carecast.arrays import Floats
from carecast.errors import InputError, Message, Option, Private

_FEWEST_ALIKE = 20
"""A rarer value teaches little, and could point to a person from inside a model file."""
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")


def feature_name(column: str) -> str:
    """The name that it is kept under, which is the same for any spelling of the header.

    >>> feature_name(" Chief Complaint")
    'chief_complaint'
    """
    return "_".join(re.findall(r"[^\W_]+", column.casefold())) or "feature"


def joined_features(columns: Mapping[str, pl.Series], rows: int) -> pl.Series:
    """The `features` of each row, null where it has none."""
    if not columns:
        return pl.repeat(None, rows, dtype=pl.String, eager=True).alias("features")
    cells = pl.when(pl.any_horizontal(pl.all().is_not_null())).then(pl.struct(pl.all()).struct.json_encode())
    return pl.DataFrame(dict(sorted(columns.items()))).select(features=cells).to_series()


def split_features(features: pl.Series, names: Sequence[str]) -> list[pl.Series]:
    """A text column for each name."""
    if not names:
        return []
    return features.str.json_decode(pl.Struct(dict.fromkeys(names, pl.String))).struct.unnest().get_columns()


class FeatureEncoder(msgspec.Struct, frozen=True, omit_defaults=True):
    """Target encoding: a category becomes the mean outcome of its visits, and a number stays as it is.

    What is missing, rare or new counts as `usual`. An empty cell is no category of its own, since it may
    be filled in later in the visit.
    """

    name: str
    usual: float
    categories: dict[str, float] | None = None
    familiar: float = 1.0
    """The share of the training visits that had a value which it knows."""

    @classmethod
    def learn(cls, values: pl.Series, outcome: Floats) -> Self:
        numbers = values.cast(pl.Float64, strict=False)
        if (numbers := numbers.filter(numbers.is_finite())).count() > 0.8 * values.count():
            return cls(values.name, float(np.median(numbers.to_numpy())), None, len(numbers) / len(values))
        usual = float(outcome.mean()) if len(outcome) else 0.0
        shrunk = (pl.col("outcome").sum() + _FEWEST_ALIKE * usual) / (pl.len() + _FEWEST_ALIKE)
        rows = pl.DataFrame({"value": values.str.to_lowercase(), "outcome": outcome}).drop_nulls()
        means = rows.group_by("value").agg(pl.len(), mean=shrunk.round(6))
        means = means.filter(pl.col("len") >= _FEWEST_ALIKE).sort("value")
        categories = dict(zip(means["value"], means["mean"], strict=True))
        return cls(values.name, usual, categories, int(means["len"].sum()) / max(len(values), 1))

    def explain_unfamiliar(self, values: pl.Series) -> list[str]:
        """A sentence, if far more of these are missing or new than in training, as when a unit is renamed."""
        if self.categories is None:
            known = values.str.contains(r"\d").sum()
        else:
            known = values.str.to_lowercase().is_in(list(self.categories)).sum()
        if len(values) < 20 or known >= (self.familiar - 0.25) * len(values):
            return []
        return [
            Message(
                Private(f'"{self.name}"', "A column"),
                f" is missing or new in {len(values) - known:,} of {len(values):,} visits, which are taken for "
                "average ones. If the log has changed, train again.",
            )
        ]

    def encode(self, values: pl.Series) -> Floats:
        cells = values.to_list()
        coded = {cell: self.encode_one(cell) for cell in set(cells)}
        return np.array([coded[cell] for cell in cells], dtype=np.float64)

    def encode_one(self, value: str | None) -> float:
        """An age of "90+" is 90.

        >>> [FeatureEncoder("age", 40.0).encode_one(cell) for cell in ("7", "90+", "adult", None)]
        [7.0, 90.0, 40.0, 40.0]
        """
        if self.categories is not None:
            return self.categories.get((value or "").lower(), self.usual)
        number = _NUMBER.search(value or "")
        return min(max(float(number[0]), -1e30), 1e30) if number else self.usual


def check_known_early(values: pl.Series, later: np.ndarray, what: str) -> None:
    """Refuse a feature that is filled in for one outcome only, as a ward is. Those still present would lack it."""
    filled = values.is_not_null().to_numpy()
    if min(later.sum(), (~later).sum()) >= 30 and abs(filled[later].mean() - filled[~later].mean()) > 0.8:
        raise InputError(
            "Whether ",
            Private(f'"{values.name}"', "a feature"),
            f" is filled in gives away {what}, so it cannot be known at arrival. Leave it out of ",
            Option("features"),
            ".",
        )

"""Error figures, from the rows of a backtest."""

import polars as pl

from carecast.forecasting.backtest import DECILES
from carecast.forecasting.distribution import quantile_column

_ACTUAL = pl.col("actual")
_MISS = (_ACTUAL - pl.col("q50")).abs()
_ROUNDING = 1e-3
"""A reading that equals an end of the interval is inside it, whatever the arithmetic left over."""
_FEWEST_TO_RANK = 3


def scores(rows: pl.DataFrame, *by: str) -> pl.DataFrame:
    """A row for each model and each value of `by`. The median is scored, except that RMSE takes the mean."""
    errors = [(level, _ACTUAL - pl.col(quantile_column(level))) for level in DECILES]
    return rows.group_by("model", *by, maintain_order=True).agg(
        mae=_MISS.mean(),
        rmse=(_ACTUAL - pl.col("mean")).pow(2).mean().sqrt(),
        pinball=pl.mean_horizontal(
            pl.max_horizontal(level * e, (level - 1) * e) for level, e in errors
        ).mean(),
        coverage=_ACTUAL.is_between(pl.col("q10") - _ROUNDING, pl.col("q90") + _ROUNDING).mean(),
        bias=(pl.col("mean") - _ACTUAL).mean(),
        relative_error=(_MISS / _ACTUAL).filter(_ACTUAL > 0).mean(),
        steps=pl.len().cast(pl.Int64),
    )


def summary(rows: pl.DataFrame) -> pl.DataFrame:
    """A row a model, with Spearman's correlation across hospitals at each forecast step, averaged.

    Size dominates that rank, so `load_rank_correlation` first divides by each hospital's three-month mean.
    """
    usual = pl.max_horizontal("usual", 1e-9)
    ranks = (
        rows.group_by("model", "origin", "lead", maintain_order=True)
        .agg(
            pl.len(),
            rank_correlation=pl.corr("mean", "actual", method="spearman"),
            load_rank_correlation=pl.corr(pl.col("mean") / usual, _ACTUAL / usual, method="spearman"),
        )
        .filter(pl.col("len") >= _FEWEST_TO_RANK)
        .group_by("model")
        .agg(pl.col("rank_correlation", "load_rank_correlation").fill_nan(None).mean())
    )
    table = scores(rows).join(ranks, on="model", how="left", maintain_order="left")
    return table.select(pl.exclude("steps"), "steps")

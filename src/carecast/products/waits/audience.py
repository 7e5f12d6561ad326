"""Whose wait the public is told. Those who read it walk in, and are seen after the urgent."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from carecast.arrays import Floats, Ints
from carecast.errors import Message, Private, some_of
from carecast.times import MINUTE_MS
from carecast.visits.log import VisitKind, VisitLog
from carecast.visits.priorities import common, least_urgent, priorities
from carecast.waits.constants import FEWEST_WAITS, WAIT_COLUMNS

Audiences = dict[str, list[str]]
"""For a hospital, the priorities that its wait is for. One that is not listed has a wait for all."""

_SEPARATOR = ", "
_QUEUE = ["hospital_id", "service"]


def audiences_of(log: VisitLog, chosen: Mapping[str, Sequence[str | int]]) -> Audiences:
    """Those that a hospital has `chosen`, or else its least urgent common ones. An empty choice is all."""
    found = {}
    for hospital, rows in log.by_hospital().items():
        ordered, own = priorities(log, rows), _casefolded(chosen.get(hospital, ()))
        if hospital in chosen and not own:
            continue
        waits = {each.label: each.waits for each in ordered}
        labels = [label for label in waits if label.casefold() in own]
        if sum(map(waits.__getitem__, labels)) < FEWEST_WAITS:
            # Where few patients get a priority, those who do are not the ones who walk in.
            usual = len(common(ordered)) > 1 and 2 * sum(waits.values()) >= log.seen[rows].sum()
            labels = least_urgent(ordered) if usual else []
        if sum(map(waits.__getitem__, labels)) >= FEWEST_WAITS:
            found[hospital] = labels
    return found


def of_audience(log: VisitLog, audiences: Audiences) -> np.ndarray:
    """For each row of the log, whether its hospital's wait is meant for it."""
    meant = [kind.priority in audiences.get(kind.hospital, [kind.priority]) for kind in log.kinds]
    return np.array(meant, dtype=bool)[log.kind]


def priorities_column(audiences: Audiences) -> pl.Expr:
    """The column `priorities`."""
    names = {hospital: _SEPARATOR.join(labels) for hospital, labels in audiences.items()}
    return (
        pl.col("hospital_id").replace_strict(names, default=None, return_dtype=pl.String).alias("priorities")
    )


def is_meant() -> pl.Expr:
    """Whether a visit's `priority` is among a wait's `priorities`."""
    listed, own = (_SEPARATOR + pl.col(name) + _SEPARATOR for name in ("priorities", "priority"))
    return pl.col("priorities").is_null() | listed.str.contains(own, literal=True).fill_null(False)


def explain_unmet(
    waits: pl.DataFrame, chosen: Mapping[str, Sequence[str | int]], ids: list[str]
) -> list[str]:
    """A sentence, if some hospitals' `waits` are not for what the settings have `chosen`."""
    given = dict(waits.filter(pl.col("service").is_null()).select("hospital_id", "priorities").rows())
    unmet = [
        id_
        for id_, labels in chosen.items()
        if id_ not in ids
        or (
            id_ in given
            and labels
            and not _casefolded(labels) & _casefolded((given[id_] or "").split(_SEPARATOR))
        )
    ]
    said = Message(
        "The settings choose priorities for ",
        Private(some_of(unmet), "a hospital"),
        ", but no such hospital has enough waits of those. The default is used: check [waits.priorities].",
    )
    return [said] if unmet else []


def _casefolded(labels: Sequence[str | int]) -> set[str]:
    return {str(label).casefold() for label in labels}


def audience_kinds(log: VisitLog, audiences: Audiences) -> list[VisitKind]:
    return [kind for kind in log.kinds if kind.priority in audiences.get(kind.hospital, ())]


def for_audiences(walk_ins: pl.DataFrame, log: VisitLog, audiences: Audiences) -> pl.DataFrame:
    """Each queue's wait becomes that of its audience, from the rows that have a `priority`.

    Those count by their share of the log's patients. A service that has none of them keeps its wait for all.
    """
    seen = np.flatnonzero(log.seen & of_audience(log, audiences))
    seen = seen[np.lexsort([log.arrived[seen], log.started[seen]])]
    kinds = pl.DataFrame(log.kinds, dict.fromkeys([*_QUEUE, "priority"], pl.String), orient="row")
    waited = kinds[log.kind[seen]].with_columns(waited=(log.started - log.arrived)[seen] / MINUTE_MS)
    parts = walk_ins.drop_nulls("priority").join(
        waited.group_by(kinds.columns).len("weight"), on=kinds.columns, nulls_equal=True
    )
    parts = _also_as_any_service(parts).sort(*_QUEUE, "time")
    group = parts.select(pl.struct(*_QUEUE, "time").rle_id()).to_series().to_numpy().astype(np.int64)
    mixed = mixture(parts.select(WAIT_COLUMNS).to_numpy().T, parts["weight"].to_numpy().astype(float), group)
    own = (
        parts.select(*_QUEUE, "time")
        .unique(maintain_order=True)
        .with_columns(*map(pl.Series, WAIT_COLUMNS, mixed), priorities_column(audiences))
        .join(
            _also_as_any_service(waited)
            .group_by(_QUEUE)
            .agg(rolling_mean_min=pl.col("waited").tail(10).mean()),
            on=_QUEUE,
            nulls_equal=True,
        )
    )
    everyone = walk_ins.filter(pl.col("priority").is_null()).drop("priority")
    key = [*_QUEUE, "time"]
    theirs = everyone.drop(*WAIT_COLUMNS, "rolling_mean_min").join(own, on=key, nulls_equal=True)
    return pl.concat([everyone.join(own, on=key, nulls_equal=True, how="anti"), theirs], how="diagonal")


def _also_as_any_service(rows: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([rows.drop_nulls("service"), rows.with_columns(service=pl.lit(None, pl.String))])


def mixture(waits: Floats, weight: Floats, group: Ints) -> Floats:
    """The median and the 10% and 90% points of each group, from those three of each of its parts.

    A part is taken to be logistic on either side of its median. A mean of the parts' ranges would be too narrow.

    >>> mixture(np.array([[30.0, 90], [20, 80], [50, 100]]), np.array([1.0, 3]), np.array([0, 0])).round().ravel()
    array([87., 28., 99.])
    """
    middle, low, high = waits
    down, up = (np.maximum(width, 1e-6) / np.log(9) for width in (middle - low, high - middle))
    total, points = np.bincount(group, weight), []
    for level in (0.5, 0.1, 0.9):
        under, over = np.zeros(len(total)), np.full(len(total), high.max(initial=0) + 1)
        for _ in range(24):
            guess = (under + over) / 2
            gap = guess[group] - middle
            below = (1 + np.tanh(gap / np.where(gap < 0, down, up) / 2)) / 2
            short = np.bincount(group, weight * below) < level * total
            under, over = np.where(short, guess, under), np.where(short, over, guess)
        points.append(over.round(2))
    return np.array(points)

"""Train a compact forest on a table, after comparing sizes on rows that were held out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from statistics import median_high, mode
from typing import Any

import numpy as np
import polars as pl

from carecast.errors import InputError, Message, Option, Private
from carecast.forest.columns import FeatureColumn, encode, learn_columns, numbers
from carecast.forest.model import TableModel
from carecast.learn.scores import costs, errors
from carecast.parallel import thread_map
from carecast.tabular.cells import as_text
from carecast.tabular.names import find
from carecast.tabular.report import ParsedTable, Report

SIZES = tuple(range(5, 51, 5))
MIN_ROWS, MAX_ROWS, MAX_CELLS, MAX_CLASSES = 10, 2_000_000, 100_000_000, 50
_TEACHER_TREES = 100
"""A student learns as well from a parent of so many trees as from 500."""

OnStage = Callable[[str], None]


@dataclass(frozen=True, kw_only=True)
class ForestPlan:
    target: str
    features: tuple[str, ...] = ()
    """All other columns, if empty."""
    drop: tuple[str, ...] = ()
    group: str | None = None
    order_by: str | None = None
    classify: bool = False
    holdout: float = 0.34
    repeats: int = 1
    """How many splits the comparison is the mean of."""
    settings: dict[str, Any]
    """Of the estimator."""


@dataclass(frozen=True)
class TrainingSet:
    """The rows that have a target."""

    target: str
    features: pl.DataFrame
    columns: list[FeatureColumn]
    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray | None
    order: np.ndarray | None
    source: str | None

    @property
    def is_classification(self) -> bool:
        return self.y.dtype.kind != "f"


@dataclass(frozen=True)
class Comparison:
    table: pl.DataFrame
    """Forest ("parent", "small" or "plain"), Trees, then errors and costs."""
    held_out: str
    """Which rows the errors are of."""
    method: str
    reason: str
    n_trees: int

    @property
    def fails_to_learn(self) -> bool:
        """Whether the small forest of the chosen size has an R² of zero or less."""
        chosen = self.table.filter(Forest="small", Trees=self.n_trees)
        return "R²" in chosen and bool((chosen["R²"] <= 0).any())


def set_up(reading: ParsedTable, plan: ForestPlan, source: str | None) -> TrainingSet:
    frame, report = reading.frame, reading.report

    def named(names: tuple[str | None, ...]) -> list[str]:
        # One option may list several, unless a column's own name has the commas.
        listed = [part for name in names if name for part in ([name] if name in frame else name.split(","))]
        return list(dict.fromkeys(find(name.strip(), frame.columns, source) for name in listed))

    target = find(plan.target, frame.columns, source)
    if plan.group and plan.order_by:
        raise InputError(
            "Rows can be held out by ",
            Option("group"),
            " or by ",
            Option("order_by"),
            ", not by both. Give one.",
        )
    if plan.order_by and plan.repeats > 1:
        raise InputError(
            Option("order_by"), " gives only one split, the latest rows. Leave out ", Option("repeats"), "."
        )
    labels = frame[target]
    if labels.dtype.is_temporal():
        raise InputError("The target must be numbers or labels, not times.", source=source, column=target)
    if labels.dtype.is_numeric():
        labels = numbers(labels, source)
    if plan.classify or not labels.dtype.is_numeric():
        labels = as_text(labels)
    report.reject(Message("no value of ", Private(f'"{target}"', "the target")), labels.null_count())
    frame, labels = frame.filter(labels.is_not_null()), labels.drop_nulls()
    _check_target(labels, source)

    groups = order = None
    if plan.group:
        people = as_text(frame[find(plan.group, frame.columns, source)])
        groups = _complete(people, source).rank("dense").to_numpy()
        if groups.max() < 4:
            raise InputError(
                Option("group"), " needs four groups or more.", source=source, column=people.name
            )
    if plan.order_by:
        times = frame[find(plan.order_by, frame.columns, source)]
        if not (times.dtype.is_numeric() or times.dtype.is_temporal()):
            raise InputError(Option("order_by"), " needs times or numbers.", source=source, column=times.name)
        order = _complete(times, source).rank("dense").to_numpy()
    unused = {target, *named((*plan.drop, plan.group))}
    used = [frame[name] for name in named(plan.features) or frame.columns if name not in unused]
    y = labels.to_numpy() if labels.dtype.is_float() else labels.to_numpy().astype(str)
    features = pl.DataFrame(used)
    return TrainingSet(
        target, features, *_encoded(features, np.arange(len(y)), report, source), y, groups, order, source
    )


def compare(examples: TrainingSet, plan: ForestPlan, on_stage: OnStage = lambda _stage: None) -> Comparison:
    """The mean over the plan's splits, each with a seed of its own. The method is the one that most of them chose."""
    if plan.repeats == 1:
        return _compare_once(examples, plan, on_stage)
    runs: list[Comparison] = []
    for repeat in range(plan.repeats):
        seeded = plan.settings | {"random_state": (plan.settings["random_state"] + repeat) % 2**32}
        runs.append(
            _compare_once(
                examples,
                replace(plan, settings=seeded),
                lambda stage: on_stage(f"Split {len(runs) + 1} of {plan.repeats}: {stage}"),
            )
        )
    each = pl.concat((run.table for run in runs), how="vertical_relaxed")
    # With max_loss, a split may have chosen a size that the others did not make.
    each = each.filter(pl.len().over("Forest", "Trees") == len(runs))
    table = each.group_by("Forest", "Trees", maintain_order=True).mean()
    method, error = mode(run.method for run in runs), "Brier score" if examples.is_classification else "RMSE"
    small = [run.table.filter(Forest="small", Trees=run.n_trees)[error][0] for run in runs]
    parent = each.filter(Forest="parent")[error].to_numpy()
    wins = (parent > small).sum()
    reason = (
        f'{sum(run.method == method for run in runs)} of {len(runs)} splits used the method "{method}". From split '
        f"to split, the small forest's {error} ran from {min(small):.4g} to {max(small):.4g}, and the parent's from "
        f"{parent.min():.4g} to {parent.max():.4g}. The small forest's was lower in {wins}."
    )
    return Comparison(
        table.with_columns(pl.col("Nodes").round().cast(pl.Int64)),
        f"average over {len(runs)} splits, the first of {runs[0].held_out}",
        method,
        reason,
        median_high(run.n_trees for run in runs),
    )


def _compare_once(examples: TrainingSet, plan: ForestPlan, on_stage: OnStage) -> Comparison:
    """Make every choice, the features' encoding included, without the held-out rows. Then score on them."""
    train, test, held_out = _split(examples, plan)
    _, X = _encoded(examples.features, train, Report(), examples.source)
    estimator = _estimator(examples, plan.settings)
    groups = None if examples.groups is None else examples.groups[train]
    compactor = estimator.compactor(X[train], examples.y[train], groups)
    _fit(estimator, compactor, on_stage)
    parent = compactor.parent.forest
    sizes = sorted({*SIZES, estimator.n_trees_})
    started = count(1)

    def build(size: int) -> Any:
        on_stage(f"Comparing sizes, {next(started)} of {len(sizes)}")
        return compactor.build(estimator.method_, size)

    small = thread_map(build, sizes)

    X, labels = X[test].astype(np.float32), np.unique(examples.y) if examples.is_classification else None
    targets = examples.y[test, None] if labels is None else (examples.y[test, None] == labels).astype(float)

    def row(name: str, forest: Any) -> dict[str, Any]:
        outputs = forest.outputs(X)
        if labels is not None:
            # A class that only held-out rows have was given no chance.
            outputs = outputs @ (estimator.classes_[:, None] == labels)
        return {"Forest": name, "Trees": forest.n_trees} | errors(outputs, targets) | costs(forest, X)

    rows = [row("parent", parent)]
    for size, forest in zip(sizes, small, strict=True):
        rows += [row("small", forest), row("plain", compactor.build("plain", size))]
    table = pl.DataFrame(rows).unique(["Forest", "Trees"], keep="first", maintain_order=True)
    return Comparison(table, held_out, estimator.method_, estimator.reason_, estimator.n_trees_)


def train(
    examples: TrainingSet,
    plan: ForestPlan,
    comparison: Comparison | None,
    timezone: str | None,
    on_stage: OnStage = lambda _stage: None,
) -> TableModel:
    """On all rows, by the method and size that the comparison settled on, if there was one."""
    X, settings = examples.X, plan.settings
    if comparison is not None:
        settings = settings | {"method": comparison.method, "n_trees": comparison.n_trees, "max_loss": None}
    if settings["method"] == "distill" and settings["max_loss"] is None:
        settings = settings | {"parent": min(settings["parent"], _TEACHER_TREES)}
    estimator = _estimator(examples, settings)
    _fit(estimator, estimator.compactor(X, examples.y, examples.groups), on_stage)
    training = {
        "rows": len(X),
        "method": estimator.method_,
        "reason": estimator.reason_,
        "settings": plan.settings,
    }
    if comparison is not None:
        # Times differ from run to run, and the same table and seed should give the same file.
        scores = comparison.table.drop("µs a row").to_dicts()
        training |= {"reason": comparison.reason, "held_out": comparison.held_out, "scores": scores}
    return TableModel(estimator.forest_, examples.columns, examples.target, timezone, training)


def _fit(estimator: Any, compactor: Any, on_stage: OnStage) -> None:
    compactor.on_grown = lambda grown: on_stage(
        f"Growing the parent, {grown:,} of {estimator.parent:,} trees"
    )
    on_stage(f"Making a small forest from {compactor.parent.forest.n_trees:,} trees")
    estimator.fit_with(compactor)


def _estimator(examples: TrainingSet, settings: dict[str, Any]) -> Any:
    from carecast.learn.compact import CompactForestClassifier, CompactForestRegressor

    return (CompactForestClassifier if examples.is_classification else CompactForestRegressor)(**settings)


def _check_target(labels: pl.Series, source: str | None) -> None:
    kinds = labels.n_unique()
    if not MIN_ROWS <= len(labels) <= MAX_ROWS:
        fault = f"{len(labels):,} rows have a target. Training takes from {MIN_ROWS} to {MAX_ROWS:,}."
    elif kinds == 1:
        fault = "The target is the same in every row, so there is nothing to learn. Choose another."
    elif labels.dtype == pl.String and kinds > min(MAX_CLASSES, len(labels) // 2):
        fault = (
            f"The target has {kinds:,} different labels, too many to classify. If it should be numbers, "
            "remove the words and units from it."
        )
    else:
        return
    raise InputError(fault, source=source, column=labels.name)


def _complete(series: pl.Series, source: str | None) -> pl.Series:
    if series.has_nulls():
        raise InputError(
            f"{series.null_count():,} rows have no value, so cannot be placed. Fill them in or remove them.",
            source=source,
            column=series.name,
        )
    return series


def _encoded(
    features: pl.DataFrame, learn_from: np.ndarray, report: Report, source: str | None
) -> tuple[list[FeatureColumn], np.ndarray]:
    columns = learn_columns(features[learn_from], report) if features.width else []
    width = sum(len(column.feature_names()) for column in columns)
    if not width:
        raise InputError("No column besides the target can serve as a feature.", source=source)
    if width * len(features) > MAX_CELLS:
        raise InputError(
            f"{len(features):,} rows of {width:,} features are over the limit of {MAX_CELLS:,} cells. "
            "Choose fewer with ",
            Option("feature"),
            " or ",
            Option("where"),
            ".",
            source=source,
        )
    chosen = pl.DataFrame([features[column.name] for column in columns])
    return columns, encode(columns, chosen, report, source)


def _split(examples: TrainingSet, plan: ForestPlan) -> tuple[np.ndarray, np.ndarray, str]:
    rows, rng = len(examples.y), np.random.default_rng(plan.settings["random_state"])
    if examples.order is not None:
        held, how = (
            examples.order > np.quantile(examples.order, 1 - plan.holdout),
            f'the latest by "{plan.order_by}"',
        )
    elif examples.groups is not None:
        people = rng.permutation(examples.groups.max())
        held = people[examples.groups - 1] < max(1, min(round(plan.holdout * len(people)), len(people) - 2))
        how = f'whole groups of "{plan.group}"'
    else:
        held, how = rng.permutation(rows) < plan.holdout * rows, "drawn at random"
    if not held.any() or (~held).sum() < 2:
        raise InputError(
            "The split leaves one side without rows. Change ", Option("holdout"), ".", source=examples.source
        )
    return np.flatnonzero(~held), np.flatnonzero(held), f"{held.sum():,} held-out rows, {how}"

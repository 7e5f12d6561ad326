"""Train a compact forest on a table, after comparing sizes on rows that were held out."""

from collections.abc import Callable
from dataclasses import dataclass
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
from carecast.tabular.options import Reading, Report

SIZES = tuple(range(5, 51, 5))
MIN_ROWS, MAX_ROWS, MAX_CELLS, MAX_CLASSES = 10, 2_000_000, 100_000_000, 50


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


def set_up(reading: Reading, plan: ForestPlan, source: str | None) -> TrainingSet:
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


def compare(
    examples: TrainingSet, plan: ForestPlan, on_stage: Callable[[str], None] = lambda _stage: None
) -> Comparison:
    """Make every choice, the features' encoding included, without the held-out rows. Then score on them."""
    train, test, held_out = _split(examples, plan)
    _, X = _encoded(examples.features, train, Report(), examples.source)
    estimator = _estimator(examples, plan.settings)
    groups = None if examples.groups is None else examples.groups[train]
    compactor = estimator.compactor(X[train], examples.y[train], groups)
    parent = compactor.parent.forest
    on_stage("Making the small forest")
    estimator.fit_with(compactor)
    sizes = sorted({*SIZES, estimator.n_trees_})
    on_stage(f"Comparing {len(sizes)} sizes")
    small = thread_map(lambda size: compactor.build(estimator.method_, size), sizes)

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
    examples: TrainingSet, plan: ForestPlan, comparison: Comparison | None, timezone: str | None
) -> TableModel:
    """On all rows, by the method and size that the comparison settled on, if there was one."""
    X, settings = examples.X, plan.settings
    if comparison is not None:
        settings = settings | {"method": comparison.method, "n_trees": comparison.n_trees, "max_loss": None}
    estimator = _estimator(examples, settings).fit(X, examples.y, examples.groups)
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
    count, rng = len(examples.y), np.random.default_rng(plan.settings["random_state"])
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
        held, how = rng.permutation(count) < plan.holdout * count, "drawn at random"
    if not held.any() or (~held).sum() < 2:
        raise InputError(
            "The split leaves one side without rows. Change ", Option("holdout"), ".", source=examples.source
        )
    return np.flatnonzero(~held), np.flatnonzero(held), f"{held.sum():,} held-out rows, {how}"

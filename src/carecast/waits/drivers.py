"""What drives the wait: how much worse a model is when it has to learn without something.

Shuffling one input understates that, since others carry the same news: a patient's priority is also in how many are
ahead of them, and in the latest waits of their own kind. So a label is taken out of the log itself.
"""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from carecast.times import MINUTE_MS
from carecast.visits.log import VisitLog, known_at
from carecast.waits.cases import at_arrival
from carecast.waits.features import FEATURE, THEMES
from carecast.waits.model import FittedWaits
from carecast.waits.predictor import inputs
from carecast.waits.profile import WaitProfile
from carecast.waits.queue import QueueHistory
from carecast.waits.training import error_of_trees

_MOST_VISITS = 20_000


def drivers(model: FittedWaits, visits: pl.DataFrame, split: int) -> dict[str, float]:
    """The minutes that are added to the error at arrival, on the visits from `split`, the most first."""
    spec = model.predictors["arrival"].spec
    if not spec.features:
        return {}
    error_without = _trial(model, visits, split)
    whole, found = error_without(()), {}
    for theme, starts in (THEMES | {each.name: (FEATURE + each.name,) for each in model.codings}).items():
        if any(_is_of(name, starts) for name in spec.features):
            found[theme] = error_without(starts) - whole
    for depth, label in ((1, "service"), (2, "priority")):
        if depth in model.profile.depths and spec.model != "paper":
            unlabelled = visits.with_columns(pl.lit(None, pl.String).alias(label))
            found[label.capitalize()] = _trial(model, unlabelled, split)(()) - whole
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def _is_of(name: str, starts: Sequence[str]) -> bool:
    """A feature is named in full, and any other input by how its name starts."""
    return name in starts if name.startswith(FEATURE) else name.rpartition(".")[2].startswith(tuple(starts))


def _trial(model: FittedWaits, visits: pl.DataFrame, split: int) -> Callable[[Sequence[str]], float]:
    """Gives the error of trees that learn the days before `split` without some inputs."""
    unclocked, spec = model.profile.unclocked, model.predictors["arrival"].spec
    profile = WaitProfile.of(VisitLog.of(known_at(visits, split - 1), unclocked), unclocked)
    queues = QueueHistory(VisitLog.of(visits, unclocked), profile, features=model.encoded(visits))
    log = queues.log
    early, late = (np.flatnonzero(log.seen & side) for side in (log.started < split, log.arrived >= split))
    early, late = (rows[:: 1 + len(rows) // _MOST_VISITS] for rows in (early, late))
    rows = np.concatenate([early, late])
    columns = inputs(queues, at_arrival(log, rows), spec.model)
    actual = (log.started - log.arrived)[rows] / MINUTE_MS
    names = spec.features if spec.model == "paper" else [name for name in columns if name != "date"]

    def error_without(starts: Sequence[str]) -> float:
        kept = [name for name in names if not _is_of(name, starts)]
        return error_of_trees(columns, kept or ["usual_at_hospital"], actual, len(early))

    return error_without

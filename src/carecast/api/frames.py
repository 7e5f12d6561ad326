"""What the Python calls share: the kind of frame that goes back, and the reader's report as a warning."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import polars as pl

from carecast.errors import CarecastWarning, joined
from carecast.files import FilePath
from carecast.tabular.report import Report


class _Pandas(Protocol):
    """A pandas frame. pandas need not be installed, and ships no types."""

    @property
    def iloc(self) -> Any: ...


if TYPE_CHECKING:
    from typing_extensions import TypeVar  # A default needs Python 3.13, and only type checkers read it.

    Frame = TypeVar("Frame", bound=_Pandas | pl.DataFrame, default=pl.DataFrame)
else:
    from typing import TypeVar

    Frame = TypeVar("Frame")

Table: TypeAlias = Frame | pl.LazyFrame | FilePath | Sequence[Frame | pl.LazyFrame | FilePath]
"""A file, folder, glob, URL or frame, or a list of those. A `Frame` comes back: pandas for pandas."""


def like(result: pl.DataFrame, given: Any) -> Any:
    """`result` as a pandas frame if `given` is pandas, or a list that starts with it; otherwise as it is."""
    first = given[0] if isinstance(given, list | tuple) and given else given
    return result.to_pandas() if type(first).__module__.partition(".")[0] == "pandas" else result


def warn_of(report: Report) -> None:
    """One warning for all that was left out or deserves a look, and none for a clean table."""
    if sentences := report.left_out(chosen=False) + report.notes:
        warnings.warn(CarecastWarning(joined(sentences)), stacklevel=3)


def warn_of_each(sentences: Sequence[str]) -> None:
    for sentence in sentences:
        warnings.warn(CarecastWarning(sentence), stacklevel=3)

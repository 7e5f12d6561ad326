"""What the Python calls share: the kind of frame that goes back, and the reader's report as a warning."""

import warnings
from typing import Any

import polars as pl

from carecast.errors import CarecastWarning
from carecast.readers.options import Report


def like(result: pl.DataFrame, given: Any) -> Any:
    """`result` as a pandas frame if `given` is pandas, or a list that starts with it; otherwise as it is."""
    first = given[0] if isinstance(given, list | tuple) and given else given
    return result.to_pandas() if type(first).__module__.partition(".")[0] == "pandas" else result


def warn_of(report: Report) -> None:
    """One warning for all that was left out or deserves a look, and none for a clean table."""
    if sentences := report.left_out(chosen=False) + report.notes:
        warnings.warn(" ".join(sentences), CarecastWarning, stacklevel=3)

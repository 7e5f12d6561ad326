"""The table of counts that both methods return."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from numpy.typing import NDArray

from carecast.crowd.calendar import MarkCalendar
from carecast.hospitals import Hospitals
from carecast.tables import COUNT_VALUES
from carecast.times import SECOND_US, as_times


def counts_table(
    values: Mapping[str, NDArray[np.float64]],
    marks: range,
    complete: NDArray[np.bool_],
    hospitals: Hospitals,
    calendar: MarkCalendar,
) -> pl.DataFrame:
    """From [mark, hospital] arrays. Missing where the hour is incomplete, or a campus lies wholly under another."""
    known = complete[marks.start : marks.stop, None] & (hospitals.campuses.own_area_m2 > 0)
    marks_us = np.tile(calendar.marks_s[marks.start : marks.stop] * SECOND_US, len(hospitals))
    return pl.DataFrame(
        {
            "hospital_id": pl.Series(hospitals.ids).gather(np.repeat(np.arange(len(hospitals)), len(marks))),
            "time": as_times(pl.Series(marks_us), calendar.timezone),
            **{name: np.where(known, values[name].round(2), np.nan).T.ravel() for name in COUNT_VALUES},
        },
        nan_to_null=True,
    )

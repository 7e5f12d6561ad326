"""One hospital's readings, and the history that a model may see of them at a given time."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from carecast.arrays import Flags, Ints
from carecast.forecasting.breaks import GREATEST_SURGE
from carecast.forecasting.days import Calendar
from carecast.forecasting.resampling import latest_in_steps, summed_in_steps
from carecast.forecasting.steps import History, Reals, TimeGrid, Unsuitable
from carecast.judgment.verdicts import FINDINGS, judge_alone
from carecast.times import DAY_US, column_to_us, wall_clock_us, zone_of

MAX_HISTORY_DAYS = 5 * 366
_ENOUGH_FOR_A_STEP = 12
_LEAPS = [code for code, each in enumerate(FINDINGS) if each.verdict in ("unconfirmed", "rejected")]


@dataclass(frozen=True)
class HospitalSeries:
    """In time order."""

    hospital_id: str
    instant_us: Ints
    wall_us: Ints
    values: Reals

    def before(self, instant_us: int) -> "HospitalSeries":
        """What was known by then, as far back as any model looks."""
        end = int(np.searchsorted(self.instant_us, instant_us))
        oldest_us = self.instant_us[max(end - 1, 0)] - MAX_HISTORY_DAYS * DAY_US
        return self._rows(slice(np.searchsorted(self.instant_us, oldest_us), end))

    def believed(self, calendar: Calendar | None = None) -> tuple["HospitalSeries", str | None]:
        """The readings that hold up, and if the latest does not, why. A leap that the calendar explains holds."""
        found = judge_alone(self.instant_us, self.values)
        leaps = np.flatnonzero(np.isin(found, _LEAPS))
        if calendar and len(leaps):
            plausible = self.values[leaps] < GREATEST_SURGE * (np.median(self.values) + 1)
            found[leaps[calendar.explains(self.wall_us[leaps] // DAY_US) & plausible]] = 0
        if not found.any():
            return self, None
        kept, doubt, finding = found == 0, None, FINDINGS[found[-1]]
        if finding.verdict == "frozen":
            run = int((found[::-1] != found[-1]).argmax()) + 1
            doubt = f"its feed looks frozen, with {self.values[-1]:g} for the last {run:,} readings"
        elif not kept[-1]:
            doubt = f"its latest reading, {self.values[-1]:g}, is {finding.reason}"
        return self._rows(kept), doubt

    def history(self, grid: TimeGrid, adds_up: bool = False) -> History:
        in_steps = summed_in_steps if adds_up else latest_in_steps
        return in_steps(self.hospital_id, self.wall_us, self.values, grid)

    def _rows(self, kept: Flags | slice) -> "HospitalSeries":
        return HospitalSeries(self.hospital_id, self.instant_us[kept], self.wall_us[kept], self.values[kept])


def split(series: pl.DataFrame) -> list[HospitalSeries]:
    """Each hospital's readings, by id. Of two at one instant, the later row comes last."""
    series = series.drop_nulls("value")  # A withdrawn wait is no reading.
    # Hospitals share their times, and a zone's offset is slow to look up.
    zoned = zone_of(series["time"]) is not None
    times = series["time"].unique().sort() if zoned else series["time"].clear()
    every_us, every_wall_us = column_to_us(times), wall_clock_us(times)
    found = []
    for (hospital_id,), part in series.partition_by("hospital_id", as_dict=True, include_key=False).items():
        at_us, values = column_to_us(part["time"]), part["value"].to_numpy()
        wall_us = every_wall_us[every_us.searchsorted(at_us)] if zoned else at_us
        order = slice(None) if (at_us[1:] >= at_us[:-1]).all() else np.argsort(at_us, kind="stable")
        found.append(HospitalSeries(hospital_id, at_us[order], wall_us[order], values[order]))
    return sorted(found, key=lambda readings: readings.hospital_id)


def grid_of(readings: HospitalSeries, longest: HospitalSeries, step_us: int | None) -> TimeGrid:
    """A series' own grid. One with too few readings to tell takes the step of the table's longest."""
    if not len(readings.values):
        raise Unsuitable("it has no reading before the start")
    if step_us is None and len(readings.values) < _ENOUGH_FOR_A_STEP:
        step_us = TimeGrid.of(longest.wall_us).step_us
    return TimeGrid.of(readings.wall_us, step_us)

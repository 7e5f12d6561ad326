"""One metric's readings at many hospitals, as flat arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from carecast.arrays import Flags, Floats, Ints
from carecast.metrics import MetricTraits
from carecast.times import HOUR_S

Codes = NDArray[np.int8]
"""A member of an enumeration for each reading."""


@dataclass(frozen=True)
class Panel:
    """Hospital `h` has the readings `first[h]:first[h + 1]`, in time order. It may have none."""

    first: Ints
    time_s: Ints
    value: Floats
    measure: MetricTraits | None
    """None where the metric is not known."""
    derived: Flags | None = None
    """Of each reading: whether carecast counted it itself, from visits or pings."""
    masked: Flags | None = None
    """Of each reading: whether it is a stand-in for a small count."""

    @property
    def headcount(self) -> bool:
        """People who are there. Such a count moves by small steps, and seldom stands still."""
        return self.measure is not None and self.measure.counts_people and not self.measure.adds_up

    @property
    def hospitals(self) -> int:
        return len(self.first) - 1

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.first)

    @cached_property
    def owner(self) -> Ints:
        return np.arange(self.hospitals).repeat(self.sizes)

    @cached_property
    def openings(self) -> Ints:
        """The position of each hospital's first reading, for those that have one."""
        return self.first[:-1][self.sizes > 0]

    @cached_property
    def now_derived(self) -> Flags:
        """Of each hospital: whether its latest reading is derived."""
        found = np.zeros(self.hospitals, bool)
        if self.derived is not None:
            found[self.sizes > 0] = self.derived[self.first[1:][self.sizes > 0] - 1]
        return found

    @cached_property
    def hour(self) -> Ints:
        """Hours since 1970. Habits are learned by the hour of UTC, which is near enough across a clock change."""
        return self.time_s // HOUR_S

    def totals(self, values: Floats | Flags) -> Floats:
        """Each hospital's sum of one value for each reading."""
        totals = np.zeros(self.hospitals)
        totals[self.sizes > 0] = np.add.reduceat(values, self.openings, dtype=np.float64)
        return totals

"""Whether each hospital's door is open: what its hours say, and how far they can be trusted."""

from typing import NamedTuple

import numpy as np

from carecast.arrays import Flags, Floats
from carecast.hospitals import Hospitals
from carecast.recommend.hours import CLOSED, OPEN, UNKNOWN, Hours
from carecast.recommend.outlook import STEP_S, Positions
from carecast.recommend.services import sounds_like_clinic
from carecast.times import HOUR_S

DAYTIME_H = range(8, 20)
_LAST_HOUR_STEPS = HOUR_S // STEP_S


class Doors(NamedTuple):
    """Some hospitals, each at its own time."""

    closed: Flags
    hours_unknown: Flags
    """It gives no hours, or unreadable ones. An emergency department that gives none is always open."""
    may_be_closed: Flags
    """No hours say that it is open, and it is usually empty then or within the hour."""
    night: Flags
    closes_s: Floats
    """For one that is open. Infinite if no closing is known."""
    opens_s: Floats
    """For one that is closed. Infinite if no opening is known."""


class Opening:
    def __init__(
        self, hospitals: Hospitals, hours: Hours, times_s: Floats, local_hours: list[int], deserted: Flags
    ) -> None:
        """`local_hours` is the clock's hour at each of `times_s`, and `deserted` is hospitals by those times."""
        self._hours, self._times_s = hours, times_s
        self._no_hours = np.array([h.opening_hours is None for h in hospitals])
        # Maps mark health centres as emergency departments, and those shut at night.
        self._round_the_clock = np.array(
            [bool(h.emergency) and not sounds_like_clinic(h.name) for h in hospitals]
        )
        self.daytime = np.isin(local_hours, DAYTIME_H)
        # The last hour before closing is often the emptiest, and no time to be sent.
        self._emptying = deserted.copy()
        for steps in range(1, _LAST_HOUR_STEPS):
            self._emptying[:, :-steps] |= deserted[:, steps:]

    def at(self, rows: Positions, time_s: Floats) -> Doors:
        state, until_s = self._hours.at(rows, time_s)
        step = np.minimum((time_s - self._times_s[0]) // STEP_S, len(self._times_s) - 1).astype(np.intp)
        no_hours, unreadable, closed = self._no_hours[rows], state == UNKNOWN, state == CLOSED
        closes_s = np.full(len(rows), np.inf)
        if len(ending := ((state == OPEN) & (until_s < np.inf)).nonzero()[0]):
            ending = ending[self._hours.at(rows[ending], until_s[ending])[0] == CLOSED]
            closes_s[ending] = until_s[ending]
        return Doors(
            closed=closed,
            hours_unknown=unreadable | (no_hours & ~self._round_the_clock[rows]),
            may_be_closed=(unreadable | no_hours) & self._emptying[rows, step],
            night=~self.daytime[step],
            closes_s=closes_s,
            opens_s=np.where(closed, until_s, np.inf),
        )

    def open_for(self, row: int, stay_s: Floats) -> Flags:
        """At each of the times, whether one hospital can be expected to be open until `stay_s` later."""
        doors = self.at(np.full(len(self._times_s), row), self._times_s)
        return ~doors.closed & ~doors.may_be_closed & (doors.closes_s >= self._times_s + stay_s)

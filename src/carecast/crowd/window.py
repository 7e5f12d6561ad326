"""The stretch of time that one batch of pings bears on, and how much of the past it needs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from carecast.crowd.calendar import MarkCalendar
from carecast.crowd.completeness import complete
from carecast.crowd.rules import SILENCE_S, CountingRules
from carecast.crowd.settled import LEARNING_DAYS
from carecast.crowd.stays import REACH_S
from carecast.crowd.volume import PingVolume
from carecast.times import DAY_S, HOUR_S


def sightings_reach_s(rules: CountingRules) -> int:
    """How long before a ping the stay that it joins may have begun."""
    return rules.max_stay_s + 2 * SILENCE_S


def partial_stays_reach_s(rules: CountingRules) -> int:
    """How far before a midnight the live count learns from."""
    return LEARNING_DAYS * DAY_S + sightings_reach_s(rules)


def stays_reach_s(rules: CountingRules) -> int:
    """How far before a midnight a stay matters to what follows it."""
    return max(
        partial_stays_reach_s(rules) + DAY_S, _revises_s(rules) + REACH_S, (rules.forget_days + 1) * DAY_S
    )


def _revises_s(rules: CountingRules) -> int:
    """How far before a ping the settled count can change: it may end a stay that unmasks a week of others."""
    return max(rules.window_days * DAY_S, rules.max_stay_s) + 2 * sightings_reach_s(rules) + REACH_S


@dataclass(frozen=True)
class Window:
    rules: CountingRules
    volume: PingVolume
    """With this batch."""
    calendar: MarkCalendar
    complete: NDArray[np.bool_]
    """For each of the calendar's marks, whether the hour before it looks complete."""
    new_from_s: int
    """Earlier partial stays and live counts stand."""
    midnight_s: int
    """The one before that. The corrections of stays that closed earlier stand."""
    summed_before_s: int = 0
    """The stays that closed before this midnight are in a workspace's sums. Only those that matter are at hand."""

    @classmethod
    def of(
        cls,
        batch: PingVolume,
        timezone: str,
        rules: CountingRules,
        earlier: PingVolume | None = None,
        summed_before_s: int = 0,
    ) -> Self:
        volume = batch.merged(earlier) if earlier else batch
        # The last mark before this batch is worked out again, since it may still be the last.
        last_s = min(volume.last_s, (earlier or volume).last_s)
        new_from_s = max(min(batch.first_s, last_s - HOUR_S + 1), volume.first_s)
        start_s = min(int(volume.quarters["first_s"][0]), new_from_s)
        calendar = MarkCalendar.covering(start_s - stays_reach_s(rules), volume.newest_s, timezone)
        midnight_s = int(calendar.midnights_s[calendar.day_of(new_from_s)])
        whole = complete(volume, calendar.marks_s, timezone)
        return cls(rules, volume, calendar, whole, new_from_s, midnight_s, min(summed_before_s, midnight_s))

    @property
    def over_before_s(self) -> int:
        """The days before this midnight are over: only late pings take a later batch back into them."""
        return int(self.calendar.midnights_s[self.calendar.day_of(self.volume.last_s - HOUR_S + 1)])

    @property
    def new_marks(self) -> range:
        return self.calendar.marks(self.new_from_s, self.volume.last_s + 1)

    @property
    def marks(self) -> range:
        """Those that are new or may be revised."""
        start_s = max(self.volume.first_s, self.midnight_s - _revises_s(self.rules))
        return self.calendar.marks(start_s, self.volume.last_s + 1)

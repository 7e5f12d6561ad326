"""Who is waiting for a bed: from the decision to admit until they leave the department."""

from typing import Self

import msgspec
import numpy as np

from carecast.arrays import Ints
from carecast.beds.constants import RECENT_MS
from carecast.beds.log import AdmissionLog
from carecast.times import HOUR_MS, NEVER_MS
from carecast.visits.log import longest_usual
from carecast.visits.unclosed import LONGEST_OPEN_MS


class Boarding(msgspec.Struct, frozen=True):
    """How one hospital's log shows it."""

    until_left: bool
    """Boarding ends with `left_at`, and `ended_at` is only the end of care."""
    longest_ms: int
    """A boarder with no departure is presumed gone this long after the decision."""

    @classmethod
    def learn(cls, log: AdmissionLog) -> Self | None:
        """None where a visit ends with its decision, or its end is not recorded, so that boarders cannot be seen."""
        decided, ended, left = (times[log.admitted] for times in (log.decided, log.ended, log.left))
        until_left = bool(2 * np.sum(left != NEVER_MS) > len(left))
        gone = left if until_left else np.minimum(ended, left)
        closed = gone != NEVER_MS
        boarded = (gone - decided)[closed]
        if 2 * closed.sum() < len(gone) or np.mean(boarded > 0) < 0.05:
            return None
        usual = longest_usual(boarded, 12 * HOUR_MS)
        left_open = np.mean(~closed & (decided < decided.max() - max(LONGEST_OPEN_MS, usual))) > 0.005
        return cls(until_left, min(usual if left_open else max(usual, LONGEST_OPEN_MS), RECENT_MS))

    def rows(self, log: AdmissionLog, now: int) -> Ints:
        rows = log.between(now - RECENT_MS, now)
        decided, left = log.decided[rows], log.left[rows]
        gone = left if self.until_left else np.minimum(log.ended[rows], left)
        return rows.start + np.flatnonzero(
            (decided <= now) & (decided > now - self.longest_ms) & (gone > now)
        )

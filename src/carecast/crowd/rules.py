"""The thresholds that tell an outpatient from everyone else."""

from datetime import datetime, timedelta
from typing import Annotated

from msgspec import Meta

from carecast.settings import Section
from carecast.times import HOUR_S

SILENCE_S = 4 * HOUR_S
"""A phone unheard for longer than this has left."""

OVER_HOURS = (2, 4, 6)


class CountingRules(Section, frozen=True, kw_only=True):
    table = "counting"

    min_stay_min: Annotated[float, Meta(ge=1, le=120)] = 20.0
    """Anyone who stays no longer is a passer-by."""
    max_stay_h: Annotated[float, Meta(ge=3, le=168)] = 15.0
    """Anyone who stays longer is an inpatient. **This suits clinics, and drops long emergency stays:** raise it for
    those."""
    max_days: Annotated[int, Meta(ge=1, le=60)] = 3
    """Anyone seen on more local days than this, in `window_days`, works or lives there. **Dialysis patients are
    left out too.**"""
    window_days: Annotated[int, Meta(ge=1, le=60)] = 7
    """The days over which `max_days` and `max_shifts` are counted."""
    forget_days: Annotated[int, Meta(ge=1, le=90)] = 10
    """Inpatients, staff and neighbours are counted again after this long away."""
    shift_h: Annotated[float, Meta(gt=0, le=168)] = 6.0
    """A stay this long may be a shift."""
    max_shifts: Annotated[int, Meta(ge=1, le=60)] = 2
    """Anyone with more stays of `shift_h` than this, in `window_days`, is staff. It catches three long shifts a
    week. Not in the paper's method."""
    accuracy_sigmas: Annotated[float, Meta(ge=0.1, le=10)] = 3.0
    """A ping's accuracy radius, in standard deviations. Android's 68% circle is 1.51. A radius of 0 is unknown, and
    the position is then taken as exact."""
    late_h: Annotated[float, Meta(ge=0, le=24 * 90)] = 72.0
    """Pings up to this far behind the bulk of the log still revise a workspace's counts."""

    @property
    def min_stay_s(self) -> int:
        return round(self.min_stay_min * 60)

    @property
    def max_stay_s(self) -> int:
        return round(self.max_stay_h * HOUR_S)


def warm_up_note(first_ping: datetime, rules: CountingRules) -> str:
    until = first_ping + timedelta(days=rules.window_days)
    return (
        f"Warm-up until {until:%Y-%m-%d}: staff and neighbours look like patients until they have been seen on "
        f"{rules.max_days + 1} days. Later pings correct the settled counts, but the live counts run high, "
        "and the public is shown none."
    )

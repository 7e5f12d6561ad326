"""How long a workspace keeps what is not hourly history."""

from datetime import timedelta
from typing import Annotated

import msgspec

from carecast.settings import Section

GRACE = timedelta(days=30)
"""No visit expires so soon after it was stored, however old it is."""


class Retention(Section, frozen=True, kw_only=True):
    table = "retention"

    forecasts_days: Annotated[int, msgspec.Meta(ge=2, le=36_500)] = 30
    """How long issued forecasts are kept. Export what you want for longer."""
    waits_days: Annotated[int, msgspec.Meta(ge=7, le=36_500)] = 30
    """How long issued waits and beds are kept. The record of accuracy reads the last six days'."""
    visits_days: Annotated[int, msgspec.Meta(ge=35, le=36_500)] = 400
    """How long visits are kept. The hourly series made from them stay, and need up to three weeks of earlier
    visits."""
    scores_days: Annotated[int, msgspec.Meta(ge=7, le=36_500)] = 400
    """How long the console's daily sums of errors are kept."""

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
    waits_days: Annotated[int, msgspec.Meta(ge=7, le=36_500)] = 30
    """The score record reads the last six days' waits."""
    visits_days: Annotated[int, msgspec.Meta(ge=35, le=36_500)] = 400
    """An hour's counts are worked out from up to three weeks of earlier visits."""
    scores_days: Annotated[int, msgspec.Meta(ge=7, le=36_500)] = 400

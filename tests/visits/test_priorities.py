from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from carecast.tables import visits_schema
from carecast.visits.log import VisitLog
from carecast.visits.priorities import least_urgent, priorities


@pytest.mark.parametrize(
    "scale, chosen",
    [
        (
            {"ESI 1": (12, 0), "ESI 2": (150, 10), "ESI 3": (500, 90), "ESI 4": (280, 40), "ESI 5": (9, 45)},
            ["ESI 4"],
        ),
        ({"P3": (100, 2), "P2": (750, 30), "P1": (150, 90)}, ["P2", "P1"]),
        ({"red": (50, 1), "yellow": (600, 40), "green": (150, 90), "blue": (200, 120)}, ["blue"]),
    ],
    ids=["a fast track", "the highest number is urgent", "colours"],
)
def test_the_least_urgent_common_priorities_on_any_scale(scale, chosen):
    came = datetime(2025, 1, 1)
    rows = [(label, came + timedelta(minutes=wait)) for label, (n, wait) in scale.items() for _ in range(n)]
    visits = pl.DataFrame(rows, ["priority", "started_at"], orient="row").with_columns(
        hospital_id=pl.lit("a"), arrived_at=came
    )
    log = VisitLog.of(pl.concat([visits_schema(None).to_frame(), visits], how="diagonal"))
    ordered = priorities(log, np.arange(len(log)))
    assert [each.label for each in ordered] == list(scale) and least_urgent(ordered) == chosen

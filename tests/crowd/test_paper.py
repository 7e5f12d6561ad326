import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import carecast
from tests.logs import HOSPITALS, column, log, pings, stay


def paper(frame):
    return carecast.count_outpatients(frame, HOSPITALS, "UTC", method="paper")


def minute_by_minute(seen, minutes):
    """One phone's item on the two lists, with a clock that ticks. `seen` maps a minute to a confidence."""
    item, blacklisted, last, days, counts = None, False, None, set(), []
    for minute in range(minutes + 1):
        if minute in seen:
            if blacklisted and minute - last >= 10 * 1440:
                blacklisted = False
            last = minute
            days = {day for day in days if day > minute // 1440 - 7} | {minute // 1440}
            item = item or {"since": minute, "confidence": 0}
            item |= {
                "stayed": minute - item["since"],
                "confidence": min(1, item["confidence"] + seen[minute]),
            }
            blacklisted |= item["stayed"] > 15 * 60 or len(days) > 3
            item = None if blacklisted else item
        if minute % 60 == 0:
            counts.append(item["confidence"] if item and item["stayed"] > 20 else 0)
        if minute % 15 == 0 and item:
            item["confidence"] /= 2
            item = item if item["confidence"] >= 2**-16 else None
    return counts


@given(st.integers(0, 10**6))
def test_it_equals_the_lists_kept_minute_by_minute(seed):
    rng = np.random.default_rng(seed)
    gaps = rng.choice([1, 15, 40, 230, 1500, 15000], 60, p=[0.2, 0.25, 0.3, 0.15, 0.08, 0.02])
    minutes = np.cumsum(gaps)
    minutes = minutes[minutes < 16 * 1440]
    if not len(minutes):
        return
    on_the_edge = rng.random(len(minutes)) < 0.3
    frame = pings("a", minutes / 60).with_columns(lon=np.where(on_the_edge, 116.4, 116.401))
    expected = minute_by_minute(
        dict(zip(minutes.tolist(), np.where(on_the_edge, 0.5, 1), strict=True)), 16 * 1440
    )
    counts = paper(log(frame, days=16)).filter(hospital_id="west")
    assert counts["outpatients"].to_list() == pytest.approx(expected, abs=0.006)


def test_confidence_halves_four_times_an_hour_and_is_never_revised():
    counts = paper(log(stay("a", 7, 10), stay("inpatient", 1, 22, where=(39.901, 116.411))))
    assert column(counts, "outpatients", 7, 8, 10, 11) == [0, 1, 1, 0.06]
    assert column(counts, "over_2h", 9, 10) == [0, 1]
    assert column(counts, "outpatients", 16, 17, hospital="east") == [1, 0]
    assert counts.select((pl.col("outpatients") == pl.col("outpatients_live")).all()).item()

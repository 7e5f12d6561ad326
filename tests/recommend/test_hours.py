from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from carecast.recommend.hours import CLOSED, OPEN, UNKNOWN, Hours

ZONE = ZoneInfo("America/Toronto")


@pytest.mark.parametrize(
    ("text", "time", "state"),
    [
        (None, "2025-03-07T03:00", OPEN),
        ("24 hours", "2025-03-07T03:00", OPEN),
        ("Mo-Fr 08:00-17:00", "2025-03-07T16:59", OPEN),
        ("Mo-Fr 08:00-17:00", "2025-03-07T17:00", CLOSED),
        ("Fr 22:00-06:00", "2025-03-08T05:00", OPEN),
        ("08:00-17:00", "2025-03-09T07:59", CLOSED),  # The clocks go forward.
        ("08:00-17:00", "2025-03-09T08:00", OPEN),
        ("08:00-17:00", "2025-11-02T07:59", CLOSED),  # And back.
        ("08:00-17:00; PH off", "2025-12-25T12:00", CLOSED),
        ("closed", "2025-03-07T12:00", CLOSED),
        ("Mon-Fri 8am-5pm", "2025-03-07T03:00", UNKNOWN),
        ("0800-1700", "2025-03-07T12:00", UNKNOWN),
        ("2000-2200", "2025-03-07T12:00", UNKNOWN),
        ("PH off", "2025-03-07T12:00", UNKNOWN),
        ('"by appointment"', "2025-03-07T12:00", UNKNOWN),
        ('Mo-Fr 08:00-18:00 || open "emergency only"', "2025-03-08T12:00", OPEN),
        ('Mo-Fr 08:00-18:00 || "on call"', "2025-03-07T22:00", UNKNOWN),
        ('Mo-Fr 08:00-18:00 || "on call"', "2025-03-07T12:00", OPEN),
        ("Mo-Fr 08:00-18:00 || Sa 09:00-12:00 || closed", "2025-03-08T13:00", CLOSED),
        ("Mo-Fr 08:00-18:00 || open; PH off", "2025-12-25T12:00", CLOSED),
        ("Mo-Fr 08:00-18:00; PH 10:00-12:00", "2025-12-25T13:00", CLOSED),
        ("Sa,Su,PH 20:00-08:00", "2025-07-02T07:00", OPEN),
        ("24/7; PH -1 day off", "2025-12-24T12:00", CLOSED),
        ("24/7; PH off", "2025-06-24T12:00", CLOSED),  # A holiday in Quebec alone.
        ("24/7; PH off", "2025-02-17T12:00", OPEN),  # And one in Ontario.
        ("24/7; SH off", "2025-03-07T12:00", UNKNOWN),
        ("Fr 20:00-08:00; Sa 20:00-08:00", "2025-03-08T05:00", UNKNOWN),
        ("Fr 20:00-08:00; Sa 20:00-08:00", "2025-03-08T09:00", CLOSED),
        ("Mo-Fr 08:00-12:00; Mo-Fr 14:00-18:00", "2025-03-07T09:00", OPEN),
        ("Mo-Su 00:00-23:59", "2025-03-07T23:59", OPEN),
        ("sunrise-sunset", "2025-06-20T20:00", UNKNOWN),
    ],
)
def test_state(text, time, state):
    at = datetime.fromisoformat(time).replace(tzinfo=ZONE)
    hours = Hours(["Sa 10:00-11:00", text], at.replace(hour=0), ZONE, "CA-QC")
    at_s = np.array([at.timestamp()])
    assert hours.at(np.array([1]), at_s)[0] == [state]


def test_a_country_with_no_calendar_keeps_its_weekdays():
    noon = datetime(2025, 3, 7, 12, tzinfo=ZONE)
    state, until_s = Hours(["08:00-17:00; PH off"], noon, ZONE, "ZZ").at(
        np.array([0]), np.array([noon.timestamp()])
    )
    assert (state[0], until_s[0]) == (OPEN, noon.replace(hour=17).timestamp())

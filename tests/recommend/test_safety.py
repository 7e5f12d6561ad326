"""What must hold in any region, checked against facts that the test works out for itself."""

import re
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import numpy as np
import pytest

from carecast.hospitals import Hospital, Hospitals
from carecast.recommend.advice import RoutesOpened
from carecast.recommend.answers import PREFERENCES, Request
from carecast.recommend.outlook import Clock
from carecast.recommend.ranking import rank
from carecast.recommend.snapshot import Snapshot
from carecast.recommend.wording import as_json, duration, sentences
from carecast.series.outlook import outlook_of
from carecast.series.summary import summarise
from carecast.series.usual import Readings
from carecast.settings import Region
from tests.recommend.test_ranking import NOW, ask, clinic, department, hospital, order, outlook, snapshot

HOURS = {
    None: range(24),
    "24/7": range(24),
    "ask us": range(24),
    "08:00-18:00": range(8, 18),
    "20:00-24:00": range(20, 24),
}
SERVICES = [("general",)] * 4 + [("children",), ("cardiology",), ("psychiatry",), ("general", "children")]
NEEDS = (None, None, "emergency", "children", "cardiology", "psychiatry", "dentistry")
FEEDS = ("live", "live", "shuts", "stale", "frozen", "none")


def random_region(rng):
    now = datetime(2025, 3, 3, tzinfo=UTC) + timedelta(minutes=int(rng.integers(7 * 1440)))
    size, span = rng.integers(1, 9), rng.choice([0.03, 0.2, 0.6])

    def pick(choices):
        return list(choices)[rng.integers(len(choices))]

    hospitals = [
        Hospital(
            id=str(n),
            name=pick(["Site", "Site", "Clinic", "Heart Centre"]) + f" <{n}>",
            lat=45 + rng.uniform(-span, span),
            lon=7 + rng.uniform(-span, span),
            emergency=pick([True, True, False, None]),
            services=pick(SERVICES),
            opening_hours=pick([None, *HOURS]),
            level=pick([None, 1, 3]),
            retired=rng.random() < 0.05,
        )
        for n in range(size)
    ]
    feeds, outlooks = [pick(FEEDS) for _ in hospitals], {}
    for metric in ("present", "wait_min")[: rng.integers(1, 3)]:
        readings = {}
        for row, feed in enumerate(feeds):
            if feed != "none" and (metric == "present" or rng.random() < 0.6):
                hour = now.timestamp() // 3600 - np.arange(15 * 24)[::-1] - 5 * (feed == "stale")
                value = rng.poisson(
                    rng.uniform(15, 80) * (1.3 + np.cos(hour * np.pi / 12 + rng.uniform(0, 7)))
                )
                value = value * np.isin(hour % 24, range(8, 18)) if feed == "shuts" else value
                readings[row] = (hour * 3600, value * 1.0, (hour + 72) % 168)
        frozen = {row: feed for row, feed in enumerate(feeds) if feed == "frozen"}
        outlooks[metric] = outlook_of(
            summarise(size, Readings.joined(readings), doubts=frozen), Clock.at(now), 3 * 3600
        )
    return Snapshot(Hospitals(hospitals), Region(timezone="UTC"), now, outlooks=outlooks), feeds


def is_shut(made, feeds, row, time):
    listed = made.hospitals[row]
    if listed.opening_hours in (None, "ask us"):
        return feeds[row] == "shuts" and not 7 <= time.hour <= 18
    return time.hour not in HOURS[listed.opening_hours] and not listed.emergency


def test_in_any_region_nobody_is_delayed_misled_or_left_without_a_department():
    met = dict.fromkeys(("later", "department", "closed", "shut", "silent", "farther"), 0)
    for seed in range(150):
        rng = np.random.default_rng(seed)
        made, feeds = random_region(rng)
        for row, listed in enumerate(made.hospitals):
            now = made.conditions(row)
            assert now.quietest_at is None or listed.emergency is False
            if is_shut(made, feeds, row, made.now) or feeds[row] in ("stale", "frozen", "none"):
                assert (now.crowding_word, now.crowding, now.wait_min) == (None, None, None)
        for need in NEEDS:
            mode, prefer = str(rng.choice(["car", "bike"])), str(rng.choice(PREFERENCES))
            request = Request(
                lat=45, lon=7, need=need, mode=mode, prefer=prefer, limit=int(rng.integers(1, 9))
            )
            answer = rank(made, request, opened=RoutesOpened(made.settings))
            travel_min = made.travel.times(45, 7, mode, made.now).travel_min
            arrive = [made.now + timedelta(minutes=minutes) for minutes in travel_min]

            for row in travel_min.argsort():
                listed = made.hospitals[row]
                if listed.emergency and not listed.retired:
                    is_open = arrive[row].hour in HOURS[listed.opening_hours]
                    met["department" if is_open else "closed"] += 1
                    if is_open or not met.get(("closed", seed, need)):
                        assert listed.name in sentences(answer.guidance), (seed, need)
                    met["closed", seed, need] = True
                    if is_open:
                        break

            for entry in answer.hospitals:
                row, reason = int(entry.hospital_id), as_json(entry)["reason"]
                assert not made.hospitals[row].retired
                assert entry.quietest_at or "can wait" not in reason
                if entry.quietest_at:
                    met["later"] += 1
                    assert entry.emergency is False and need in (None, "dentistry"), (seed, need)
                    assert entry.quietest_at.hour in range(8, 20)
                    assert not is_shut(made, feeds, row, entry.quietest_at)
                shut, silent = (
                    is_shut(made, feeds, row, arrive[row]),
                    feeds[row] in ("stale", "frozen", "none"),
                )
                if shut or silent:
                    met["shut" if shut else "silent"] += 1
                    assert (entry.crowding_word, entry.wait_min) == (None, None), (seed, need)
                    assert "quiet" not in reason.lower() and ("may be closed" in reason or not shut)
            for above, entry in pairwise(answer.hospitals):
                if said := re.search(r"(?:^|\. )(\d+) min farther than no", as_json(entry)["reason"]):
                    shown = [duration(each.travel_min).split() for each in (entry, above)]
                    if all(len(each) == 2 and each[1] == "min" for each in shown):
                        met["farther"] += 1
                        assert int(said[1]) == int(shown[0][0]) - int(shown[1][0])
    assert min(count for name, count in met.items() if isinstance(name, str)) >= 10


@pytest.mark.parametrize(
    ("need", "km", "first"),
    [
        ("children", 8, "specialist"),
        ("children", 14, "general"),
        ("cardiology", 4, "specialist"),
        ("cardiology", 8, "general"),
    ],
)
def test_a_specialist_wins_only_within_a_modest_detour(need, km, first):
    hospitals = [department("general", 1), department("specialist", km, services=(need,))]
    assert order(snapshot(hospitals, wait_min=[30, 30]), need=need)[0] == first
    assert order(snapshot(hospitals, wait_min=[400, 5]), need=need)[0] == first


def test_a_known_service_that_nobody_lists_gets_the_general_departments():
    answer = ask(snapshot([department("general", 5), clinic("surgery", 1)]), need="heart")
    assert [entry.hospital_id for entry in answer.hospitals] == ["general"]
    assert "No open hospital here lists that service" in sentences(answer.notes)


def test_a_department_that_may_be_closed_still_leads_where_the_next_is_hours_away():
    shut_at_noon = [0 if back % 24 in (0, 1, 21, 22, 23) else 40 for back in range(24 * 15)][::-1]
    for km, expected in ((30, ["far", "near"]), (150, ["near", "far"])):
        made = snapshot([department("near", 1), department("far", km)], present=[shut_at_noon, [40] * 9])
        assert order(made) == order(made, need="emergency") == expected
        assert re.search("near.*may be closed|may be closed.*far", sentences(ask(made).guidance[2:]))


def test_a_silent_clinic_s_last_wait_still_tells_that_its_queue_runs_past_closing():
    waits = outlook([90, 300])
    waits.fresh_until_s[0] = NOW.timestamp() - 1
    for hours, expected in (("08:00-13:00", ["general"]), ("08:00-20:00", ["general", "clinic"])):
        made = snapshot([clinic("clinic", 1, opening_hours=hours), department("general", 5)], wait_min=waits)
        assert sorted(order(made)) == sorted(expected)


def test_with_no_wait_known_a_place_about_to_close_is_not_first():
    assert order(snapshot([clinic("clinic", 1, opening_hours="08:00-12:15"), department("far", 9)])) == [
        "far",
        "clinic",
    ]


def test_no_best_time_is_given_for_an_hour_without_readings():
    hour = np.array([h for h in NOW.timestamp() // 3600 - np.arange(15 * 24)[::-1] if 9 <= h % 24 <= 14])
    forecast = np.array(
        [(0, NOW.timestamp() + 3600 * n, *[{2: 30, 5: 0}.get(n, 60)] * 3) for n in range(1, 30)]
    )
    readings = (hour * 3600, hour * 0 + 60, (hour + 72) % 168)
    counts = outlook_of(summarise(1, Readings.joined({0: readings})), Clock.at(NOW), 3600, forecast)
    assert snapshot([clinic("a", 1)], present=counts).conditions(0).quietest_at == NOW.replace(hour=14)


def test_every_nearer_place_that_may_have_a_department_is_named():
    hospitals = [hospital("first", 7), hospital("second", 8, services=("children",)), department("known", 9)]
    guidance = sentences(ask(snapshot(hospitals), need="emergency").guidance)
    assert "first is nearer" in guidance and "second is nearer" in guidance


def test_at_night_a_health_centre_marked_as_a_department_leads_only_if_it_shows_patients():
    hospitals = Hospitals([department("centre", 1, name="Centro de Salud"), department("general", 6)])
    night = Region(timezone="Pacific/Auckland")
    assert order(Snapshot(hospitals, night, NOW)) == ["general", "centre"]
    assert order(Snapshot(hospitals, night, NOW, outlooks={"present": outlook([30, 30])})) == [
        "centre",
        "general",
    ]

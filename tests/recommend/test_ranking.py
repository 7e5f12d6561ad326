from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from carecast.errors import CarecastError, InputError
from carecast.hospitals import Hospital, Hospitals
from carecast.recommend.advice import RoutesOpened
from carecast.recommend.answers import PREFERENCES, Request
from carecast.recommend.outlook import Clock, Outlook
from carecast.recommend.ranking import rank
from carecast.recommend.settings import RankingSettings
from carecast.recommend.snapshot import Snapshot
from carecast.recommend.wording import as_json, sentences
from carecast.series.outlook import outlook_of
from carecast.series.summary import summarise
from carecast.series.usual import Readings
from carecast.settings import Region

NOW = datetime(2025, 3, 5, 12, tzinfo=UTC)


def hospital(id, km, **more):
    return Hospital(id=id, name=more.pop("name", id), lat=45 + km / 111.2, lon=7.0, **more)


def department(id, km, **more):
    return hospital(id, km, **{"emergency": True, "capacity": 90, **more})


def clinic(id, km, **more):
    return department(id, km, emergency=False, **more)


def outlook(histories, forecasts=None):
    """Each history is None, the latest reading, or the hourly readings up to now."""
    readings, bands = {}, []
    for row, history in enumerate(histories):
        if history is not None:
            value = np.atleast_1d(np.array(history, float))
            back = np.arange(len(value))[::-1]
            readings[row] = (NOW.timestamp() - back * 3600.0, value, (60 - back) % 168)
            if forecasts and forecasts[row]:
                mean = np.array(forecasts[row], float)
                time_s = NOW.timestamp() + 3600 * np.arange(1, len(mean) + 1)
                bands += zip([row] * len(mean), time_s, mean, mean / 2, mean * 2, strict=True)
    summary = summarise(len(histories), Readings.joined(readings))
    return outlook_of(summary, Clock.at(NOW), 3600, np.reshape(bands, (-1, 5)))


def snapshot(hospitals, number=None, phone_scales=None, **outlooks):
    made = {metric: o if isinstance(o, Outlook) else outlook(o) for metric, o in outlooks.items()}
    region = Region(timezone="UTC", emergency_number=number)
    return Snapshot(Hospitals(hospitals), region, NOW, outlooks=made, phone_scales=phone_scales)


def ask(made, at=None, opened=None, **request):
    answer = rank(made, Request(lat=45, lon=7, **request), at, opened)
    assert all(as_json(entry)["reason"] for entry in answer.hospitals)
    return answer


def order(made, **request):
    return [entry.hospital_id for entry in ask(made, **request).hospitals]


@given(st.lists(st.tuples(st.floats(0, 40), st.floats(0, 300)), min_size=1, max_size=8))
def test_with_waits_the_order_is_by_time_until_seen(places):
    hospitals = [hospital(str(n), km, level=n) for n, (km, _) in enumerate(places)]
    made = snapshot(hospitals, wait_min=[wait for _, wait in places])
    total = made.travel.times(45, 7, "car", NOW).travel_min + [wait for _, wait in places]
    assert [entry.seen_min for entry in ask(made).hospitals] == pytest.approx(sorted(total), abs=0.11)


@given(
    st.lists(
        st.tuples(st.integers(0, 12), st.none() | st.integers(0, 600), st.none() | st.integers(0, 2000)),
        min_size=2,
        max_size=8,
    ),
    st.sampled_from(PREFERENCES),
)
def test_no_data_never_beats_a_hospital_with_data_that_is_as_near(places, prefer):
    hospitals = [hospital(str(n), km, capacity=50) for n, (km, _, _) in enumerate(places)]
    made = snapshot(hospitals, wait_min=[p[1] for p in places], present=[p[2] for p in places])
    ranked = [places[int(id_)] for id_ in order(made, prefer=prefer)]
    for position, (km, wait, count) in enumerate(ranked):
        if wait is None and count is None:
            assert not [p for p in ranked[position:] if p[0] <= km and p[1:] != (None, None)]


def test_a_count_without_a_wait_gains_only_by_being_less_crowded():
    hospitals = [hospital("count", 2, capacity=50), hospital("wait", 2, capacity=50)]
    assert order(snapshot(hospitals, present=[60, 60], wait_min=[None, 200])) == ["wait", "count"]
    answer = ask(snapshot(hospitals, present=[10, 60], wait_min=[None, 200]))
    assert [(e.hospital_id, e.wait_min) for e in answer.hospitals] == [("count", None), ("wait", 200)]


def test_falling_silent_does_not_shed_a_long_wait():
    waits = outlook([400, 20])
    waits.fresh_until_s[0] = NOW.timestamp() - 1
    assert order(snapshot([hospital("silent", 1), hospital("far", 40)], wait_min=waits)) == ["far", "silent"]


def test_the_wait_is_the_one_on_arrival_and_has_a_range():
    waits = outlook([10, 40], forecasts=[[250] * 30, [40] * 30])
    first, second = ask(snapshot([hospital("rising", 10), hospital("level", 10)], wait_min=waits)).hospitals
    assert second.wait_min == pytest.approx(10 + 240 * second.travel_min / 60, abs=0.5)
    assert (first.hospital_id, first.wait_min_q10, first.wait_min_q90) == ("level", 20, 80)
    assert first.seen_min_q90 == pytest.approx(first.travel_min + 80)


def test_a_tiny_empty_hospital_far_away_does_not_win():
    made = snapshot([hospital("tiny", 40), hospital("town", 1)], present=[[2] * 9 + [0], [100] * 9 + [160]])
    assert order(made) == ["town", "tiny"]


@pytest.mark.parametrize(
    ("first", "second", "basis", "crowding"),
    [
        ({"capacity": 20}, {"capacity": 80}, "capacity", [2, 0.5]),
        ({"doctors": 2}, {"doctors": 8}, "doctors", [2.5, 0.62]),
        ({"area_m2": 1000}, {"area_m2": 4000}, "area", [2.5, 0.62]),
        ({"area_m2": 1000}, {"area_m2": 400_000}, "own_history", [1, 1]),
        ({"doctors": 2}, {}, "own_history", [1, 1]),
    ],
)
def test_the_basis_of_crowding(first, second, basis, crowding):
    made = snapshot([hospital("a", 1, **first), hospital("b", 1, **second)], present=[[40] * 9] * 2)
    conditions = [made.conditions(row) for row in range(2)]
    assert [(c.crowding_basis, c.crowding) for c in conditions] == [(basis, value) for value in crowding]


def test_phones_meet_a_capacity_only_when_scaled():
    hospitals = [hospital("a", 1, capacity=100), hospital("b", 1, capacity=100)]
    made = snapshot(hospitals, phone_scales={"a": 4.0}, outpatients=[[20] * 9] * 2)
    found = [(c.crowding_basis, c.crowding) for c in map(made.conditions, range(2))]
    assert found == [("capacity", 0.8), ("own_history", 1)]


def test_one_reading_is_no_history():
    (entry,) = ask(snapshot([hospital("a", 1)], present=[5])).hospitals
    assert (entry.crowding, entry.as_of) == (None, NOW)


def test_data_goes_stale_within_a_snapshot_and_the_snapshot_expires():
    made = snapshot([hospital("a", 1, capacity=50)], present=[0])
    assert ask(made).hospitals[0].crowding_word == "quiet"
    (entry,) = ask(made, at=NOW + timedelta(minutes=61)).hospitals
    assert (entry.crowding, entry.crowding_word, entry.as_of) == (None, None, None)
    assert "no recent data" in as_json(entry)["reason"]
    with pytest.raises(CarecastError, match="Load a new one"):
        ask(made, at=NOW + timedelta(hours=3))


def test_preferences_shift_the_balance():
    hospitals = [
        hospital("near", 1, capacity=100, level=1),
        hospital("quiet", 9, capacity=100, level=1),
        hospital("level", 8, capacity=100, level=3),
    ]
    made = snapshot(hospitals, present=[90, 15, 90])
    assert [order(made, prefer=name)[0] for name in ("near", "quiet", "level")] == ["near", "quiet", "level"]
    assert order(made, min_level=2) == ["level"]


def test_specialists_are_listed_only_when_asked_for():
    made = snapshot(
        [hospital("kids", 1, services=("children",), emergency=True), hospital("all", 5, emergency=True)]
    )
    assert order(made) == order(made, need="Emergency") == ["all"]
    assert order(made, need="Paediatrics") == ["kids", "all"]
    assert order(made, need="children", emergency=True) == ["kids", "all"]
    assert order(made, need="chilren", emergency=True) == ["all"]
    with pytest.raises(InputError, match="children, general"):
        ask(made, need="chilren")


def test_opening_hours_count_at_arrival():
    hospitals = [
        hospital("shuts", 2, opening_hours="08:00-12:15"),
        hospital("opens", 3, opening_hours="12:20-20:00"),
        hospital("unclear", 4, opening_hours="mornings"),
    ]
    made = snapshot(hospitals)
    by_car, on_foot = ask(made), ask(made, mode="walk")
    assert [e.hospital_id for e in by_car.hospitals] == ["shuts", "unclear"]
    assert "closes at 12:15" in as_json(by_car.hospitals[0])["reason"]
    assert [e.hospital_id for e in on_foot.hospitals] == ["opens", "unclear"]
    assert "shuts is left out: it is closed until Thu 08:00" in sentences(on_foot.notes)


def test_the_quietest_time_is_within_opening_hours():
    forecast = [50.0] * 30
    forecast[3], forecast[5], forecast[14] = 20, 10, 0  # At 16:00, at closing time, and at night.
    counts = outlook([[50] * 24, 50], [forecast, None])
    hospitals = [clinic("a", 1, opening_hours="08:00-18:00"), clinic("b", 2)]
    made = snapshot(hospitals, present=counts)
    assert [entry.quietest_at for entry in ask(made).hospitals] == [NOW.replace(hour=16), None]
    assert made.outlook(0).filter(time=NOW.replace(hour=16))["count"].item() == 20
    assert made.outlook(1)["count"].null_count() == 96


@pytest.mark.parametrize(
    ("metric", "now", "later", "advice"),
    [
        ("wait_min", 4, 1, "No time"),
        ("wait_min", 300, 280, "No time"),
        ("wait_min", 60, 20, "arriving Wed at 16:00 should save about 40 min"),
        ("present", 3, 1, "No time"),
        ("present", 80, 76, "No time"),
        ("present", 80, 40, "about 50% less crowded Wed at 16:00"),
    ],
)
def test_nobody_is_told_to_put_off_care_for_a_small_gain(metric, now, later, advice):
    # The next morning is a shade quieter still, which is not worth a night's delay.
    forecast = [now] * 3 + [later] * 16 + [later - (now - later) / 50] * 11
    made = snapshot([clinic("a", 1)], **{metric: outlook([[now] * 24], [forecast])})
    (entry,) = ask(made).hospitals
    assert advice in as_json(entry)["reason"]
    assert entry.quietest_at.hour == (12 if advice == "No time" else 16)


def test_a_reason_starts_with_the_time_until_seen_and_then_gives_the_cause():
    hospitals = [department("a", 5), department("b", 0.01), department("c", 0.01)]
    reasons = [as_json(e)["reason"] for e in ask(snapshot(hospitals, wait_min=[10, 130, None])).hospitals]
    assert reasons[0] == (
        "Seen in about 22 min. The soonest of those whose wait is known. It is 11 min farther than the nearest."
    )
    assert reasons[1] == "Seen in about 2 h 10 min. 1 h 59 min more waiting than at no. 1."


def test_a_first_choice_that_is_as_near_as_any_is_not_called_farther():
    made = snapshot([department("a", 2), department("b", 2.01)], present=[50, 5])
    assert [remark.kind for remark in ask(made).hospitals[0].reasons] == [
        "crowding_capacity",
        "first_balance",
    ]


def test_a_clinic_that_is_always_empty_now_is_not_taken_for_quiet():
    shut_at_noon = [0 if back % 24 in (0, 1, 22, 23) else 40 + back % 24 for back in range(24 * 15)][::-1]
    made = snapshot(
        [hospital("clinic", 1, emergency=False), hospital("open", 5)], present=[shut_at_noon, [40] * 9]
    )
    first, second = ask(made).hospitals
    assert first.hospital_id == "open"
    assert "may be closed" in as_json(second)["reason"]
    assert 15 <= second.quietest_at.hour + 24 * (second.quietest_at.day - NOW.day) <= 24 + 10


def test_an_emergency_goes_by_travel_alone_to_open_departments():
    hospitals = [
        hospital("far", 9, emergency=True),
        hospital("swamped", 5, emergency=True),
        hospital("none", 1, emergency=False),
        hospital("shut", 1, emergency=True, opening_hours="20:00-08:00"),
        hospital("untagged", 1),
    ]
    made = snapshot(hospitals, number="112", wait_min=[0, 600, 0, 0, 0])
    answer = ask(made, need="emergency")
    assert [(e.hospital_id, e.wait_min) for e in answer.hospitals] == [("swamped", None), ("far", None)]
    assert sentences(answer.guidance).startswith("Call 112 now")
    assert "untagged is nearer" in sentences(answer.guidance)
    assert ask(made, limit=1).nearest_emergency.hospital_id == "swamped"
    assert order(made, with_emergency=True) == ["far", "swamped"]


def test_with_no_department_known_none_is_claimed_and_no_number_guessed():
    answer = ask(snapshot([hospital("no", 1, emergency=False), hospital("maybe", 2)]), need="emergency")
    assert ([e.hospital_id for e in answer.hospitals], answer.nearest_emergency) == (["maybe"], None)
    assert "your local emergency number" in sentences(answer.guidance)
    assert "Not known to have" in as_json(answer.hospitals[0])["reason"]


def test_a_health_centre_is_not_the_only_department_named():
    hospitals = [hospital("a", 1, name="Centro de Salud", emergency=True), hospital("b", 4, emergency=True)]
    guidance = ask(snapshot(hospitals)).guidance
    assert [remark.values["hospital_id"] for remark in guidance[2:]] == ["a", "b"]


def test_outside_the_region_there_is_guidance_and_no_ranking():
    request = Request(lat=-33.25, lon=151.0)
    answer = rank(snapshot([hospital("a", 1)], number="112"), request)
    assert (answer.in_region, answer.hospitals) == (False, [])
    assert "112" in sentences(answer.guidance)
    assert "33.25" not in repr(request) + repr(answer)


def test_simulated_figures_are_labelled():
    made = Snapshot(Hospitals([hospital("a", 1)]), Region(timezone="UTC", simulated=True), NOW)
    assert "simulated" in sentences(ask(made, need="emergency").guidance)
    assert "simulated" not in sentences(ask(snapshot([hospital("a", 1)])).guidance)


def crowd(clients, **settings):
    opened = RoutesOpened(RankingSettings(**settings))
    return opened, sum(opened.add(client, 0, 5.0, NOW) for client in clients)


def test_many_routes_move_the_next_patient_but_one_client_cannot():
    made = snapshot([hospital("a", 2), hospital("b", 2)], wait_min=[20, 30])
    script, counted = crowd(["same"] * 500)
    assert (counted, order(made, opened=script)) == (1, ["a", "b"])
    answer = ask(made, opened=crowd(map(str, range(6)))[0])
    assert [(e.hospital_id, e.wait_min) for e in answer.hospitals] == [("b", 30), ("a", 20)]
    assert "others were just sent" in as_json(answer.hospitals[1])["reason"]


@given(st.lists(st.tuples(st.floats(0, 20), st.floats(0, 90), st.integers(0, 80)), min_size=2, max_size=5))
def test_no_number_of_routes_costs_more_than_the_detour_allowed(places):
    made = snapshot([hospital(str(n), p[0]) for n, p in enumerate(places)], wait_min=[p[1] for p in places])
    opened = RoutesOpened(made.settings)
    for row, (_, _, routes) in enumerate(places):
        for client in range(routes):
            opened.add(f"{row}/{client}", row, 5.0, NOW)
    seen_min = [entry.seen_min for entry in ask(made, opened=opened).hospitals]
    assert seen_min[0] <= min(seen_min) + made.settings.max_detour_min / 2 + 0.2


def test_routes_are_capped_and_forgotten():
    clients = list(map(str, range(100)))
    assert crowd(clients, routes_per_hour=7)[1] == 7
    opened, counted = crowd(clients)
    assert counted == 60
    assert opened.add("0", 1, 5.0, NOW + timedelta(hours=5))
    assert len(opened.routes()) == 1

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import carecast
from benchmarks.wait_logs import walk_in_log
from carecast.errors import InputError, NotAllowedError
from carecast.hospitals import Hospital, Hospitals
from carecast.inputs.visits.tables import EVENTS, stored_visits
from carecast.series.tables import READINGS
from carecast.simulate.messages import COLUMNS, as_messages
from tests.messages import message as m
from tests.messages import shuffled
from tests.readers.test_fhir import bundle, encounter
from tests.readers.test_hl7 import CAME, COURSES, HOME, SEEN

DAY = datetime(2025, 3, 3, tzinfo=UTC)


@pytest.fixture
def new(tmp_path):
    def make(name="city", ids=("east", "west"), **more):
        hospitals = Hospitals(Hospital(id=id_, name=id_, lat=1, lon=1) for id_ in ids)
        return carecast.Workspace.create(tmp_path / name, hospitals, "UTC", **more)

    return make


@pytest.fixture
def send(tmp_path):
    def run(city, *messages, **options):
        (tmp_path / "VN-770001.hl7").write_bytes(b"".join(messages))
        return city.ingest("visits", tmp_path / "VN-770001.hl7", warn=False, **options)[-1]

    return run


def visits(city):
    rows = city.export("visits").drop("visit_id")
    with city.store.read() as session:
        assert stored_visits(session) == rows.height
    return rows.sort(rows.columns)


def series(city):
    with city.store.read() as session:
        return session.table(READINGS).read().select("metric", "hospital_id", "time", "value")


def events(city):
    with city.store.read() as session:
        return session.table(EVENTS).count()


def test_messages_in_separate_ingests_give_the_visits_and_series_of_the_table(new, send):
    rng = np.random.default_rng(0)
    log = walk_in_log(2, 0, timezone="UTC").with_columns(
        pl.col(pl.Datetime).dt.truncate("1s"), hospital_id=pl.lit("east"), priority=pl.lit(None, pl.String)
    )
    log = log.filter(pl.col("ended_at").is_not_null())
    table, city = new("table"), new()
    table.ingest("visits", log, warn=False)
    messages = shuffled([raw for _, raw in as_messages(log, 0.3, rng)], rng)
    for part in range(4):
        send(city, *messages[part::4], **({} if part else {"columns": COLUMNS}))
    assert_frame_equal(visits(city), visits(table))
    assert_frame_equal(series(city), series(table))
    assert series(city).height > 100


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_every_course_holds_when_its_messages_come_apart_and_backwards(new, send, request, database):
    url = request.getfixturevalue("new_postgres")() if database == "postgres" else None
    whole, city = new("whole"), new(database=url)
    courses = [
        [
            raw.replace(b"VN-770001", b"V%d" % n).replace(b"|B1", b"|B%d" % n).replace(b"|7", b"|7%d" % n)
            for raw in messages
        ]
        for n, (messages, _) in enumerate(COURSES.values())
    ]
    send(whole, *(raw for course in courses for raw in course), columns=SEEN, where="class=any")
    feed = city.message_feed(columns=SEEN, where="class=any")
    for turn in range(1, 6):
        assert not any(feed.receive(course[-turn]).reason for course in courses if len(course) >= turn)
        feed.note_live(["east"], DAY, DAY + timedelta(hours=turn))
        city.fold_messages()
    assert_frame_equal(visits(city), visits(whole))
    assert visits(city).height == sum(bool(expected) for _, expected in COURSES.values())
    assert city.ingests().height == 1
    city.undo()
    assert (visits(city).height, series(city).height, events(city)) == (0, 0, 0)


def test_undo_takes_out_one_ingest_and_leaves_what_another_brought_too(new, send):
    city = new()
    for messages in ([CAME], [CAME, HOME], [m("A11", "13:00")]):
        send(city, *messages)
    assert visits(city).is_empty()
    city.undo(3)
    city.undo(1)
    assert visits(city)["outcome"].to_list() == ["discharged"]
    city.undo(2)
    assert (visits(city).height, events(city)) == (0, 0)


def test_a_visit_in_both_an_export_and_messages_is_one(new, send):
    export = pl.DataFrame(
        {
            "visit_id": ["VN-770001"],
            "hospital_id": "east",
            "arrived_at": "2025-03-03 09:00",
            "started_at": "2025-03-03 09:30",
        }
    )
    for first in ("export", "messages"):
        city = new(first)
        steps = [lambda city: city.ingest("visits", export, warn=False), lambda city: send(city, CAME, HOME)]
        for step in steps if first == "export" else steps[::-1]:
            step(city)
        assert visits(city).select(pl.col("started_at", "outcome").count()).rows() == [(1, 1)]
        assert visits(city).height == 1
        city.undo(1)
        left = visits(city).select(pl.col("started_at", "outcome").count()).row(0)
        assert left == ((0, 1) if first == "export" else (1, 0))


def test_inpatients_go_once_a_hospital_is_seen_to_have_emergencies(new, send):
    city, ward = new(), m("A01", "08:00", visit="2", f2="I")
    assert send(city, ward).added == 1
    send(city, CAME)
    assert visits(city)["arrived_at"].dt.hour().to_list() == [9]
    assert "class=inpatient" in send(city, ward).report.left_out()[0]
    city.undo(2)
    assert visits(city)["arrived_at"].dt.hour().to_list() == [8]


def test_nothing_of_the_patient_is_stored_and_forget_erases_the_rest_for_good(new, send):
    city = new()
    messages, _ = COURSES["a new visit number"]
    send(city, *messages[:3], columns=SEEN)
    feed = city.message_feed()
    feed.receive(m("A04", "09:00", visit="VN-770002"))
    feed.receive(m("A04", "09:00", f44="Quixote"))

    def stored():
        return b"".join(path.read_bytes() for path in city.folder.rglob("*") if path.is_file())

    assert not any(word in stored() for word in (b"Quixote", b"Windmill", b"550123", b"VN-77", b"19470929"))
    city.fold_messages()
    hashes = city.export("visits")["visit_id"].to_list()
    assert city.forget("visit", ["N", "VN-770002"], "east") == (2, True)
    assert (events(city), len(hashes)) == (0, 2)
    assert not any(hash_.encode() in stored() for hash_ in hashes)
    assert send(city, *messages).report.rejected == {"erased with carecast forget": 4}


def test_old_events_expire_even_if_they_made_no_visit(new, send):
    city = new()
    send(city, m("A04", "201503030900", visit="1"), m("A11", "201503030910", visit="1"), CAME)
    city.update(DAY + timedelta(days=1))
    assert events(city) == 1


def test_a_cancellation_with_no_time_outlasts_an_update(new, send):
    city = new()
    send(city, bundle(encounter(status="entered-in-error", period={}), encounter("e2")).encode())
    city.update(DAY + timedelta(days=1))
    assert send(city, bundle(encounter()).encode()).added == 0


def test_a_poll_does_not_pile_up_and_a_key_deletes_only_its_own(new, send):
    city = new()
    for _ in range(7):
        done = send(city, bundle(encounter()).encode())
    assert (done.unchanged, events(city)) == (1, 4)
    assert send(city, bundle().encode()).added == 0
    with pytest.raises(NotAllowedError):
        send(city, CAME, only=["west"])
    send(city, bundle(deleted=["e1"]).encode(), only=["west"])
    assert visits(city).height == 1
    send(city, bundle(deleted=["e1"]).encode())
    assert visits(city).is_empty()


def test_a_sender_with_another_name_needs_its_hospital(new, send):
    city, theirs = new(), [m("A04", "09:00", hospital=name) for name in ("EGH", "WGH")]
    with pytest.raises(InputError, match=r'"EGH".*hospital='):
        send(city, theirs[0])
    with pytest.raises(InputError, match="one hospital"):
        send(city, *theirs, hospital="east")
    assert send(city, *theirs, hospital="east", where="hospital_id=EGH").added == 1
    feed = city.message_feed(hospital={"WGH": "west"})
    assert [(each.hospital_id, each.unregistered) for each in map(feed.receive, theirs)] == [
        (None, True),
        ("west", False),
    ]


def test_a_receipt_tells_the_malformed_from_other_kinds(new):
    city = new()
    feed = city.message_feed()
    receipts = [
        feed.receive(raw) for raw in (CAME, m("R01", "09:00"), m("A04", "soon-ish"), CAME + HOME, b"hello")
    ]
    assert [(bool(each.reason), each.malformed) for each in receipts] == [
        (False, False),
        (True, False),
        *[(True, True)] * 3,
    ]
    assert [each.header and each.header.trigger for each in receipts] == ["A04", "R01", "A04", "A04", None]
    city.fold_messages()
    assert city.ingests().select("added", "left_out").rows() == [(1, 4)]
    assert city.fold_messages() == []


def test_no_message_is_lost_beside_a_writer_a_fold_or_a_torn_line(new):
    city = new()
    with city.store.write():
        city.message_feed().receive(CAME)
    with (city.folder / "journal/open.jsonl").open("ab") as journal:
        journal.write(b'\n{"feed":"ML')

    def sender(name):
        feed = city.message_feed()
        for number in range(150):
            feed.receive(m("A04", "09:00", visit=f"{name}{number}"))

    with ThreadPoolExecutor(2) as pool:
        sending = [pool.submit(sender, name) for name in "ab"]
        while not all(each.done() for each in sending):
            city.fold_messages()
    city.fold_messages()
    assert visits(city).height == 301


def test_a_quiet_hour_on_a_live_connection_is_zero_and_one_with_the_feed_down_is_missing(new):
    city = new()
    feed = city.message_feed()

    def arrivals():
        city.fold_messages()
        return {time.hour: value for _, _, time, value in series(city).filter(metric="arrivals").rows()}

    for clock in ("01:30", "05:30"):
        feed.receive(m("A04", clock, visit=clock))
    for since, until in ((0, 2.2), (2.25, 3.5), (5.5, 7.1)):
        feed.note_live(["east"], DAY + timedelta(hours=since), DAY + timedelta(hours=until))
    assert arrivals() == {0: 0, 1: 1, 2: 0, 6: 0}
    feed.note_live(["east"], DAY + timedelta(hours=5.5), DAY + timedelta(hours=8.01))
    assert arrivals() == {0: 0, 1: 1, 2: 0, 6: 0, 7: 0}
    feed.receive(m("A04", "04:10", visit="queued while it was down"))
    assert arrivals().items() >= {3: 0, 4: 1}.items()


def test_a_connection_that_stays_up_while_its_sender_is_stuck_is_not_zero_for_long(new):
    city = new()
    feed = city.message_feed()
    for clock in (f"{hour:02}:{minute}" for hour in range(4) for minute in (10, 25, 40, 55)):
        feed.receive(m("A04", clock, visit=clock))
    feed.note_live(["east"], DAY, DAY + timedelta(hours=20))
    city.fold_messages()
    assert series(city).filter(metric="arrivals")["value"].to_list() == [4, 4, 4, 4, 0, 0, 0]


def test_one_message_a_file_keeps_the_hours_with_nobody(new, send):
    city = new()
    for clock in ("00:05", "01:30", "03:10", "04:55"):
        send(city, m("A04", clock, visit=clock))
    assert series(city).filter(metric="arrivals")["value"].to_list() == [1, 1, 0, 1, 1]


def test_free_text_as_the_service_stops_neither_a_live_feed_nor_what_waits_for_it(new, monkeypatch, tmp_path):
    monkeypatch.setattr("carecast.visits.log.MOST_KINDS", 110)
    city = new()
    feed = city.message_feed(columns={"service": "PV1-10"})
    for number in range(120):
        feed.receive(
            m("A04", f"{9 + number // 60:02}:{number % 60:02}", visit=f"V{number}", f10=f"note {number}")
        )
    assert city.forget("visit", ["V0"], "east").found == 1
    city.backup(tmp_path / "backup.zip")
    assert not city.update(DAY + timedelta(hours=11)).failures
    log = city.export("visits").select("hospital_id", "service", "arrived_at", "started_at")
    assert log["service"].n_unique() == 119
    with pytest.raises(InputError, match="free text"):
        city.ingest("visits", log.with_row_index("visit_id"))

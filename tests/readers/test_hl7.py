import gzip
import tracemalloc
from contextlib import suppress
from datetime import UTC, datetime
from itertools import permutations

import hl7 as python_hl7
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from carecast.errors import InputError
from carecast.readers import hl7
from carecast.readers.clock import EventClock
from carecast.readers.event_sources import UNPLACED
from carecast.readers.hl7_events import MessageReader
from carecast.readers.visits import read_visits
from carecast.simulate.messages import COLUMNS, as_messages
from carecast.tabular.options import ReadOptions
from tests.messages import message as m
from tests.messages import shuffled

SEEN = {"started_at": "PV1-7"}
CAME = m("A04", "09:01", f44="09:00")
HOME = m("A03", "12:05", f36="01", f45="12:00")
BOOKED = ("SCH|B1", "TQ1|1||||||202503031000")


@pytest.fixture
def read(tmp_path):
    def run(*messages, strict=False, **options):
        (tmp_path / "feed.hl7").write_bytes(b"".join(messages))
        return read_visits(tmp_path / "feed.hl7", ReadOptions(**options), strict=strict)

    return run


def briefly(reading):
    frame = reading.frame.drop("visit_id", "hospital_id").with_columns(
        pl.col(pl.Datetime).dt.strftime("%H:%M")
    )
    return [
        " ".join(f"{name.removesuffix('_at')}={value}" for name, value in row.items() if value)
        for row in frame.iter_rows(named=True)
    ]


def one(message, **options):
    options = ReadOptions(**options)
    return MessageReader(options, EventClock(options), str).read(hl7.tidied(message))


COURSES = {
    "a bed in the department is no admission": (
        [CAME, m("A01", "09:40", f44="09:40"), m("A03", "12:00", f36="01", f44="09:40")],
        "arrived=09:00 ended=12:00 outcome=discharged",
    ),
    "an inpatient's days on the ward are not the visit's": (
        [
            CAME,
            m("A06", "11:00", f2="I", f44="11:00"),
            m("A03", "202503061500", f2="I", f36="01", f7="Dr", f10="MED"),
        ],
        "arrived=09:00 ended=11:00 outcome=admitted",
    ),
    "a later move shows the wait for a bed": (
        [m("A04", "09:00", f3="ED^1"), m("A06", "11:00", f3="ED^2"), m("A02", "15:00", f2="I", f3="W5")],
        "arrived=09:00 ended=15:00 decided=11:00 outcome=admitted",
    ),
    "a departure with no code has no outcome": ([CAME, m("A03", "12:00")], "arrived=09:00 ended=12:00"),
    "left unseen": ([CAME, m("A03", "10:00", f36="07")], "arrived=09:00 ended=10:00 left=10:00 outcome=left"),
    "seen when the field is first filled": (
        [
            CAME,
            m("A08", "09:35", f7="^House", happened="09:30"),
            m("A08", "10:00", f7="^Grey"),
            m("A08", "10:10"),
        ],
        "arrived=09:00 started=09:30",
    ),
    "a deleted value": (
        [
            m("A04", "09:00", f10="ORT"),
            m("A08", "09:10", f7="D"),
            m("A08", "09:11", f7='""', f10='""'),
            m("A08", "09:50", f7="D"),
        ],
        "arrived=09:00 started=09:50",
    ),
    "a corrected arrival": ([CAME, m("A08", "09:30", f44="08:45")], "arrived=08:45"),
    "triage": (
        [
            CAME,
            *(m("A08", at, f"OBX|1|CWE|11283-9^Acuity^LN||{n}^x") for at, n in (("09:10", 3), ("09:50", 2))),
        ],
        "priority=2 arrived=09:00 triaged=09:10",
    ),
    "a cancelled registration": ([CAME, m("A11", "09:05"), m("A08", "09:10", f44="09:00")], None),
    "cancelled in the same minute": ([m("A04", "09:00", control="9"), m("A11", "09:00", control="1")], None),
    "admitted in the minute of arrival": (
        [m("A04", "09:00", control="9"), m("A06", "09:00", control="1")],
        "arrived=09:00 ended=09:00 outcome=admitted",
    ),
    "registered again": ([CAME, m("A11", "09:05"), m("A04", "09:20")], "arrived=09:20"),
    "a cancelled admission, sent twice": (
        [
            CAME,
            m("A01", "10:00", f2="I"),
            m("A08", "10:02", f2="I"),
            *(m("A11", "10:05", control=n) for n in "12"),
        ],
        "arrived=09:00",
    ),
    "an inpatient no longer": (
        [CAME, m("A06", "10:00"), m("A07", "10:05"), HOME],
        "arrived=09:00 ended=12:00 outcome=discharged",
    ),
    "a cancelled discharge": (
        [
            CAME,
            HOME,
            m("A08", "12:06", f45="12:00", f36="01"),
            m("A13", "12:10", happened="12:00", f45="12:00"),
        ],
        "arrived=09:00",
    ),
    "discharged anew in the minute of the cancellation": (
        [CAME, HOME, m("A13", "12:30"), m("A03", "12:30", f36="02")],
        "arrived=09:00 ended=12:30 outcome=transferred",
    ),
    "a cancelled move": ([CAME, m("A02", "09:10", f7="D"), m("A12", "09:11", f7="D")], "arrived=09:00"),
    "a cancelled decision": (
        [CAME, m("A14", "10:00"), m("A27", "10:10"), m("A14", "11:00")],
        "arrived=09:00 decided=11:00",
    ),
    "a new visit number": (
        [
            CAME,
            m("A08", "09:20", f7="D"),
            m("A50", "10:00", "MRG|||||VN-770001", visit="N"),
            m("A03", "11:00", visit="N"),
        ],
        "arrived=09:00 started=09:20 ended=11:00",
    ),
    "an emergency's orders book nothing": (
        [CAME, m("O01", "09:30", "ORC|NW|7|||||^^^202503031000"), m("O01", "09:40", "ORC|CA|7")],
        "arrived=09:00",
    ),
    "an ordered examination": (
        [
            m("O01", "07:00", "ORC|NW|7|||||||202503030650", f2="O"),
            m("S12", "07:10", *BOOKED, f2="O"),
            m("A04", "09:45", f2="O"),
        ],
        "ordered=06:50 scheduled=10:00 arrived=09:45",
    ),
    "a booking moved by its own number": (
        [m("S12", "07:00", *BOOKED, f2="O"), m("S13", "08:00", "SCH|B1||||||||||^^^202503031400", visit="")],
        "scheduled=14:00",
    ),
    "a booking cancelled by its own number": (
        [m("S12", "07:00", *BOOKED, f2="O"), m("S15", "08:00", *BOOKED, visit="")],
        None,
    ),
}


@pytest.mark.parametrize("course", COURSES)
def test_a_course_gives_its_visit_in_any_order_and_with_repeats(read, course):
    messages, expected = COURSES[course]
    for order in list(permutations(messages))[::5]:
        assert briefly(read(*order, order[0], columns=SEEN)) == ([expected] if expected else [])
    assert briefly(read(*reversed(messages), columns=SEEN)) == ([expected] if expected else [])


def test_the_time_first_seen_is_never_guessed_and_check_shows_what_could_be_named(read, cli, tmp_path):
    messages = [CAME, m("A02", "09:20"), m("A08", "09:40", "ZED|1|202503030935|SEEN", f7="^House")]
    assert briefly(read(*messages)) == ["arrived=09:00"]
    shown = cli("check", tmp_path / "feed.hl7").stdout
    assert [line.split()[::3] for line in shown.splitlines() if line.startswith(("A02", "PV1-7"))] == [
        ["A02", "19"],
        ["PV1-7", "39"],
    ]
    assert "House" not in shown
    for name, time in {
        "A02": "09:20",
        "ZED-2": "09:35",
        "ZED-3=seen": "09:40",
        "A03|A08:PV1-7.2": "09:40",
    }.items():
        assert briefly(read(*messages, columns={"started_at": name})) == [f"arrived=09:00 started={time}"]


def test_with_the_decision_named_a_boarder_is_still_present(read):
    messages = [m("A04", "09:00", f3="ED"), m("A06", "11:00", f3="ED")]
    assert briefly(read(*messages, columns={"decided_at": "A06"})) == [
        "arrived=09:00 decided=11:00 outcome=admitted"
    ]


def test_a_number_that_is_used_again_is_another_visit(read):
    again = [m("A04", "202503040800"), m("A03", "202503040830")]
    assert briefly(read(*again, HOME, CAME)) == [
        "arrived=09:00 ended=12:00 outcome=discharged",
        "arrived=08:00 ended=08:30",
    ]


def test_other_classes_are_left_out_beside_emergencies_unless_asked_for(read):
    messages = [CAME, m("A01", "10:00", visit="2", f2="I"), m("A04", "11:00", visit="3", f2="O")]
    for where, ids in (
        ({}, ["VN-770001"]),
        ("class=inpatient,outpatient", ["2", "3"]),
        ({"PV1-2": "O"}, ["3"]),
    ):
        assert read(*messages, where=where).frame["visit_id"].to_list() == ids
    assert read(*messages).report.rejected.total() == 2
    assert read(*messages[1:]).frame.height == 2


@pytest.mark.parametrize(
    "options", [{"columns": {"service": "PID-5"}}, {"columns": {"priority": "PV1-19"}}, {"where": "PID-3=1"}]
)
def test_a_field_that_identifies_the_patient_is_no_label(read, options):
    with pytest.raises(InputError, match="never stored"):
        read(CAME, **options)


def test_an_offset_in_the_header_holds_for_the_message_and_the_repeated_hour_keeps_its_order(read):
    frame = read(m("A04", "202503030901-0500", f44="09:00"), timezone="Europe/Paris").frame
    assert frame["arrived_at"].item() == datetime(2025, 3, 3, 14, tzinfo=UTC)
    frame = read(m("A04", "202510260250"), m("A03", "202510260210"), timezone="Europe/Paris").frame
    assert (frame["ended_at"] - frame["arrived_at"]).dt.total_minutes().item() == 20
    with pytest.raises(InputError, match="timezone"):
        read(CAME, m("A04", "202503030901-0500", visit="2"))
    live = EventClock(ReadOptions(timezone="Europe/Paris"), lambda: datetime(2025, 10, 26, 1, 11, tzinfo=UTC))
    assert live.ms(datetime(2025, 10, 26, 2, 10)) - live.ms(datetime(2025, 10, 26, 2, 50)) == 20 * 60_000


FORMS = {
    "line feeds": lambda raw: raw.replace(b"\r", b"\n"),
    "Windows": lambda raw: b"\xef\xbb\xbf\r\n" + raw.replace(b"\r", b"\r\n"),
    "framed": lambda raw: b"\x0b" + raw.replace(b"\rMSH", b"\r\x1c\r\x0bMSH") + b"\x1c\r",
    "a batch": lambda raw: b"FHS|^~\\&\rBHS|^~\\&|A\r" + raw + b"BTS|2\rFTS|1\r",
    "run together": lambda raw: raw.replace(b"\rMSH", b"\xef\xbb\xbfMSH"),
    "own delimiters": lambda raw: raw.replace(b"|", b"#").replace(b"^", b"*"),
    "UTF-16": lambda raw: raw.decode().encode("utf-16"),
    "Latin-9": lambda raw: raw.replace(b"2.5.1", b"2.3||||||8859/15").decode().encode("iso8859-15"),
    "Windows-1252": lambda raw: raw.decode().encode("cp1252"),
    "gzip": gzip.compress,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_way_of_saving_gives_the_same(read, monkeypatch, form):
    monkeypatch.setattr(hl7, "_BLOCK_BYTES", 7)
    reading = read(FORMS[form](m("A04", "09:00", f10="Cœur\\T\\poumon") + HOME))
    assert briefly(reading) == ["service=Cœur&poumon arrived=09:00 ended=12:00 outcome=discharged"]
    assert (reading.report.rows, reading.report.rejected) == (2, {})


def test_faults_are_counted_or_refused_and_quote_nothing(read, monkeypatch):
    faulty = [
        m("A04", "09:00", f44="Quixote"),
        m("A08", "09:00", f19=""),
        m("R01", "09:00"),
        b"MSH|^~\\&|Quixote\r",
    ]
    report = read(CAME, *faulty).report
    assert list(report.rejected.values()) == [1] * 4
    assert "Quixote" not in " ".join(report.left_out())
    with pytest.raises(InputError, match=r"message 1: .*no visit number.*PID-18"):
        read(faulty[1], strict=True)
    with pytest.raises(InputError, match="truncated"):
        read(b"BHS|^~\\&\r", CAME[:-30])
    monkeypatch.setattr(hl7, "MAX_MESSAGE_BYTES", 1000)
    with pytest.raises(InputError, match="limit"):
        read(CAME, b"OBX|" + b"x" * 2000)


LABELS = st.text(
    st.characters(codec="utf-8", exclude_categories=["C", "Z"], exclude_characters='"'),
    min_size=1,
    max_size=12,
)


@given(LABELS, LABELS, st.datetimes(datetime(1950, 1, 1), datetime(2150, 1, 1)))
def test_fields_are_read_as_python_hl7_reads_them(number, service, time):
    time = time.replace(microsecond=0)
    visit = {"visit_id": number, "hospital_id": "east", "service": service, "arrived_at": time}
    ((_, raw),) = as_messages(pl.DataFrame([visit]))
    theirs, ours = python_hl7.parse(raw.decode()), one(raw)
    assert ours.visit.partition("\x1f")[2] == theirs["PV1.F19"] == number
    assert ours.service == theirs["PV1.F10"] == service
    assert (
        ours.admit_at == python_hl7.parse_datetime(theirs["PV1.F44"]).replace(tzinfo=UTC).timestamp() * 1000
    )


def test_fuzzed_messages_give_an_event_or_a_reason(read):
    rng, seeds = np.random.default_rng(19), [each for messages, _ in COURSES.values() for each in messages]
    pieces = [
        b"|",
        b"^",
        b"~",
        b"\\",
        b"&",
        b'""',
        b"\r",
        b"\xff",
        b"\0",
        b"MSH",
        b"9" * 30,
        b"-",
        b"+9999",
        "²".encode(),
        b"\\X",
        b"\x1b",
    ]
    fuzzed = []
    for seed in rng.choice(len(seeds), 6000):
        raw = bytearray(seeds[seed])
        for at in rng.integers(len(raw), size=rng.integers(1, 5)):
            raw[at : at + rng.choice([0, 1, 1, 40])] = pieces[rng.integers(len(pieces))] * rng.integers(2)
        fuzzed.append(bytes(raw))
        hl7.message_header(bytes(raw))
        with suppress(hl7.MalformedError):
            assert "Quixote" not in (found if isinstance(found := one(bytes(raw), columns=SEEN), str) else "")
    report = read(CAME, *fuzzed, columns=SEEN, timezone="America/Toronto").report
    assert 0 < report.rejected.total() < report.rows


def test_memory_follows_the_visits_and_a_late_deletion_is_still_exact(read, monkeypatch, tmp_path):
    monkeypatch.setattr(hl7, "_BLOCK_BYTES", 1 << 14)

    def updates(count):
        return [
            m("A08", f"20250303{10 + n // 3600}{n // 60 % 60:02}{n % 60:02}", f7="D") for n in range(count)
        ]

    monkeypatch.setattr("carecast.readers.hl7_events._MOST_TIMES", 100)
    peaks = []
    for count in (400, 4000):
        (tmp_path / "long.hl7").write_bytes(b"".join([CAME, *updates(count)]))
        tracemalloc.start()
        read_visits(tmp_path / "long.hl7", ReadOptions(columns=SEEN))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
    late = m("A08", "20250303100259.5", f7='""')
    assert briefly(read(CAME, *updates(400), late, columns=SEEN)) == ["arrived=09:00 started=10:03"]


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (1, "arrived=08:30 ended=17:00 outcome=discharged"),
        (2, "arrived=17:00 ended=18:00 outcome=died"),
        (3, "arrived=07:30 ended=08:25 outcome=admitted"),
        (4, "arrived=07:00 ended=12:00 outcome=discharged"),
    ],
)
def test_nist(data, case, expected):
    assert briefly(read_visits(str(data / f"hl7/nist/TestGroup_{case}-*"), ReadOptions())) == [expected]


def test_every_public_sample_is_read_or_counted(data):
    for source, messages in (("nist", 23), ("microsoft", 80), ("simhospital", 1013)):
        reading = read_visits(data / "hl7" / source, ReadOptions(timezone="UTC", where="class=any"))
        assert reading.report.rows == messages
        faults = [why for why in reading.report.rejected if "changes no visit" not in why]
        assert faults == (["no visit number", UNPLACED] if source == "microsoft" else [])


@pytest.mark.parametrize(("log", "zone"), [("mgh/f1.csv", None), ("rambam/visits.csv.gz", "Asia/Jerusalem")])
def test_a_real_log_sent_as_messages_comes_back(data, read, log, zone):
    visits, rng = (
        read_visits(data / log, ReadOptions(timezone=zone)).frame.head(3000),
        np.random.default_rng(1),
    )
    messages = shuffled([raw for _, raw in as_messages(visits, 0.2, rng)], rng)
    assert_frame_equal(read(*messages, columns=COLUMNS, timezone=zone).frame, visits, check_row_order=False)

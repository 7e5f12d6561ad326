"""A table's meaning is read from it or asked for, and the hint in a question leads to the right result."""

import json

import pytest

from carecast.errors import InputError, for_log
from carecast.readers.remembered import reused, to_remember
from carecast.readers.series import read_series
from carecast.readers.visits import read_visits
from carecast.tabular.options import ReadOptions
from carecast.tabular.table import read_table

T9, T10, T11 = (f"2025-03-03 {hour:02}:00" for hour in (9, 10, 11))


def readings(path, metric=None, **options):
    return read_series(path, ReadOptions(**options), metric).frame.select("hospital_id", "value").rows()


def hinted(path, which=0, **options):
    """The option that the error suggests, as keywords."""
    with pytest.raises(InputError) as caught:
        readings(path, **options)
    option = caught.value.options[which]
    return {option.name: option.value}


def test_rows_are_arrivals_only_when_something_says_so(saved):
    rows = ["2025-03-03 09:02,busy", "2025-03-03 09:16,quiet", "2025-03-03 09:41,busy"]
    assert readings(saved("Arrival,status", *rows)) == [("series", 3)]
    assert readings(saved("when", *(row[:16] for row in rows))) == [("series", 3)]
    polled = saved("Timestamp,status", *rows)
    assert readings(polled, **hinted(polled, -1)) == readings(polled, "arrivals") == [("series", 3)]


def test_events_are_not_arrivals(saved):
    path = saved("Case ID;Activity;When", f"K1;Registration;{T9}", "K1;Triage;2025-03-03 09:12")
    assert (
        hinted(path, **hinted(path, -1))
        == hinted(path, metric="arrivals")
        == {"where": {"Activity": "VALUE"}}
    )
    assert readings(path, "arrivals", where="Activity=Registration") == [("series", 1)]


def test_a_time_of_day_in_words_is_not_the_time(saved):
    path = saved("Visit Date,Time of Day,Age", "2025-03-03 09:02,Morning,30", "2025-03-03 09:16,Morning,4")
    assert readings(path, **hinted(path, -1)) == [("series", 2)]


@pytest.mark.parametrize(
    ("lines", "asked", "shown"),
    [
        (("time,waiting", f"{T9},4"), "present", "waiting"),
        (("time,Wait (min)", f"{T9},4"), "arrivals", "wait_min"),
        (("time,metric,value", f"{T9},arrivals,4"), "present", "arrivals"),
        (("time,shown", f"{T9},4 min"), "arrivals", "wait_min"),
        (("time,North waiting,South waiting", f"{T9},4,4"), "present", "waiting"),
    ],
)
def test_a_table_s_own_metric_is_never_overridden(saved, lines, asked, shown):
    path = saved(*lines)
    assert hinted(path, metric=asked) == {"metric": shown}
    assert readings(path, shown)[0][1] == 4


def test_the_metric_asked_for_picks_rows_or_columns(saved):
    long = saved("time,metric,value", f"{T9},present,40", f"{T10},waiting,5")
    assert readings(long, "waiting") == [("series", 5)]
    reading = read_series(long, ReadOptions(**hinted(long, -1)))
    assert (reading.metric, reading.frame["value"].to_list()) == ("present", [40])
    assert readings(saved("time,present,waiting", f"{T9},40,5"), "waiting") == [("series", 5)]
    assert readings(saved("time,count,Wait Time", f"{T9},4,2 hr"), "wait_min") == [("series", 120)]
    assert readings(saved("time,site,Patients present,Patients waiting", f"{T9},a,40,5"), "waiting") == [
        ("a", 5)
    ]
    beds = saved("time,metric,value", f"{T9},beds,40")
    assert readings(beds, "present", **hinted(beds, metric="present")) == [("series", 40)]
    two_rows = saved("time,North,,South,", ",present,waiting,present,waiting", f"{T9},40,5,70,9")
    assert readings(two_rows, "waiting") == [("North", 5), ("South", 9)]
    assert len(readings(two_rows)) == 4


@pytest.mark.parametrize("total", ["TOTAL RIVERTON", "Riverton"])
def test_a_total_is_no_hospital(saved, total):
    path = saved(f"Date,North,South,{total}", f"{T9},30,12,42", f"{T10},34,15,49", f"{T11},37,14,51")
    assert set(dict(readings(path))) == {"North", "South"}


def test_numbered_blocks_of_a_day_are_not_hours(saved):
    def table(name, numbers):
        return saved(
            f"site,date,{name},count", *(f"A,2025-03-0{day},{n},{n + 1}" for day in "345" for n in numbers)
        )

    for options in ({}, {"columns": {"time": "date+block"}}):
        with pytest.raises(InputError, match="parts of a day") as caught:
            readings(table("block", range(4)), **options)
        assert not caught.value.options
    path = table("from", (0, 6, 12, 18))
    assert (
        read_series(path, ReadOptions(**hinted(path))).frame["time"].dt.hour().to_list() == [0, 6, 12, 18] * 3
    )


def test_hospitals_that_post_at_different_moments_are_not_merged(saved):
    path = saved("time,name,wait_min", f"{T9},North,90", "2025-03-03 09:01,South,10")
    assert readings(path, **hinted(path)) == [("North", 90), ("South", 10)]


def test_a_zone_s_letters_are_named_and_no_row_is_dropped_for_them(saved):
    path = saved("ds,y", "2025-03-29 09:00 GMT,1", "2025-03-29 10:00 GMT,2", "2025-03-30 09:00 BST,3")
    with pytest.raises(InputError, match=r"row 4.*BST"):
        readings(path)
    assert read_series(path, ReadOptions(**hinted(path))).frame["time"].dt.hour().to_list() == [9, 10, 9]


NESTED = {
    "times as keys": json.dumps({T9: {"North": 40, "South": 20}, T10: {"North": None, "South": None}}),
    "a map of lists": json.dumps({"North": [{"t": T9, "m": 40}], "South": [{"t": T9, "m": 20}]}, indent=1),
    "a map of objects": json.dumps({"at": T9, "count": 2, "sites": {"North": {"m": 40}, "South": {"m": 20}}}),
    "lines with a map": "\n".join([json.dumps({"time": T9, "avg": 30, "h": {"North": 40, "South": 20}})] * 2),
    "an envelope": json.dumps(
        {
            "count": 2,
            "data": {"time": T9, "all sites": [{"site": "North", "m": 40}, {"site": "South", "m": 20}]},
        }
    ),
    "lists in lists": json.dumps(
        [{"site": "North", "r": [{"t": T9, "m": 40}]}, {"site": "South", "r": [{"t": T9, "m": 20}]}]
    ),
}


@pytest.mark.parametrize("text", NESTED.values(), ids=NESTED)
def test_nested_json(saved, text):
    path = saved(text)
    assert readings(path, **hinted(path)) == [("North", 40), ("South", 20)]
    for wrong, cause in (("nowhere", "No records"), ("a[", "JMESPath")):
        with pytest.raises(InputError, match=cause):
            readings(path, records=wrong)


def test_a_hospital_that_is_closed_throughout_is_still_a_hospital(saved):
    path = saved(json.dumps({"time": T9, "waits": {"North": "2 hr", "South": "Closed"}}))
    assert readings(path, **hinted(path)) == [("North", 120), ("South", None)]
    assert readings(saved("time,North,South", f"{T9},2:10,Closed"), "wait_min") == [
        ("North", 130),
        ("South", None),
    ]
    assert read_series(saved("time,site,posted", f"{T9},a,Closed"), ReadOptions()).metric == "wait_min"


def test_json_that_needs_no_option(saved):
    sites = [
        {"hospName": "North", "topWait": "Over 4 hours"},
        {"hospName": "South", "topWait": "Around 1 hour"},
    ]
    assert readings(saved(json.dumps({"list": sites, "updated": "19/3/2025 6:30pm"}))) == [
        ("North", 240),
        ("South", 60),
    ]
    assert len(readings(saved("// A note", json.dumps({"list": sites, "updated": T9})))) == 2
    joined = json.dumps({"time": T9, "n": 4}) + json.dumps({"time": T10, "n": 5})
    assert readings(saved(joined)) == [("series", 4), ("series", 5)]


def test_unused_columns_are_named_and_useful_ones_pointed_out(saved):
    path = saved("arrival,seen,Triage Cat,Dt Discharge Home,Bay", f"{T9},{T10},3,{T11},B")
    (note,) = read_visits(path, ReadOptions()).report.notes
    assert '"Triage Cat", "Dt Discharge Home", "Bay"' in note
    columns = {ours: theirs for part in note.parts for ours, theirs in getattr(part, "value", {}).items()}
    visit = read_visits(path, ReadOptions(columns=columns)).frame.row(0, named=True)
    assert (visit["priority"], visit["ended_at"].hour) == ("3", 11)


def test_ids_in_three_groups_stay_text(saved):
    ids = ["000-11-2222", "000-33-4444", "12-55-6666"]
    assert (
        read_table(saved("id,age", *(f"{id_},5" for id_ in ids)), ReadOptions()).frame["id"].to_list() == ids
    )


def test_a_log_gets_nothing_of_the_table(saved):
    def sentences(*lines, **options):
        try:
            report = read_series(
                saved(*lines, name="Zoë.csv", encoding="cp1252"), ReadOptions(**options)
            ).report
        except InputError as error:
            return [error.message]
        return report.notes + report.left_out()

    said = [
        *sentences("time,value,Zoë", f"{T9},Zoë,a", f"{T10},Zoë,a", f"{T11},3,a", "Zoë,4,a", where="Zoë!=b"),
        *sentences("time,Zoë,Zoë B", f"{T9},1,2"),
        *sentences("time,Zoë", f"{T9},a"),
        *sentences("time,metric,value", f"{T9},Zoë,1", f"{T10},b,1"),
        *sentences(
            "time,hospital,wait_min", *(f"2025-03-0{n},Zoë,{'x' if n < 3 else n}" for n in range(1, 8))
        ),
        *sentences("time,value", f"{T9},1", where="Zoë>3"),
    ]
    assert sum("Zo" in sentence for sentence in said) > 8
    assert not [line for line in map(for_log, said) if "Zo" in line or "--" in line]


def test_an_order_of_dates_that_the_table_contradicts(saved):
    path = saved("date,value", "01/11/2025,1", "01/12/2025,2", "01/13/2025,3")
    assert hinted(path, date_order="dmy") == {"date_order": "mdy"}


def test_what_is_remembered(saved):
    given = ReadOptions(
        where=["Ref!=7", "MRN!=8", "arrival<2027-01-01", 'band!="<5"'],
        columns={"visit_id": "Ref"},
        query="SELECT 1",
    )
    path = saved("Ref,MRN,band,arrival,seen", "1,2,a,31/12/2026 09:00,")
    kept = to_remember(given, read_visits(path, given).report)
    assert kept == ReadOptions(where=['band!="<5"'], columns={"visit_id": "Ref"}, date_order="dmy")
    assert [
        part.name for part in reused(kept, ReadOptions(date_order="mdy")).parts if hasattr(part, "name")
    ] == ["columns", "where"]
    assert reused(kept, kept) is None

import json

import polars as pl
import pytest

from carecast.errors import InputError
from carecast.readers.visits import read_visits
from carecast.tabular.options import ReadOptions
from tests.readers.test_hl7 import briefly


def at(clock):
    return f"2025-03-03T{clock}:00Z"


def encounter(id_="e1", status="finished", history=(), **more):
    return {
        "resourceType": "Encounter",
        "id": id_,
        "status": status,
        "class": {"code": "EMER"},
        "subject": {"display": "Alonso Quixote"},
        "serviceProvider": {"reference": "Organization/east"},
        "period": {"start": at("09:00")} | ({"end": at("12:00")} if status == "finished" else {}),
        "statusHistory": [{"status": name, "period": {"start": at(clock)}} for name, clock in history],
    } | more


def bundle(*resources, deleted=()):
    gone = [{"request": {"method": "DELETE", "url": f"Encounter/{id_}"}} for id_ in deleted]
    return json.dumps(
        {"resourceType": "Bundle", "entry": [*({"resource": each} for each in resources), *gone]}, indent=1
    )


def ndjson(*resources):
    return "".join(json.dumps(each) + "\n" for each in resources)


@pytest.fixture
def read(tmp_path):
    def run(text, **options):
        (tmp_path / "export.json").write_text(text, "utf-8")
        return read_visits(tmp_path / "export.json", ReadOptions(**options), strict=False)

    return run


@pytest.mark.parametrize(
    "form",
    [
        ndjson,
        bundle,
        lambda *all_: "\ufeff" + json.dumps(all_),
        lambda *all_: ndjson(json.loads(bundle(*all_))),
    ],
)
def test_the_latest_state_stands_in_any_order_and_form(read, form):
    history = [("arrived", "09:00"), ("triaged", "09:10"), ("in-progress", "10:30"), ("in-progress", "09:40")]
    done = encounter(
        history=history, hospitalization={"dischargeDisposition": {"coding": [{"code": "home"}]}}
    )
    states = [done, encounter(status="arrived"), {"resourceType": "Patient"}, done]
    for order in (states, states[::-1]):
        reading = read(form(*order))
        assert briefly(reading) == [
            "arrived=09:00 started=09:40 ended=12:00 triaged=09:10 outcome=discharged"
        ]
        assert reading.frame.row(0)[:2] == ("e1", "east")
        assert reading.report.rejected == {"a resource that is not an Encounter": 1}


def test_errors_and_deletions_undo_and_a_later_version_may_reopen(read):
    assert briefly(read(ndjson(encounter(status="entered-in-error"), encounter()))) == []
    assert briefly(read(bundle(encounter(identifier=[{"value": "77"}]), deleted=["e1"]))) == []
    reopened = encounter(status="in-progress", meta={"lastUpdated": at("12:30")})
    assert briefly(read(ndjson(reopened, encounter(meta={"lastUpdated": at("12:00")})))) == ["arrived=09:00"]


def test_an_admission_is_no_emergency_visit(read):
    number = [{"value": "77"}]
    stay = encounter("stay", identifier=number, period={"start": at("11:00")})
    visit = encounter(identifier=number, partOf={"reference": "Encounter/stay"})
    assert briefly(read(ndjson(stay, visit))) == ["arrived=09:00 ended=12:00"]
    past = [{"class": {"code": "EMER"}, "period": {"start": at("09:00"), "end": at("10:15")}}]
    became = encounter(classHistory=past) | {"class": {"code": "IMP"}}
    assert briefly(read(ndjson(became))) == ["arrived=09:00 ended=10:15 outcome=admitted"]


def test_faults_are_counted_and_half_a_bundle_is_refused(read):
    faulty = ndjson(
        encounter(), encounter("e2", period={"start": "Quixote was here"}), encounter("e3", period=3)
    )
    report = read(faulty + faulty[:90]).report
    assert (report.rows, report.rejected.total()) == (4, 3)
    assert "Quixote" not in " ".join(report.left_out())
    with pytest.raises(InputError, match="truncated"):
        read(bundle(encounter(), encounter("e2"))[:-80])


def test_mimic_equals_its_table_of_stays(data):
    visits = read_visits(
        data / "fhir/mimic/MimicEncounterED.ndjson.gz", ReadOptions(ignore_offset=True)
    ).frame
    stays = pl.read_csv(data / "fhir/mimic/edstays.csv.gz", try_parse_dates=True)
    words = {"ADMITTED": "admitted", "HOME": "discharged", "TRANSFER": "transferred", "OTHER": None}
    expected = stays.select(
        pl.col("stay_id").cast(pl.String),
        "intime",
        "outtime",
        pl.col("disposition").replace_strict(words, default="left"),
    )
    assert visits.height == 222
    assert set(visits.select("visit_id", "arrived_at", "ended_at", "outcome").rows()) == set(expected.rows())
    assert read_visits(data / "fhir/synthea", ReadOptions()).frame.height == 23

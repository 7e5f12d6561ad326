"""What someone who sends data needs to know, for the API's page and its OpenAPI document alike."""

import csv
import io
from typing import NamedTuple

import msgspec

KEYS = (
    "Ask whoever runs this site for a key. They make one on its machine with `carecast keys add NAME --role upload`, "
    "and `--hospital ID` limits it to your hospitals. Send it as `Authorization: Bearer KEY`. "
    "A key with `--role view` reads true counts and the routes that ask for one."
)
FORMATS = (
    "The body is the file itself, and not a form. It may be CSV or other delimited text, Excel, Parquet, JSON or JSON "
    "Lines, plain or compressed with gzip or zip. Visits may also be HL7 v2 messages, FHIR R4 Encounters in a Bundle "
    "or NDJSON, or a table with one row an event. The format is told from the content, whatever `Content-Type` says. "
    "In HL7 the hospital is MSH-4 and the visit PV1-19. No standard field says when care began, so name yours, "
    "as in `?column=started_at=PV1-7`."
)
TIMES = (
    "Write times as ISO 8601, best with an offset. One with none is taken to be in the site's time zone, unless "
    "`?timezone=` names another. If your columns have other names, map each with `?column=NAME=THEIRS`."
)
ANSWERS = (
    "An upload is stored whole or not at all, and sending it again changes nothing, so repeat one that ended in 429, "
    "503 or a broken connection. Read the answer to a 200 too: `skipped` counts the rows left out, by reason, and "
    "`notes` says if what was stored will not show, and why. A 422 names the row, the column and the remedy. "
    "Visits show on the console at once, and to the public from the next quarter hour."
)
_HOSPITAL = (
    "An `id` from `GET /api/v1/hospitals`. A file of one hospital can give `?hospital_id=` in its place."
)
COLUMNS = {
    "series": {
        "hospital_id": _HOSPITAL,
        "time": "Required. When it was counted or posted. For arrivals, the start of the period.",
        "value": "Required. The figure, of the kind that `?metric=` names: patients `present`, patients `waiting`, "
        "`arrivals` in the period, or a posted wait in minutes, `wait_min`.",
    },
    "visits": {
        "hospital_id": _HOSPITAL,
        "visit_id": "Send the visit again under this id as it goes on, and it is updated. Only a keyed hash is stored.",
        "arrived_at": "Required, unless there is `scheduled_at`. When the patient came.",
        "started_at": "When care began, and empty while they wait. Waits need this, or `wait_min`.",
        "ended_at": "When care ended.",
        "left_at": "When they left, seen or not.",
        "priority": "The triage level, in any labels.",
        "service": "The queue, where there are several.",
        "scheduled_at": "The appointment. Empty for a walk-in.",
        "ordered_at": "When it was booked.",
        "triaged_at": "When the priority was set.",
        "decided_at": "The decision to admit.",
        "outcome": "`admitted`, `discharged`, `transferred`, `left` or `died`. `?outcome=THEIRS=OURS` maps others.",
    },
}


class Example(NamedTuple):
    title: str
    query: str
    media_type: str
    body: str


def examples(hospital_id: str) -> dict[str, list[Example]]:
    """They are dated long ago, so that one sent as it stands never shows to a patient."""
    came, seen = "2020-01-06T10:05:00Z", "2020-01-06T10:40:00Z"
    reading = {"hospital_id": hospital_id, "time": came, "value": 42}
    visit = {
        "hospital_id": hospital_id,
        "visit_id": "V1",
        "arrived_at": came,
        "started_at": seen,
        "priority": 3,
    }
    message = [
        f"MSH|^~\\&|EHR|{hospital_id}|||202001061005+0000||ADT^A04|1|P|2.5.1",
        "EVN|A04|202001061005+0000",
        "PV1|1|E" + "|" * 17 + "V2",
    ]
    encounter = {
        "resourceType": "Encounter",
        "id": "V3",
        "status": "in-progress",
        "class": {"code": "EMER"},
        "serviceProvider": {"reference": f"Organization/{hospital_id}"},
        "period": {"start": came},
        "statusHistory": [
            {"status": "arrived", "period": {"start": came}},
            {"status": "in-progress", "period": {"start": seen}},
        ],
    }
    return {
        "series": [
            Example("CSV", "?metric=present", "text/csv", _as_csv(reading)),
            Example(
                "JSON",
                "?metric=waiting",
                "application/json",
                msgspec.json.encode([reading | {"value": 17}]).decode(),
            ),
        ],
        "visits": [
            Example("CSV", "", "text/csv", _as_csv(visit)),
            Example("HL7 v2", "", "x-application/hl7-v2+er7", "\n".join(message)),
            Example("FHIR", "", "application/fhir+ndjson", msgspec.json.encode(encounter).decode()),
        ],
    }


def _as_csv(row: dict[str, object]) -> str:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([row, row.values()])
    return text.getvalue().strip()

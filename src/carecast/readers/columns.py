"""What people call the columns of each kind of table."""

import re

from carecast.metrics import METRICS, Metric
from carecast.tables import VISIT_TIMES
from carecast.tabular.names import Kind, bare_key, key

ONE_HOSPITAL = "hospital"
"""The id of the hospital in a log that names none."""

_HOSPITAL = (
    "unique_id hospital_code site_id facility_id | hospital site facility hopital 医院 "
    "| hospital_name site_name facility_name hosp_name"
)
_LAT = "latitude 纬度 | latitud y"
_LON = "longitude lng long 经度 | longitud x"
_DATE = "day jour fecha datum 日期 | visit_date service_date"
_CLOCK = "hour heure hora uhrzeit zeit time_of_day hour_of_day hr 时间"
_ARRIVED = (
    "arrived arrival arrivee check_in checked_in ed_arrival 到达 "
    "| registered registration presented presentation"
)
_WAIT_MIN = "wait_min wait_mins wait_minutes wait_time_min wait_time_mins wait_time_minutes waiting_minutes"
_WAIT = (
    "wait wait_time waiting_time wait_hours wait_time_hours current_wait posted_wait estimated_wait attente"
)

PINGS = Kind(
    "pings",
    {
        "uid": "caid device_id maid advertiser_id advertising_id ad_id | user_id device user phone_id mac | id",
        "lat": _LAT,
        "lon": _LON,
        "timestamp": "utc_timestamp timestamp_utc | time datetime ts epoch unix_time timestamp_ms event_time "
        f"location_at tracked_at local_time time_utc utc_time | {_CLOCK}",
        "accuracy": "horizontal_accuracy accuracy_m | acc hacc radius radius_m 精度",
        "date": _DATE,
    },
    times=("timestamp",),
)
SERIES = Kind(
    "series",
    {
        "hospital_id": f"{_HOSPITAL} | key",
        "time": "ds timestamp datetime | time_utc utc_time utc_timestamp timestamp_utc local_time "
        f"| {_CLOCK}",
        "value": "y | count valeur valor wert nombre 人数 patients attendances occupancy census "
        f"present waiting arrivals outpatients {_WAIT_MIN} | {_WAIT} top_wait posted",
        "metric": "",
        "date": _DATE,
        "arrived_at": _ARRIVED,
        "visit_id": "encounter_id attendance_id",
    },
    times=("time", "arrived_at"),
    by_stem=True,
)
VISITS = Kind(
    "visits",
    {
        "visit_id": "encounter_id attendance_id visit_number visit_no accession accession_number "
        "presentation_visit_number presentation_id stay_id | visit encounter",
        "hospital_id": _HOSPITAL,
        "service": "specialty speciality modality exam_type | department clinic 科室",
        "priority": "triage_level triage_category acuity esi ctas triage_priority triage_code triage_score ats "
        "| triage urgency",
        "ordered_at": "ordered order requested",
        "scheduled_at": "scheduled appointment appt | schedule slot 预约",
        "arrived_at": _ARRIVED,
        "started_at": "started start | seen begin began service_start exam_start treatment_start debut 开始 "
        "dr_seen doctor_seen seen_by_doctor seen_by_dr physician_seen provider_seen first_seen seen_by_clinician "
        "seen_for_treatment physician_initial_assessment",
        "ended_at": "ended end | finished finish completed service_end exam_end fin 结束",
        "left_at": "left | departed departure discharged discharge depart 离开 "
        "depart_actual actual_departure ed_departure left_ed",
        "triaged_at": "triaged | triage_time triage_datetime triage_dttm triage_timestamp triage_at",
        "decided_at": "decided decision_to_admit dta admit_decision admission_decision | bed_request bed_requested",
        "outcome": "disposition ed_disposition | discharge_disposition disposal",
        "wait_min": _WAIT_MIN,
        "date": _DATE,
    },
    times=VISIT_TIMES,
    optional=("date", "wait_min", "triaged_at", "decided_at", "outcome"),
    by_stem=True,
)
EVENTS = Kind(
    "event",
    {
        "visit_id": f"case_id case_concept_name | {VISITS.aliases['visit_id']} | case",
        "event": "activity event_type event_name activity_name concept_name | event_code step",
        "time": "timestamp time_timestamp event_time event_timestamp event_datetime datetime occurred_at "
        f"| start_timestamp start_time | complete_timestamp end_time | {_CLOCK}",
        **{ours: VISITS.aliases[ours] for ours in ("hospital_id", "service", "priority", "outcome", "date")},
    },
    times=("time",),
    optional=("date", "service", "priority", "outcome"),
)
HOSPITALS = Kind(
    "hospitals",
    {
        "id": "hospital_id | unique_id site_id facility_id | code",
        "name": "hospital_name facility_name site_name | hospital nom nombre 名称 医院名称 医院 "
        "| official_name name_en",
        "lat": _LAT,
        "lon": _LON,
        "outline": "wkt geometry geom polygon",
        "radius_m": "radius",
        "level": "hospital_level | tier grade 等级",
        "doctors": "physicians n_doctors doctor_count 医生数",
        "capacity": "",
        "services": "service specialties specialities | healthcare_speciality",
        "emergency": "has_emergency urgence 急诊",
        "opening_hours": "hours open_hours",
        "phone": "telephone phone_number tel 电话 | contact_phone",
        "address": "adresse direccion 地址 | addr_full",
        "region": "",
    },
)
KINDS = (PINGS, VISITS, HOSPITALS, SERIES)

_METRIC_NAMES: dict[Metric, str] = {
    "wait_min": r"posted|(?:temps|delai)?d?attente|.*wait(?:time)?s?(?:in)?(?:mins?|minutes|hours|hrs)?"
    r"|.*waiting(?:time|minutes).*",
    "waiting": r"(?:patients|people|number|num|n)?waiting(?:count|patients)?",
    "present": r"(?:patients|people|number|num|n)?present(?:count)?",
    "arrivals": r"(?:number|num|n)?(?:arrivals|attendances)",
}


def metric_named(name: str) -> Metric | None:
    """The metric that a column's name, or a cell of a metric column, stands for.

    >>> metric_named("Wait (min)"), metric_named("Patients waiting"), metric_named("count")
    ('wait_min', 'waiting', None)
    """
    if re.fullmatch(r".*wait.*(?:mins?|minutes|hours|hrs)", key(name)) and re.search(r"[(\[]\D*$", name):
        return "wait_min"  # "Waiting (min)" is no count.
    known = (m for m in METRICS if re.fullmatch(_METRIC_NAMES.get(m, key(m)), bare_key(name)))
    return next(known, None)

"""What people call each column, and which of a table's columns is which."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, lru_cache

from carecast.errors import InputError, some_of
from carecast.tables import VISIT_TIMES

_TIME_WORDS = re.compile(r"datetime|timestamp|dttm|date|time|heure|日期|时间|(?:at|dt|ts|utc|local)$")


@lru_cache(maxsize=16384)
def key(name: str) -> str:
    """A name without its case, accents, spaces and punctuation."""
    return "".join(c for c in unicodedata.normalize("NFKD", name).casefold() if c.isalnum())


@lru_cache(maxsize=16384)
def bare_key(name: str) -> str:
    """The key without a unit in brackets, as in "Accuracy (m)"."""
    return key(re.sub(r"[(\[（].*[)\]）]\s*$", "", name))


def stem(name: str) -> str:
    """What "Arrival date", "arrival_time" and "ArrivalDateTime" share."""
    return _TIME_WORDS.sub("", bare_key(name))


@dataclass(frozen=True)
class Kind:
    """A kind of table. A column has tiers of other names, split by "|": an earlier tier wins."""

    name: str
    aliases: Mapping[str, str]
    times: tuple[str, ...] = ()
    """These may be split over a date column and a time column."""
    by_stem: bool = False

    @cached_property
    def tiers(self) -> dict[str, list[set[str]]]:
        return {
            ours: [{key(ours)}, *({key(word) for word in tier.split()} for tier in theirs.split("|"))]
            for ours, theirs in self.aliases.items()
        }

    def matches(self, ours: str, header: Iterable[str]) -> list[str]:
        """The columns in the best tier that has any."""
        forms: list[Callable[[str], str]] = [key] if ours.endswith("_id") else [key, bare_key]
        if self.by_stem and ours in self.times:
            forms.append(stem)
        for tier in self.tiers[ours]:
            if found := [name for name in header if any(form(name) in tier for form in forms)]:
                return found
        return []

    def recognised(self, header: Sequence[str]) -> int:
        """How many of our columns have a likely name in `header`."""
        forms = {form(name) for name in header for form in (key, bare_key)}
        stems = forms | set(map(stem, header)) if self.by_stem else forms
        return sum(
            any(tier & (stems if ours in self.times else forms) for tier in tiers)
            for ours, tiers in self.tiers.items()
        )


_HOSPITAL = (
    "unique_id hospital_code site_id facility_id | hospital site facility hopital 医院 "
    "| hospital_name site_name facility_name"
)
_LAT = "latitude 纬度 | latitud y"
_LON = "longitude lng long 经度 | longitud x"
_DATE = "day jour fecha datum 日期 | visit_date service_date"
_CLOCK = "hour heure hora uhrzeit zeit time_of_day hour_of_day hr 时间"
_ARRIVED = "arrived arrival arrivee check_in checked_in 到达 | registered registration presented presentation"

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
        "hospital_id": _HOSPITAL,
        "time": f"ds timestamp datetime | time_utc utc_time utc_timestamp timestamp_utc local_time | {_CLOCK}",
        "value": "y | count valeur valor wert nombre 人数 patients attendances occupancy census "
        "present waiting arrivals wait_min outpatients",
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
        "visit_id": "encounter_id attendance_id visit_number visit_no accession accession_number | visit encounter",
        "hospital_id": _HOSPITAL,
        "service": "specialty speciality modality exam_type | department clinic 科室",
        "priority": "triage_level triage_category acuity esi ctas | triage urgency",
        "ordered_at": "ordered order requested",
        "scheduled_at": "scheduled appointment appt | schedule slot 预约",
        "arrived_at": _ARRIVED,
        "started_at": "started start | seen begin began service_start exam_start treatment_start debut 开始",
        "ended_at": "ended end | finished finish completed service_end exam_end fin 结束",
        "left_at": "left | departed departure discharged discharge depart 离开",
        "date": _DATE,
    },
    times=VISIT_TIMES,
    by_stem=True,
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


def listing(names: Sequence[str], most: int = 25) -> str:
    return some_of([f'"{name[:60]}"' for name in names], most)


def lookup(name: str, header: Sequence[str]) -> str | None:
    """The column that a user means by a name, in any case and spacing, or by a position from 1."""
    if name in header:
        return name
    alike = [column for column in header if key(column) == key(name)]
    if len(alike) == 1:
        return alike[0]
    return header[int(name) - 1] if name.isdecimal() and 0 < int(name) <= len(header) else None


def find(name: str, header: Sequence[str], source: str | None = None) -> str:
    """As `lookup`, but the column must be there."""
    if (found := lookup(name, header)) is not None:
        return found
    close = get_close_matches(name, header, n=1)
    hint = f'Did you mean "{close[0]}"?' if close else f"The columns are {listing(header)}."
    raise InputError(f'There is no column "{name}". {hint}', source=source)


def map_columns(
    kind: Kind, header: Sequence[str], given: Mapping[str, str], source: str
) -> dict[str, list[str]]:
    """Our names to theirs: one column, or for a time perhaps two. The user's choices come first."""
    mapping: dict[str, list[str]] = {}
    for name, theirs in given.items():
        ours = (
            name if name in kind.aliases else next((o for o in kind.aliases if kind.matches(o, [name])), None)
        )
        if ours is None:
            raise InputError(
                f'A {kind.name} table has no "{name}". Write --column NAME=THEIRS, where NAME is one of: '
                f"{', '.join(kind.aliases)}."
            )
        split = ours in kind.times and lookup(theirs, header) is None
        mapping[ours] = [
            find(part.strip(), header, source) for part in (theirs.split("+", 1) if split else [theirs])
        ]
    for ours in kind.aliases:
        taken = {name for names in mapping.values() for name in names}
        if ours in mapping or not (found := kind.matches(ours, [n for n in header if n not in taken])):
            continue
        if len(found) > (2 if ours in kind.times else 1):
            if ours == "date":
                continue
            raise InputError(
                f'{listing(found)} could each be {ours}. Choose one, as with --column "{ours}={found[0]}".',
                source=source,
            )
        mapping[ours] = found
    return mapping


def missing_column(ours: str, kind: Kind, header: Sequence[str], source: str) -> InputError:
    return InputError(
        f"A {kind.name} table needs a column for {ours}, and none has a usual name for it. "
        f"The columns are {listing(header)}. Name it with --column {ours}=THEIRS.",
        source=source,
    )

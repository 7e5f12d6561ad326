"""Speed limits as OpenStreetMap writes them: a number, or a zone whose limit is the country's law."""

import re

_MPH = 1.609344
_ZONES_KMH = {
    "motorway": 130,
    "none": 130,
    "expressway": 110,
    "trunk": 110,
    "rural": 90,
    "urban": 50,
    "bicycle_road": 30,
    "school": 30,
    "living_street": 20,
    "walk": 7,
    "nsl_dual": 70 * _MPH,
    "nsl_single": 60 * _MPH,
    "nsl_restricted": 30 * _MPH,
}
_COUNTRIES: dict[str, dict[float, str]] = {
    "motorway": {
        100: "cy jp nl nz ph",
        110: "au by no ru se uz",
        70 * _MPH: "gb",
        120: "be ch cn es fi ie pt za",
        140: "bg pl",
    },
    "expressway": {120: "pl"},
    "trunk": {90: "es", 100: "at ch nl pt ro", 120: "pl"},
    "rural": {
        60: "jp",
        70: "be-bru be-vlg se",
        80: "ca ch dk fi fr ie nl no ph",
        60 * _MPH: "gb",
        100: "at au de nz uz za",
    },
    "urban": {30: "be-bru", 20 * _MPH: "gb-wls", 40: "ar ph", 30 * _MPH: "gb", 60: "by kz ru uz za"},
    "nsl_restricted": {20 * _MPH: "gb-wls"},
    "living_street": {7: "at de", 15: "nl"},
}
"""For each zone, the countries and regions whose limit is not the usual one."""
_NATIONAL_KMH = {
    (country, zone): limit
    for zone, by_limit in _COUNTRIES.items()
    for limit, countries in by_limit.items()
    for country in countries.split()
}
_LIMIT = re.compile(r"(?:([a-z]{2}(?:-\w+)?):)?(?:(?:zone:?)?(\d+(?:\.\d+)?)\s*(mph|knots)?|(\w+))")


def speed_limit_kmh(text: str) -> float | None:
    """None for a value that gives no number.

    >>> [round(speed_limit_kmh(text)) for text in ("50", "30 mph", "DE:zone30", "FR:rural", "GB:motorway")]
    [50, 48, 30, 80, 113]
    """
    found = _LIMIT.match(text.strip().lower())
    if found is None:
        return None
    region, number, unit, zone = found.groups("")
    region = re.sub("^uk", "gb", region)
    if zone:
        return (
            _NATIONAL_KMH.get((region, zone)) or _NATIONAL_KMH.get((region[:2], zone)) or _ZONES_KMH.get(zone)
        )
    unit = unit or ("mph" if region[:2] in ("gb", "us") else "")
    limit = float(number) * {"mph": _MPH, "knots": 1.852}.get(unit, 1)
    return limit if 0 < limit <= 200 else None

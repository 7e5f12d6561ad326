"""Patient classes, as HL7, FHIR and people write them, and which of them the user asks for."""

from carecast.errors import InputError, Option
from carecast.tabular.conditions import Condition
from carecast.tabular.names import key
from carecast.tabular.options import ReadOptions
from carecast.visits.events import CLASSES, EMERGENCY, INPATIENT, OTHER, OUTPATIENT

_CODES = {
    code: name
    for name, codes in {
        EMERGENCY: "E ED ER EM EMER EMERG EMERGENCY",
        OUTPATIENT: "O OP R AMB AMBULATORY OUTPATIENT",
        INPATIENT: "I IP IN B OBS IMP ACUTE NONAC OBSENC SS INPATIENT OBSERVATION",
        None: "U N UNK UNKNOWN",
    }.items()
    for code in codes.split()
} | {"": None}
_NAMES = ("class", "class.code", "patient_class", "pv1-2", "pv1.2")


def class_of(code: str) -> str | None:
    return _CODES[code] if code in _CODES else _CODES.get(key(code).upper(), OTHER)


def classes_asked(options: ReadOptions) -> list[str] | None:
    """None if no condition is on the class."""
    asked = None
    for column, operator, value in options.conditions:
        if column.lower() in _NAMES:
            if operator not in ("=", "!="):
                raise InputError("Name the classes to read, as in ", Option("where", "class=outpatient"), ".")
            named = (
                CLASSES
                if value.lower() in ("any", "all")
                else [class_of(c.strip()) for c in value.split(",")]
            )
            asked = [
                each for each in (CLASSES if asked is None else asked) if (each in named) == (operator == "=")
            ]
    return asked


def other_conditions(options: ReadOptions) -> list[Condition]:
    found = [each for each in options.conditions if each.column.lower() not in _NAMES]
    if any(each.operator not in ("=", "!=") for each in found):
        raise InputError(
            "With messages and Encounters, ",
            Option("where"),
            " takes only = and !=. To pick by time, first write the visits to a table with carecast check.",
        )
    return found


def meets(condition: Condition, value: str) -> bool:
    return (value.lower() == condition.value.lower()) == (condition.operator == "=")

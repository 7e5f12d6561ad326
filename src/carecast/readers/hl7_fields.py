"""How a site names a field or an event of its own messages."""

import re
from typing import NamedTuple

from carecast.errors import InputError, Option, Private
from carecast.readers.hl7 import unescaped

_NAME = re.compile(
    r"(?:(?P<trigger>[A-Z]\d\d)(?::|$))?"
    r"(?:(?:(?P<segment>[A-Z][A-Z\d]{2})[-.](?P<field>[1-9]\d?)(?:[-.](?P<component>[1-9]\d?))?"
    r"|OBX:(?P<code>[^=]+))(?:=(?P<equals>.+))?)?",
    re.ASCII,
)
_OF_THE_VISIT = re.compile(r"MSH|EVN|PV[12]|SCH|AI[SGL]|ORC|OBR|TQ1|Z..")
_IDS = {("MSH", 10), ("PV1", 5), ("PV1", 19), ("PV1", 50)} | {
    (segment, field)
    for segment in ("SCH", "ORC", "OBR")
    for field in (1, 2, 3)
    if segment != "ORC" or field > 1
}


class FieldPath(NamedTuple):
    """A field, an observation, a trigger event, or one of the first two in the messages of one event."""

    trigger: str | None = None
    segment: str | None = None
    position: int = 0
    component: int | None = None
    """With None, the value is the first component, and any component shows that the field is filled."""
    code: str | None = None
    """Of the OBX segment whose value is meant."""
    equals: str | None = None

    @classmethod
    def named(cls, text: str) -> "FieldPath":
        """As in PV1-7, PV1-3.2, OBX:11283-9, A02, A08:PV1-7 or ORC-5=IP.

        >>> FieldPath.named("a08:pv1-3.2")[:4]
        ('A08', 'PV1', 3, 2)
        """
        if not text.strip() or not (found := _NAME.fullmatch(text.strip().upper())):
            raise InputError(
                Private(f'"{text}"', "That"),
                " is no field or event of an HL7 message. Write a field like PV1-7 or PV1-3.2, an event like A02, "
                "an observation like OBX:11283-9, or a value like EVN-4=SEEN.",
            )
        segment, position = ("OBX", 5) if found["code"] else (found["segment"], int(found["field"] or 0))
        component = int(found["component"]) if found["component"] else None
        return cls(found["trigger"], segment, position, component, found["code"], found["equals"])

    def as_label(self, option: str) -> "FieldPath":
        """This field, unless its value may identify the patient: labels and options are stored."""
        is_safe = self.code or _OF_THE_VISIT.fullmatch(self.segment or "")
        if not is_safe or (self.segment, self.position) in _IDS:
            raise InputError(
                Option(option),
                " needs a field that describes the visit, such as PV1-10. One that may identify a patient is "
                "never stored.",
            )
        return self

    def value(self, text: str, delimiters: str) -> str:
        """In a message whose delimiters are `delimiters`."""
        return self.part(self.segment_in(text, delimiters), delimiters)

    def segment_in(self, text: str, delimiters: str) -> list[str]:
        """Its segment's fields, each at its own number, or none."""
        separator = delimiters[0]
        if self.segment == "MSH":
            return ["", *text.partition("\r")[0].split(separator)]
        start = 0
        while (start := text.find(f"\r{self.segment}{separator}", start) + 1) > 0:
            end = text.find("\r", start)
            fields = text[start : end if end > 0 else None].split(separator)
            if not self.code or (len(fields) > 5 and first(fields[3], delimiters).upper() == self.code):
                return fields
        return []

    def part(self, fields: list[str], delimiters: str) -> str:
        whole = fields[self.position] if self.position < len(fields) else ""
        if self.component is None or whole == '""':
            return first(whole, delimiters)
        components = whole.partition(delimiters[2])[0].split(delimiters[1])
        return first(components[self.component - 1], delimiters) if self.component <= len(components) else ""


def first(field: str, delimiters: str) -> str:
    """The first part of a field's first repeat, as plain text."""
    if field.isalnum() or not field:
        return field
    part = field.partition(delimiters[1])[0].partition(delimiters[2])[0].partition(delimiters[4])[0].strip()
    return unescaped(part, delimiters) if delimiters[3] in part else part

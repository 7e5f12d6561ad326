"""The HL7 acknowledgment of one message."""

import re
import secrets
from datetime import UTC, datetime
from typing import Literal

from carecast.readers.hl7 import MessageHeader

Outcome = Literal["A", "E", "R"]
"""Accepted, in error or rejected: the second letter of the code."""

_CONDITIONS = {"E": ("102", "Data type error"), "R": ("207", "Application internal error")}
_CONTROL = re.compile(r"[\x00-\x1f]")
_LONGEST_FIELD = 250


def acknowledgment(header: MessageHeader | None, outcome: Outcome, reason: str | None = None) -> bytes:
    """In the sender's own delimiters and version. It is a commit acknowledgment if MSH-15 or MSH-16 is filled."""

    def theirs(name: str, otherwise: str = "") -> str:
        return _CONTROL.sub("", getattr(header, name, "") or "")[:_LONGEST_FIELD] or otherwise

    separator, delimiters = theirs("separator", "|"), theirs("encoding_characters", "^~\\&")
    version, part = theirs("version", "2.5.1"), delimiters[0]
    mode = "C" if (theirs("accept_ack") + theirs("application_ack")).strip('" ') else "A"
    text = re.sub(f"[{re.escape(separator + delimiters)}]|[^ -~]", " ", reason or "")
    segments = [
        [
            "MSH",
            delimiters,
            theirs("receiving_application", "carecast"),
            *map(theirs, ("receiving_facility", "sending_application", "sending_facility")),
            f"{datetime.now(UTC):%Y%m%d%H%M%S}+0000",
            "",
            part.join(["ACK", theirs("trigger"), "ACK"][: 2 if version in ("2.1", "2.2", "2.3") else 3]),
            secrets.token_hex(10),
            theirs("processing_id", "P"),
            version,
            *[""] * 5,
            theirs("character_set"),
        ],
        ["MSA", mode + outcome, theirs("control_id"), text[:80]],
    ]
    if outcome in _CONDITIONS and version >= "2.5":  # These versions drop the text from MSA.
        segments.append(
            ["ERR", "", "", part.join([*_CONDITIONS[outcome], "HL70357"]), "E", "", "", "", text[:250]]
        )
    return "".join(separator.join(fields).rstrip(separator) + "\r" for fields in segments).encode("latin-1")

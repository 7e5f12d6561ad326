"""HL7 v2 as it is written: messages in a file, the header, character sets, escapes and times."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from carecast.errors import InputError
from carecast.tabular.sources import File

MAX_MESSAGE_BYTES = 16 << 20
"""A message is about a kilobyte, unless it carries a document."""
NULL = '""'
"""A field that holds this deletes the value. An empty one leaves it as it is."""

_BLOCK_BYTES = 1 << 20
_LINE_ENDS = bytes.maketrans(b"\n\x0b\x1c", b"\r\r\r")
_NEXT_MESSAGE = re.compile(rb"MSH(?:(?=\|\^~\\&)|(?<=\rMSH)(?=[!-/:-@\[-`{-~]{3}))")
_HEADER = re.compile(r"MSH([!-/:-@\[-`{-~])((?:(?!\1)[!-/:-@\[-`{-~]){2,5})\1")
_TIME = re.compile(r"(?:\d{14}(?:\.\d{1,9})?|\d{12}|\d{10})(?:[+-]\d\d:?\d\d|Z)?", re.ASCII)
_NO_TIME = re.compile(r"(?:0*|0000\d{4,10}|\d{4}|\d{6}|\d{8})(?:[+-]\d{4})?", re.ASCII)
_CHARACTER_SETS = {
    **{f"8859/{part}": f"iso8859-{part}" for part in (2, 3, 4, 5, 6, 7, 8, 9, 15)},
    "8859/1": "cp1252",
    "GB 18030-2000": "gb18030",
    "KS X 1001": "euc-kr",
    "BIG-5": "big5",
    "ISO IR87": "iso2022-jp",
}


class MalformedError(Exception):
    """Its argument is the reason, in fixed words that quote nothing of the message."""


class MessageHeader(NamedTuple):
    """What an acknowledgment needs of MSH, as it was sent. Each byte is one character, as in Latin-1."""

    separator: str
    encoding_characters: str
    sending_application: str
    sending_facility: str
    receiving_application: str
    receiving_facility: str
    trigger: str
    control_id: str
    processing_id: str
    version: str
    accept_ack: str
    application_ack: str
    character_set: str


def tidied(raw: bytes) -> bytes:
    """With one carriage return after each segment, whatever ended it, and no byte-order marks."""
    if not raw.isascii():
        raw = raw.replace(codecs.BOM_UTF8, b"")
    return raw.translate(_LINE_ENDS).replace(b"\r\r", b"\r")


def is_several(message: bytes) -> bool:
    return _NEXT_MESSAGE.search(message, 3) is not None


def delimiters_of(text: str) -> str:
    """The five characters that mark fields, components, repeats, escapes and subcomponents."""
    if text.startswith("MSH|^~\\&|"):
        return "|^~\\&"
    if not (found := _HEADER.match(text)):
        raise MalformedError("no MSH segment at its start")
    return (found[1] + found[2]).ljust(5, "\r")[:5]


def message_header(message: bytes) -> MessageHeader | None:
    r"""None if the message does not start with MSH.

    >>> message_header(b"MSH|^~\\&|ADT|EAST|||202503030900||ADT^A04|17|P|2.5.1\rPV1||E").control_id
    '17'
    """
    line = message[:4096].partition(b"\r")[0].decode("latin-1")
    try:
        separator, component = tuple(delimiters_of(line)[:2])
    except MalformedError:
        return None
    msh = line.split(separator) + [""] * 18
    trigger = [*msh[8].split(component), ""][1]
    return MessageHeader(separator, *msh[1:6], trigger, *msh[9:12], msh[14], msh[15], msh[17])  # type: ignore[call-arg]


def decoded(message: bytes, encoding: str | None) -> str:
    """By `encoding`, or else MSH-18. Many senders name none, and write UTF-8 or Windows-1252."""
    if message.isascii() and b"\x1b" not in message:
        return message.decode("ascii")
    header = message_header(message)
    named = header.character_set.strip("~").partition("~")[0].upper() if header else ""
    if encoding := encoding or _CHARACTER_SETS.get(named):
        return message.decode(encoding, "replace")
    with suppress(UnicodeError):
        return message.decode()
    return message.decode("cp1252", "replace")


def unescaped(value: str, delimiters: str) -> str:
    r"""Replace escape sequences, in a message with these `delimiters`.

    >>> unescaped(r"A\T\E \X41\\H\!", "|^~\\&")
    'A&E A!'
    """
    plain, parts = dict(zip("FSRET", delimiters, strict=True)), value.split(delimiters[3])
    if len(parts) % 2 == 0:
        return value
    for at in range(1, len(parts), 2):
        is_hex = re.fullmatch(r"X(?:[0-9A-Fa-f]{2})+", parts[at])
        parts[at] = decoded(bytes.fromhex(parts[at][1:]), None) if is_hex else plain.get(parts[at], "")
    return "".join(parts)


def time_of(text: str) -> datetime | None:
    """None for a date with no time of day.

    >>> str(time_of("202503030912-0500")), time_of("20250303")
    ('2025-03-03 09:12:00-05:00', None)
    """
    if _TIME.fullmatch(text):
        try:
            return datetime.fromisoformat(f"{text[:8]}T{text[8:]}")
        except ValueError:
            pass
    if _NO_TIME.fullmatch(text):
        return None
    raise MalformedError("a time that cannot be read")


def messages_in(file: File, wide: str | None) -> Iterator[bytes]:
    """Each message, `tidied`, with a block of the file in memory at a time. A `wide` encoding becomes UTF-8."""
    decoder = codecs.getincrementaldecoder(wide)("replace") if wide else None
    rest, opening = b"", None
    with file.open() as stream:
        while block := stream.read(_BLOCK_BYTES):
            *whole, rest = _NEXT_MESSAGE.split(
                b"\r" * (opening is None)
                + tidied(rest + (decoder.decode(block).encode() if decoder else block))
            )
            if opening is None and whole:
                opening = whole.pop(0)
            yield from (b"MSH" + message for message in whole)
            if len(rest) > MAX_MESSAGE_BYTES:
                raise InputError(
                    f"A message is past the limit of {MAX_MESSAGE_BYTES >> 20} MiB. Export the messages "
                    "without the documents that they carry.",
                    source=file.name,
                )
    if opening is not None and b"\rBHS" in opening and b"\rBTS" not in rest:
        raise InputError(
            "The batch has no BTS segment at its end, so the file looks truncated. Copy or export it again.",
            source=file.name,
        )
    if opening is not None:
        yield b"MSH" + rest

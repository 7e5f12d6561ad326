"""Settings. Each layer declares its own section, with defaults; a workspace keeps them in one TOML file."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec

from carecast.errors import InputError


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One table of the settings file. State a field's range with `msgspec.Meta`."""

    table: ClassVar[str]

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: str | None = None) -> Self:
        """Check what a user gave. Numbers may come as text, and what is left out takes its default.

        >>> Region.parse({"timezone": "Europe/Paris", "simulated": "true"}).simulated
        True
        """
        try:
            return msgspec.convert(values, cls, strict=False)
        except msgspec.ValidationError as error:
            if isinstance(error.__cause__, InputError):
                raise error.__cause__ from None
            problem = re.sub(r"Expected `.*?` ?(.*) - at `\$\.(.*)`", _in_plain_words, str(error))
            known = f" The {cls.table} settings are: {', '.join(cls.__struct_fields__)}." * (
                "unknown" in problem
            )
            raise InputError(f"{problem}.{known}", source=source) from None


def _in_plain_words(complaint: re.Match[str]) -> str:
    bound, name = complaint.groups()
    for sign, words in ((">=", "at least"), ("<=", "at most"), (">", "over"), ("<", "under")):
        if bound.startswith(sign):
            return f"{name} must be {words} {bound.removeprefix(sign).strip()}"
    return complaint[0].replace("`$.", "`")


class Region(Section, frozen=True, kw_only=True):
    """Where the workspace is."""

    table = "region"

    timezone: str
    """The hospitals' zone, and that of times with no offset."""
    holidays: str | None = None
    """The calendar of public holidays, such as "CA-QC"."""
    emergency_number: str | None = None
    """It is never guessed. Without it, answers say "your local emergency number"."""
    simulated: bool = False
    """Every answer and page then says that its data is simulated."""


def zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            f'"{name}" is not a time zone. Give an IANA name, such as America/Toronto or Asia/Shanghai.'
        ) from None

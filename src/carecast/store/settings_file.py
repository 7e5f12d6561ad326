"""A workspace's settings file: TOML, in which a table may come again, as when a block is pasted from the manual."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from carecast.errors import InputError
from carecast.settings import Section

AnySection = TypeVar("AnySection", bound=Section)

_REPEATED_TABLE = re.compile(r"Cannot declare .* twice \(at line (\d+)")


class SettingsFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._documents = _documents(path.read_text("utf-8-sig"))
        except ValueError as error:
            problem = str(error).replace("Cannot overwrite a value", "A setting is given a second time")
            raise InputError(f"{problem}. Correct the file.", source=path) from None

    def section(self, section: type[AnySection]) -> AnySection:
        defaults = {
            field.name: msgspec.json.decode(msgspec.json.encode(field.default))
            for field in msgspec.structs.fields(section)
            if field.default is not msgspec.NODEFAULT
        }
        return section.parse(self._table(section.table, defaults), str(self._path))

    def named_sections(self, section: type[AnySection]) -> dict[str, AnySection]:
        found = {}
        for name, values in self._table(section.table, {}).items():
            if not isinstance(values, dict):
                raise InputError(f"Give each a name, as in [{section.table}.NAME].", source=self._path)
            try:
                found[name] = section.parse(values)
            except InputError as error:
                raise InputError(f"[{section.table}.{name}]: ", error.cause, source=self._path) from None
        return found

    def _table(self, name: str, defaults: dict[str, Any]) -> dict[str, Any]:
        """Merge the tables of that name. The fullest is taken for the one that init wrote, whose defaults give way."""
        tables = [document[name] for document in self._documents if name in document]
        if not all(isinstance(table, dict) for table in tables):
            raise InputError(f"{name} is a table. Write its settings under [{name}].", source=self._path)
        merged: dict[str, Any] = {}
        for table in sorted(tables, key=len, reverse=True):
            merged = self._merged(name, merged, table, defaults)
        return merged

    def _merged(
        self, name: str, table: dict[str, Any], added: dict[str, Any], defaults: dict[str, Any]
    ) -> dict[str, Any]:
        merged = table | added
        for key in (key for key in added if key in table):
            if isinstance(table[key], dict) and isinstance(added[key], dict):
                merged[key] = self._merged(f"{name}.{key}", table[key], added[key], {})
            elif table[key] not in (added[key], defaults.get(key)):
                raise InputError(f"[{name}] gives {key} two values. Delete one of them.", source=self._path)
        return merged


def _documents(text: str) -> list[dict[str, Any]]:
    """Cut where a table comes again. Each part keeps its lines' numbers, for the errors."""
    documents: list[dict[str, Any]] = []
    while True:
        try:
            return [*documents, tomllib.loads(text)]
        except tomllib.TOMLDecodeError as error:
            if not (repeated := _REPEATED_TABLE.match(str(error))):
                raise
            *before, rest = text.split("\n", int(repeated[1]) - 1)
            documents.append(tomllib.loads("\n".join(before)))
            text = "\n" * len(before) + rest

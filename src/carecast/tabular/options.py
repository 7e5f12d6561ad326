"""What a user can say about how to read a source."""

from collections.abc import Mapping
from typing import Any, Self

import msgspec

from carecast.errors import InputError, Part
from carecast.settings import Section, zone
from carecast.tabular.cells import DecimalMark
from carecast.tabular.conditions import Condition, conditions_of
from carecast.tabular.date_order import Order
from carecast.tabular.datum import Datum


class ReadOptions(Section, frozen=True, kw_only=True, omit_defaults=True):
    """The Python calls take these as keyword arguments, and the commands as options."""

    table = "reading"

    columns: dict[str, str] = {}  # noqa: RUF012 (msgspec copies an empty default)
    """Our name to theirs."""
    where: dict[str, str] | list[str] | str = {}  # noqa: RUF012
    """Columns to the values that they must have, or expressions such as "age>=18"."""
    timezone: str | None = None
    date_order: Order | None = None
    ignore_offset: bool = False
    encoding: str | None = None
    decimal: DecimalMark | None = None
    sheet: str | None = None
    query: str | None = None
    records: str | None = None
    """A JMESPath expression for where the rows are in JSON."""
    header: bool = True
    datum: Datum | None = None
    """None stands for WGS 84 too, but gives way to a remembered datum."""
    outcomes: dict[str, str] = {}  # noqa: RUF012
    """A hospital's own words or codes for how a visit ended, to ours."""
    features: list[str] = []  # noqa: RUF012
    """Further columns of a visit log that are known at arrival."""
    afresh: bool = False
    """Use none of the options that are remembered with the source or the model."""

    def __post_init__(self) -> None:
        if self.timezone is not None:
            zone(self.timezone)
        conditions_of(self.where)

    @property
    def source_datum(self) -> Datum:
        return self.datum or "wgs84"

    @property
    def conditions(self) -> list[Condition]:
        return conditions_of(self.where)

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: str | None = None) -> Self:
        """In Python a position, or a value to pick rows by, is naturally given as a number."""
        texts = {
            name: {str(key): str(value) for key, value in values[name].items()}
            for name in ("columns", "where", "outcomes")
            if isinstance(values.get(name), Mapping)
        }
        return super().parse({**values, **texts}, source)

    @property
    def keywords(self) -> dict[str, Any]:
        """The options that were given, as the Python calls take them."""
        return {
            name: value
            for name, value in msgspec.to_builtins(self).items()
            if name in ReadOptions.__struct_fields__
        }

    def over(self, remembered: Self) -> Self:
        """These options, with `remembered` ones for whatever was not given."""
        given: dict[str, Any] = msgspec.to_builtins(self)
        given = {name: value for name, value in given.items() if value != []}
        added = {
            "columns": remembered.columns | self.columns,
            "outcomes": remembered.outcomes | self.outcomes,
        }
        return msgspec.structs.replace(remembered, **given | added)


def named_pairs(given: list[str] | None, form: Part) -> dict[str, str]:
    """Options written as NAME=VALUE. `form` shows the user how."""
    pairs = [pair.partition("=") for pair in given or ()]
    named = {left.strip(): right for left, _, right in pairs}
    if not all(left.strip() and equals for left, equals, _ in pairs):
        raise InputError("Write ", form, ", with an equals sign.")
    if len(named) < len(set(pairs)):
        raise InputError(form, " is given twice for one name. Keep one.")
    return named

"""The languages of the pages. Each is a gettext catalogue in locale/, read when it is first asked for."""

import gettext
import io
import re
from datetime import date
from functools import cached_property, lru_cache
from importlib.resources import files
from string import Formatter
from typing import Any

from babel import Locale
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po
from babel.numbers import get_decimal_symbol

from carecast.travel.wording import Language


class PageLanguage(Language, Formatter):
    """A translation may change a placeholder's format, as from {time:%Y-%m-%d} to {time:%d/%m/%Y}."""

    def __init__(self, code: str, tag: str, name: str) -> None:
        self.code, self.tag, self.name = code, tag, name
        self._translated = lru_cache(4096)(lambda message: self._catalogue.gettext(message))

    @cached_property
    def _catalogue(self) -> gettext.NullTranslations:
        if self.code == "en":
            return gettext.NullTranslations()
        compiled = io.BytesIO()
        with (files("carecast.web") / "locale" / f"{self.code}.po").open("rb") as source:
            write_mo(compiled, read_po(source))
        return gettext.GNUTranslations(io.BytesIO(compiled.getvalue()))

    @cached_property
    def weekdays(self) -> list[str]:
        """Short names, from Monday."""
        names = Locale.parse(self.code).days["format"]["abbreviated"]
        return [names[day] for day in range(7)]

    @cached_property
    def _decimal_mark(self) -> str:
        return get_decimal_symbol(self.code)

    def say(self, message: str, /, **values: Any) -> str:
        text = self._translated(message)
        for value in values.values():
            # `vformat` is many times slower, and only dates and a decimal comma need it.
            if isinstance(value, date) or (isinstance(value, float) and self._decimal_mark != "."):
                return self.vformat(text, (), values)
        return text.format_map(values)

    def say_counted(self, one: str, several: str, count: int, /) -> str:
        return self._catalogue.ngettext(one, several, count).format(count=count)

    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, date):
            return format(value, format_spec.replace("%a", self.weekdays[value.weekday()]))
        text = format(value, format_spec)
        return text.replace(".", self._decimal_mark) if isinstance(value, float) else text


ENGLISH = PageLanguage("en", "en", "English")
LANGUAGES = {
    language.code: language
    for language in (ENGLISH, PageLanguage("fr", "fr", "Français"), PageLanguage("zh", "zh-Hans", "中文"))
}
_ACCEPTED = re.compile(r"(?:^|,)\s*([a-z]+)[\w-]*\s*(?:;\s*q=(\d(?:\.\d*)?))?")


def choose_language(chosen: str | None, accept_language: str) -> PageLanguage:
    """The visitor's own choice, else the best of an Accept-Language header, else English."""
    if chosen in LANGUAGES:
        return LANGUAGES[chosen]
    accepted = [(code, float(weight or 1)) for code, weight in _ACCEPTED.findall(accept_language.lower())]
    known = [(code, weight) for code, weight in accepted if code in LANGUAGES and weight > 0]
    return LANGUAGES[max(known, key=lambda each: each[1])[0]] if known else ENGLISH

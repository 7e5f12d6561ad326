"""How a visit ended, and the words that hospitals use for it."""

import re
from collections.abc import Mapping, Sequence

from carecast.errors import InputError, Message, Option, Private, some_of

OUTCOMES = ("admitted", "discharged", "transferred", "left", "died")
DISPOSITIONS = {
    form: outcome
    for outcome, codes in {
        "discharged": (1, 6, 8, 50),
        "transferred": (2, 3, 4, 5, 43, 51, 61, 62, 63, 64, 65, 66, 70),
        "left": (7,),
        "admitted": (9,),
        "died": (20, 40, 41, 42),
        "": (30,),
    }.items()
    for code in codes
    for form in (f"{code}", f"{code:02}")
}
"""The codes of PV1-36, as hospitals in the United States bill them. In a table a number may mean anything."""

_MOST_UNKNOWN = 100
_WORDS = {
    "admitted": r"(?!.*(?:other|another|transfer))(?:admit|admitted|admission)\b.*|inpatient|hospitali[sz]ed",
    "discharged": r"discharged?(?: (?:to )?home.*)?|(?:sent )?home(?: or self care)?|treated and released",
    "transferred": r"transfer(?:red)?(?: out| to (?:an)?other .*)?",
    "left": r"left(?: (?:without|before|against|at own|after|prior) .*)?|l?wbs|lama|dama|ama|dnw|lwot|eloped"
    r"|absconded|did not wait|walked out|walkout|self discharged?",
    "died": r"(?:died|dead|death|expired)\b.*|deceased|doa",
}


def _plain(word: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", word.casefold()))


class Outcomes:
    """Reads a hospital's own words or codes first, then a standard's `codes`, then plain English.

    >>> read = Outcomes({"Ward 5": "admitted"})
    >>> read("WARD 5"), read("Left without being seen"), read("Other"), read.unknown
    ('admitted', 'left', None, {'Other'})
    """

    def __init__(self, own: Mapping[str, str], codes: Mapping[str, str] | None = None) -> None:
        if not set(own.values()) <= {*OUTCOMES, ""}:
            raise InputError(
                "Give your word and then its meaning, as in ",
                Option("outcomes", {"Ward": "admitted"}),
                f". The meanings are {', '.join(OUTCOMES)}, or nothing for no outcome.",
            )
        self._known = {_plain(word): ours for word, ours in (*(codes or {}).items(), *own.items())}
        self.unknown: set[str] = set()

    def __call__(self, word: str) -> str | None:
        plain = _plain(word)
        if plain in self._known:
            return self._known[plain] or None
        found = next((ours for ours, pattern in _WORDS.items() if re.fullmatch(pattern, plain)), None)
        if found is None and plain:
            self.unknown.add(word)
        return found

    def of_any(self, words: Sequence[str]) -> str | None:
        """For a code and the texts that spell it out. Only the first is reported if none is known."""
        before = set(self.unknown)
        for word in filter(_plain, words):
            if (found := self(word)) or _plain(word) in self._known:
                self.unknown = before
                return found
        self.unknown = before | {word for word in words[:1] if _plain(word) and len(before) < _MOST_UNKNOWN}
        return None

    def explain_unknown(self) -> list[str]:
        """A sentence, if any word was not understood."""
        if not (words := sorted(word[:40] for word in self.unknown)):
            return []
        return [
            Message(
                "These outcomes are not known, and were left empty: ",
                Private(some_of([f'"{word}"' for word in words]), "(not shown)"),
                ". Say what each means, as with ",
                Option("outcomes", {words[0]: "admitted"}),
                ".",
            )
        ]

"""Match what someone types against names. Every search box uses this, so they all forgive the same things."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable
from difflib import get_close_matches
from enum import IntEnum
from functools import cached_property
from itertools import accumulate

MOST_CHARACTERS = 200
"""The rest of a longer query is ignored."""

_LETTERS = str.maketrans(
    {
        "œ": "oe",
        "æ": "ae",
        "ø": "o",
        "ł": "l",
        "đ": "d",
        "ð": "d",
        "þ": "th",
        "ı": "i",
        "ħ": "h",
        "ʼ": " ",
        "ʻ": " ",
    }
)
_STREET_TYPES = (
    "avenue avenida avinguda av ave avda avd,boulevard bulevar boul blvd bd bv,street st,road rd,drive dr,"
    "lane ln,square sq,crescent cres,highway hwy,rue r,rua r,chemin ch,route rte,rang rg,montee,impasse imp,"
    "place pl,plaza pl plz pza,calle c cl,carrer c,carretera ctra,paseo po pso,camino cno,strasse str,via"
)
_OTHER_SHORT_FORMS = (
    "saint sainte st ste,san s,santa sta,santo sto,mount mont mt,fort ft,point pointe pt pte,"
    "doctor docteur doctora dr dra,general gen gral,hospital hopital hosp hop,centre center centro ctr,"
    "university universite univ,north nord norte n,south sud sur s,east est este e,west ouest oeste w o"
)
_SYNONYMS = [group.split() for group in f"{_STREET_TYPES},{_OTHER_SHORT_FORMS}".split(",")]
_FORMS = {
    word: sorted({form for group in _SYNONYMS if word in group for form in group})
    for group in _SYNONYMS
    for word in group
}
STREET_TYPES = frozenset(re.split("[ ,]", _STREET_TYPES))
LINK_WORDS = frozenset(re.split(" ", "a and au aux d de del des du el en et l la las le les los of s the y"))
"""People leave these out and put them in, so a name need not have them."""
_CLOSE_SPELLING = 0.87


class MatchQuality(IntEnum):
    """How well a name matches, from best to worst."""

    WHOLE_NAME = 0
    WHOLE_WORDS = 1
    WORD_STARTS = 2
    INSIDE_WORDS = 3


def folded(text: str) -> str:
    """Lower case, without accents, and with single spaces for spaces and underscores.

    Hospitals' ids are made from this, so what it returns must not change.
    """
    if not text.isascii():
        text = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return " ".join(text.casefold().replace("_", " ").split())


def words_of(text: str) -> list[str]:
    """Without case, accents, ligatures or punctuation.

    >>> words_of("Sacré-Cœur de l’Île")
    ['sacre', 'coeur', 'de', 'l', 'ile']
    """
    return re.findall(r"\w+", folded(text).translate(_LETTERS))


def name_key(words: Iterable[str]) -> str:
    """Equal for the ways that one whole name is written.

    >>> name_key(words_of("St Jerome")) == name_key(words_of("Saint-Jérôme"))
    True
    """
    return "".join(min(_FORMS.get(word, [word]), key=len) for word in words)


class Matcher:
    """Names to search. A name matches if it has every word of the query, in any order, in full or in short."""

    def __init__(self, names: Iterable[str]) -> None:
        self._lines = [f" {' '.join(words_of(name))} \n" for name in names]
        self._text = "".join(self._lines)
        self._starts = [0, *accumulate(map(len, self._lines))]

    def fits(self, query: str) -> dict[int, MatchQuality]:
        """The position of each name that matches, in the names' order."""
        typed = words_of(query[:MOST_CHARACTERS])
        words = [word for word in typed if word not in LINK_WORDS] or typed
        if not words:
            return {}
        patterns = [_patterns(word) for word in sorted(set(words), key=lambda w: (w in _FORMS, -len(w)))]
        whole, fits = name_key(typed), {}
        for hit in re.finditer(f"(?:{patterns[0][MatchQuality.INSIDE_WORDS].pattern}).*", self._text):
            row = bisect_right(self._starts, hit.start()) - 1
            line = self._lines[row]
            if all(each[MatchQuality.INSIDE_WORDS].search(line) for each in patterns[1:]):
                worst = max(next(fit for fit in each if each[fit].search(line)) for each in patterns)
                fits[row] = MatchQuality.WHOLE_NAME if name_key(line.split()) == whole else worst
        return fits

    def respelled(self, query: str) -> str:
        """The query, with each word that no name has changed to one that is a slip of the finger away."""
        spelled = []
        for word in words_of(query[:MOST_CHARACTERS]):
            if len(word) > 4 and word.isalpha() and word not in self._text:
                alike = [each for each in self._vocabulary.get(word[0], ()) if abs(len(each) - len(word)) < 2]
                word = next(iter(get_close_matches(word, alike, 1, _CLOSE_SPELLING)), word)
            spelled.append(word)
        return " ".join(spelled)

    @cached_property
    def _vocabulary(self) -> dict[str, list[str]]:
        by_initial: dict[str, list[str]] = {}
        for word in set(self._text.split()):
            by_initial.setdefault(word[0], []).append(word)
        return by_initial


def matches(query: str, names: Iterable[str]) -> list[bool]:
    """Whether a filter box keeps each name. An empty box keeps them all.

    >>> matches("st jerome", ["HÔPITAL DE SAINT-JÉRÔME", "Hôpital du Sacré-Cœur"])
    [True, False]
    """
    names = list(names)
    kept = Matcher(names).fits(query) if query.strip() else range(len(names))
    return [row in kept for row in range(len(names))]


def _patterns(word: str) -> dict[MatchQuality, re.Pattern[str]]:
    """What finds one word of a query in a line. Each pattern finds all that those before it do."""
    spaced = " ?".join(word)  # "lassomption" finds "L'Assomption", and "johns" finds "John's".
    whole = f" (?:{'|'.join([spaced, *_FORMS.get(word, ())])}) "
    start = f"{whole}| {spaced}"
    # Chinese has no spaces and German joins its nouns, but two Latin letters are inside far too many words.
    inside = start if word.isascii() and word.isalpha() and len(word) < 4 else f"{start}|{word}"
    fits = (MatchQuality.WHOLE_WORDS, MatchQuality.WORD_STARTS, MatchQuality.INSIDE_WORDS)
    return dict(zip(fits, map(re.compile, (whole, start, inside)), strict=True))

"""The words that hospital lists use for levels."""

import re

from carecast.matching import folded

_LEVEL_WORDS = {
    1.0: "i 一 primary primaire primario community local",
    2.0: "ii 二 secondary secondaire secundario district",
    3.0: "iii 三 tertiary tertiaire terciario teaching university",
    4.0: "iv 四 quaternary quaternaire",
}
_LEVELS = {word: level for level, words in _LEVEL_WORDS.items() for word in words.split()}
_CLASSES = {"特": 0.4, "甲": 0.3, "a": 0.3, "乙": 0.2, "b": 0.2, "丙": 0.1, "c": 0.1}
_FILLER = re.compile(r"level|grade|class|tier|niveau|nivel|hospital|care|医院|[级級等\s-]")
_LEVEL = re.compile(rf"(\d{{1,3}}(?:[.,]\d+)?|{'|'.join(_LEVELS)})({'|'.join(_CLASSES)})?")


def parse_level(text: str) -> float | None:
    """A number, a word such as "tertiary", or a Chinese grade, whose class adds tenths.

    >>> [parse_level(text) for text in ("2", "Tertiary care", "三级甲等", "Grade II-B", "big")]
    [2.0, 3.0, 3.3, 2.2, None]
    """
    found = _LEVEL.fullmatch(_FILLER.sub("", folded(text)))
    if found is None:
        return None
    grade, class_ = found.groups()
    return round((_LEVELS.get(grade) or float(grade.replace(",", "."))) + _CLASSES.get(class_, 0.0), 6)

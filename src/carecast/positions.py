"""A position as someone types it, or pastes it from a map app."""

import re
import unicodedata

_MOST_CHARACTERS = 400
_SIGNS = str.maketrans("−–‐º˚′’‘″”“", "---°°'''\"\"\"")
_IN_LINK = re.compile(r"(?:^geo:|/@|[?&](?:q|query|ll|coordinate)=)(-?\d+\.\d+)(?:,|%2C)(-?\d+\.\d+)", re.I)
_NUMBER = r"\d{1,3}(?:[.,]\d+|\.)?"
_ANGLE = rf"([-+]?)({_NUMBER}) ?(?:° ?(?:({_NUMBER}) ?' ?(?:({_NUMBER}) ?(?:\"|'') ?)?)?)?"
_SIDE = "([NSEWO]|北纬|南纬|东经|西经)"
_BETWEEN = r"(?: ?[,;/] ?|(?<=\D) ?| )"
# A side of the globe goes after both angles, before both, or with neither.
_HALVES = (f"(){_ANGLE}()", f"(){_ANGLE}{_SIDE}", f"{_SIDE} ?{_ANGLE}()")
_PAIRS = [re.compile(f"{half}{_BETWEEN}(?<![.]){half}", re.I) for half in _HALVES]
_NORTH_OR_SOUTH = ("N", "S", "北纬", "南纬")
_NEGATIVE = ("S", "W", "O", "南纬", "西经")
"""O is "ouest" or "oeste"."""


def typed_position(text: str) -> tuple[float, float] | None:
    """Latitude and longitude, which may lie anywhere. None for text that is not clearly a position.

    >>> typed_position("45.5089, -73.5617"), typed_position("45.5089° N, 73.5617° W")
    ((45.5089, -73.5617), (45.5089, -73.5617))
    >>> typed_position("73°30′W 45°15′N"), typed_position("45,5 ; -73,5")
    ((45.25, -73.5), (45.5, -73.5))
    """
    text = _tidy(text)
    if link := _IN_LINK.search(text):
        return float(link[1]), float(link[2])
    found = next(filter(None, (pair.fullmatch(text.strip("()[] ")) for pair in _PAIRS)), None)
    if found is None:
        return None
    angles = dict(filter(None, (_angle(found.groups("")[:6], 0), _angle(found.groups("")[6:], 1))))
    return (angles[0], angles[1]) if len(angles) == 2 else None


def typed_angle(text: str, is_latitude: bool) -> float | None:
    """One coordinate in degrees. None for text that is none, or that names the other axis.

    >>> typed_angle("45.5° N", True), typed_angle("73°30′W", False), typed_angle("73°30′W", True)
    (45.5, -73.5, None)
    """
    axis, text = int(not is_latitude), _tidy(text)
    found = next(filter(None, (re.fullmatch(half, text, re.I) for half in _HALVES)), None)
    angle = _angle(found.groups(""), axis) if found else None
    return angle[1] if angle and angle[0] == axis else None


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text[:_MOST_CHARACTERS].translate(_SIGNS)).split())


def _angle(groups: tuple[str, ...], usual_axis: int) -> tuple[int, float] | None:
    """The axis, which is 0 for latitude, and the degrees, from the groups of one of `_HALVES`."""
    before, sign, *parts, after = groups
    side = (before + after).upper()
    degrees, minutes, seconds = (float(part.replace(",", ".") or 0) for part in parts)
    if max(minutes, seconds) >= 60 or (sign == "-" and side and side not in _NEGATIVE):
        return None
    size = degrees + minutes / 60 + seconds / 3600
    axis = int(side not in _NORTH_OR_SOUTH) if side else usual_axis
    return axis, -size if sign == "-" or side in _NEGATIVE else size

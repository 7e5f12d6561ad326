"""The street map as something to draw and to search."""

import re
from functools import cached_property
from typing import NamedTuple

import numpy as np

from carecast.errors import InputError
from carecast.hospitals.sphere import distance_m
from carecast.ragged import Array
from carecast.recommend.services import folded
from carecast.travel.answers import Place, Street
from carecast.travel.profiles import CLASSES, Trait
from carecast.travel.street_map import StreetMap

_SAME_PLACE_M = 2000
"""Things of one name that are further apart than this are listed apart, as two towns' High Streets are."""
_MOST_QUERY = 100


class _Names(NamedTuple):
    lines: str
    """Each text in use on a line of its own, after a space."""
    starts: Array
    texts: Array


def streets_in(
    streets: StreetMap, box: tuple[float, float, float, float], down_to: str, limit: int
) -> list[Street]:
    if down_to not in CLASSES:
        raise InputError(f"The road class must be one of: {', '.join(CLASSES)}.")
    (south, west, north, east), (low, left, high, right) = box, streets.box
    edges = np.flatnonzero(
        (streets.road_class <= CLASSES.index(down_to))
        & (high >= south)
        & (low <= north)
        & (right >= west)
        & (left <= east)
    )
    edges = edges[np.argsort(streets.road_class[edges], kind="stable")][: max(limit, 0)]
    return [
        Street(
            CLASSES[streets.road_class[edge]],
            streets.texts[streets.name[edge]] or None,
            streets.line(2 * edge),
        )
        for edge in edges.tolist()
    ]


class Gazetteer:
    def __init__(self, streets: StreetMap) -> None:
        self._streets = streets
        self._edges = np.flatnonzero((streets.name > 0) & (streets.traits & Trait.FERRY == 0))
        self._name = np.concatenate((streets.place_name, streets.name[self._edges]))

    @cached_property
    def _names(self) -> _Names:
        used = np.unique(self._name)
        lines = [f" {search_key(self._streets.texts[text])}\n" for text in used.tolist()]
        return _Names("".join(lines), np.cumsum([0, *map(len, lines)]), used)

    def find(self, query: str, limit: int) -> list[Place]:
        """Names that hold every word of `query`: whole matches first, then word starts, then the shortest."""
        wanted = search_key(query[:_MOST_QUERY])
        if not wanted:
            return []
        lines, starts, texts = self._names
        words = wanted.split()
        hits = [match.start() for match in re.finditer(f"{re.escape(max(words, key=len))}.*", lines)]
        ranked = []
        for line in (starts.searchsorted(hits, "right") - 1).tolist():
            name = lines[starts[line] : starts[line + 1] - 1]
            if all(word in name for word in words):
                inside = sum(f" {word}" not in name for word in words)
                ranked.append((name[1:] != wanted, inside, len(name), name, int(texts[line])))
        found: list[Place] = []
        for *_, text in sorted(ranked):
            if len(found) >= limit:
                break
            found += self._places(text, limit - len(found))
        return found

    def _places(self, text: int, limit: int) -> list[Place]:
        streets, places = self._streets, len(self._streets.place_name)
        rows = np.flatnonzero(self._name == text)
        marks, edges = rows[rows < places], self._edges[rows[rows >= places] - places]
        points = (streets.first_point[edges] + streets.first_point[edges + 1] - 1) // 2
        lat = np.concatenate((streets.place_lat[marks], streets.lat[points]))
        lon = np.concatenate((streets.place_lon[marks], streets.lon[points]))
        kinds = [streets.texts[kind] for kind in streets.place_kind[marks]] + ["street"] * len(edges)
        found: list[Place] = []
        left = np.ones(len(rows), bool)
        while left.any() and len(found) < limit:
            from_middle = distance_m(np.median(lat[left]), np.median(lon[left]), lat, lon)
            row = np.where(left, from_middle, np.inf).argmin()
            found.append(
                Place(streets.texts[text], kinds[row], round(lat[row].item(), 7), round(lon[row].item(), 7))
            )
            left &= distance_m(lat[row], lon[row], lat, lon) > _SAME_PLACE_M
        return found


def search_key(text: str) -> str:
    """Without case, accents or punctuation."""
    return " ".join(re.findall(r"\w+", folded(text)))

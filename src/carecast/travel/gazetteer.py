"""Find towns, regions, hospitals, streets and landmarks by name or by address."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from carecast.hospitals import Hospitals
from carecast.hospitals.sphere import distance_m
from carecast.matching import MOST_CHARACTERS, Matcher, MatchQuality, name_key, words_of
from carecast.positions import typed_position
from carecast.travel.addresses import provinces_of, read_address
from carecast.travel.answers import Place
from carecast.travel.profiles import Trait
from carecast.travel.street_map import StreetMap
from carecast.travel.towns import towns_near

_SAME_PLACE_M = 2000
"""Things of one name that are further apart than this are listed apart, as two towns' High Streets are."""
_IN_TOWN_M = 20_000
_MOST_CANDIDATES = 200
_LIKELY_TOWNS = 2000
"""Only so many are also known by their other names, and only the first few say which country this is."""


class Gazetteer:
    def __init__(self, hospitals: Hospitals, streets: StreetMap | None, within_km: float) -> None:
        """Towns are those within `within_km` of a hospital."""
        towns = towns_near(hospitals, within_km)
        self._countries = {town.countrycode for town in towns[:10]}
        self._places = [Place(town.name, "town", town.latitude, town.longitude) for town in towns]
        self._towns: dict[str, list[int]] = {}
        for row, town in enumerate(towns):
            self._towns.setdefault(name_key(words_of(town.name)), []).append(row)
        other_names: dict[str, list[int]] = {}
        for row, town in enumerate(towns[:_LIKELY_TOWNS]):
            # Those in capitals are airports' codes.
            for key in {name_key(words_of(name)) for name in town.alternatenames if not name.isupper()}:
                other_names.setdefault(key, []).append(row)
        self._towns = other_names | self._towns
        self._towns.pop("", None)
        names = [town.name for town in towns]

        offered = [hospital for hospital in hospitals if hospital.offered]
        regions: dict[str, list[tuple[float, float]]] = {}
        for hospital in offered:
            regions.setdefault(hospital.region or "", []).append(hospital.point)
        for region, points in regions.items():
            # Where a town has the name, its centre is the better guess.
            if region and name_key(words_of(region)) not in self._towns:
                self._places.append(Place(region, "region", *np.median(points, axis=0).tolist()))
                names.append(region)
        self._places += [Place(each.name, "hospital", *each.point) for each in offered]
        names += [f"{each.name} {each.address or ''} {each.region or ''}" for each in offered]

        self._map = _MapNames(streets) if streets else None
        self._matcher = Matcher(names + (self._map.names if self._map else []))

    def find(self, query: str, limit: int) -> list[Place]:
        if position := typed_position(query):
            return [Place("{:.5f}, {:.5f}".format(*position), "position", *position)][:limit]
        query = query[:MOST_CHARACTERS]
        found = self._named(query, limit) or self._at_address(query, limit)
        return found or self._named(self._matcher.respelled(query), limit)

    def _named(self, query: str, limit: int) -> list[Place]:
        fits = self._matcher.fits(query)
        for row in self._towns.get(name_key(words_of(query)), ()):
            fits.setdefault(row, MatchQuality.WHOLE_WORDS)  # By one of its other names.
        return list(islice(self._distinct(sorted(fits, key=lambda row: (fits[row], row))), max(limit, 0)))

    def _distinct(self, rows: list[int]) -> Iterator[Place]:
        """The map has many of the towns and hospitals too."""
        listed: dict[str, list[Place]] = {}
        for row in rows:
            on_map = row - len(self._places)
            for place in self._map.places(on_map) if self._map and on_map >= 0 else [self._places[row]]:
                namesakes = listed.setdefault(name_key(words_of(place.name)), [])
                if all(_apart_m(place, other) > _SAME_PLACE_M for other in namesakes):
                    namesakes.append(place)
                    yield place

    def _at_address(self, query: str, limit: int) -> list[Place]:
        """The street if it is in the town, and then the town. The map has no house numbers."""
        provinces = frozenset().union(*map(provinces_of, self._countries))
        address = read_address(query, self._towns, provinces)
        towns = [self._places[row] for key in address.towns for row in self._towns[key]]
        streets = [
            place
            for street in address.streets[:3]
            for place in self._named(street, _MOST_CANDIDATES if towns else limit)
            if place.kind not in ("town", "region")
            and (not towns or min(_apart_m(place, town) for town in towns) <= _IN_TOWN_M)
        ]
        return list(dict.fromkeys(streets[: max(limit - len(towns), 1)] + towns))[:limit]


class _MapNames:
    """The names on a street map, shortest first."""

    def __init__(self, streets: StreetMap) -> None:
        self._streets = streets
        self._edges = np.flatnonzero((streets.name > 0) & (streets.traits & Trait.FERRY == 0))
        self._name = np.concatenate((streets.place_name, streets.name[self._edges]))
        self._texts = sorted(np.unique(self._name).tolist(), key=lambda text: len(streets.texts[text]))
        self.names = [streets.texts[text] for text in self._texts]

    def places(self, position: int) -> Iterator[Place]:
        """One for each cluster of the things that have the name at `position`."""
        streets, places = self._streets, len(self._streets.place_name)
        rows = np.flatnonzero(self._name == self._texts[position])
        marks, edges = rows[rows < places], self._edges[rows[rows >= places] - places]
        points = (streets.first_point[edges] + streets.first_point[edges + 1] - 1) // 2
        lat = np.concatenate((streets.place_lat[marks], streets.lat[points]))
        lon = np.concatenate((streets.place_lon[marks], streets.lon[points]))
        kinds = [streets.texts[kind] for kind in streets.place_kind[marks]] + ["street"] * len(edges)
        left = np.ones(len(rows), bool)
        while left.any():
            from_middle = distance_m(np.median(lat[left]), np.median(lon[left]), lat, lon)
            row = np.where(left, from_middle, np.inf).argmin()
            yield Place(
                self.names[position], kinds[row], round(lat[row].item(), 7), round(lon[row].item(), 7)
            )
            left &= distance_m(lat[row], lon[row], lat, lon) > _SAME_PLACE_M


def _apart_m(one: Place, other: Place) -> float:
    return float(distance_m(one.lat, one.lon, other.lat, other.lon))

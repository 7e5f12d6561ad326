"""Hospitals from GeoJSON, a table or an OpenStreetMap extract, in the order of the source."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import msgspec
import numpy as np
import polars as pl
import shapely

from carecast.errors import InputError, Message, Option, Private
from carecast.hospitals import Hospital, Hospitals
from carecast.hospitals.outlines import area_m2
from carecast.matching import folded
from carecast.readers.columns import HOSPITALS
from carecast.readers.geojson import Feature, features_of, is_geojson, read_geojson
from carecast.readers.hospital_places import centre_of, misplaced, outline_of
from carecast.readers.hospital_table import Unplaced, read_hospital_rows
from carecast.readers.osm_tags import OUT_OF_USE, is_out_of_use, with_osm_tags
from carecast.recommend.hours import parse_hours
from carecast.recommend.services import EMERGENCY, GENERAL, service_name, sounds_narrow
from carecast.tabular.datum import Datum, to_wgs84
from carecast.tabular.formats import is_pbf
from carecast.tabular.names import key, listing
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import Harmless, Report
from carecast.tabular.sources import DatabaseSource, FrameSource, Origin, Source, origins

MAX_HOSPITALS = 100_000

_AS_GIVEN = ("radius_m", "level", "doctors", "capacity", "opening_hours", "phone", "address", "region")
FIELDS = ("id", "name", "lat", "lon", "outline", "services", "emergency", *_AS_GIVEN)
_ALL_ROUND = {EMERGENCY, GENERAL, "trauma", "surgery", "general surgery", "intensive", "intensive care"}
_NAMELESS = "Some hospitals have no name"
_NAME_REMEDY = Message(
    " If the names are in another property, pass ", Option("columns", {"name": "THEIRS"}), "."
)
_GUARD = re.compile(r"^'(?=[-+=@])")
"""Keeps a spreadsheet from taking a cell, such as a phone number, for a formula."""


@dataclass
class _Row:
    place: str
    values: dict[str, Any]
    geometry: shapely.Geometry


def read_hospitals(
    source: Source,
    options: ReadOptions | None = None,
    unplaced: Unplaced = False,
    known: Collection[str] = (),
) -> tuple[Hospitals, Report]:
    """A hospital that cannot be placed is an error, unless `unplaced` allows it: it would never be recommended.

    `known` are the ids of those whose positions the caller has already.
    """
    options, report = options or ReadOptions(), Report()
    rows = [row for origin in origins(source) for row in _rows(origin, options, report, unplaced)]
    mapped = [row for row in rows if not row.geometry.is_empty]
    if mapped and (fault := misplaced(shapely.bounds([row.geometry for row in mapped]), options.timezone)):
        raise InputError(fault[1], source=mapped[fault[0]].place)
    remarks: dict[str, list[str]] = {}
    placed: dict[Hospital, str] = {}
    for row in rows:
        placed.setdefault(_hospital(row, options.source_datum, remarks), row.place)
    report.reject(Harmless("exact duplicate"), len(rows) - len(placed))
    hospitals = _with_ids(placed, report)
    if names := [each.name for each in hospitals if not each.placed and each.id not in known]:
        report.note(
            "With no position, these are never shown or offered to patients",
            Private(f": {listing(names, 3)}"),
            ". Their own reports, board and beds need none. To offer one, give it lat and lon.",
        )
    for remark, names in remarks.items():
        report.note(
            remark, Private(f": {listing(names, 3)}"), ".", _NAME_REMEDY if remark == _NAMELESS else ""
        )
    return Hospitals(hospitals), report


def as_table(hospitals: Hospitals | list[Hospital]) -> pl.DataFrame:
    """A table that reads back as the same hospitals."""
    columns = {name: [getattr(hospital, name) for hospital in hospitals] for name in FIELDS}
    columns["outline"] = list(shapely.to_wkt(shapely.from_wkb(columns["outline"]), rounding_precision=-1))
    return pl.DataFrame(columns, strict=False)


def _rows(origin: Origin, options: ReadOptions, report: Report, unplaced: Unplaced) -> list[_Row]:
    features = _features(origin, options, report)
    if features is None:
        table = read_hospital_rows(origin, options, unplaced=unplaced)
    elif features:
        table = read_hospital_rows(
            FrameSource(_properties(features, options), origin.name), options, features=True
        )
        table.report.forms = []
    else:
        raise InputError("There are no hospitals in it.", source=origin.name)
    if table.frame.height > MAX_HOSPITALS:
        raise InputError(f"The limit is {MAX_HOSPITALS:,} hospitals. Keep one region's.", source=origin.name)
    report.add(table.report)
    rows = []
    for values in table.frame.iter_rows(named=True):
        values |= {name: _GUARD.sub("", text) for name, text in values.items() if isinstance(text, str)}
        if features is None:
            place, geometry = f"{origin.name}, row {values['row']}", None
        else:
            feature = features[values["position"]]
            if is_out_of_use(feature.properties):
                report.reject(OUT_OF_USE, 1)
                continue
            place, geometry = f"{origin.name}, feature {values['position'] + 1}", feature.geometry
            values["id"] = values["id"] or _text(feature.id)
        if features is None and values["lat"] is None and not values["outline"]:
            geometry = shapely.Point()  # The table's reader has allowed it.
        elif geometry is None or geometry.is_empty:
            geometry = _written_geometry(values, place)
        rows.append(_Row(place, values, geometry))
    if not rows:
        raise InputError("There are no hospitals in use in it.", source=origin.name)
    return rows


def _features(origin: Origin, options: ReadOptions, report: Report) -> list[Feature] | None:
    """The features of a map file or a GeoDataFrame. None for a table."""
    if isinstance(origin, DatabaseSource):
        return None
    if isinstance(origin, FrameSource):
        geojson = getattr(origin.table, "__geo_interface__", origin.table)
        is_features = isinstance(geojson, Mapping) and str(geojson.get("type")).startswith("Feature")
        return features_of([geojson], origin.name) if is_features else None
    if is_pbf(origin):
        from carecast.readers.osm_hospitals import read_osm_features

        features, left_out = read_osm_features(origin)
        report.add(Report(rows=left_out.total(), rejected=left_out, forms=["OpenStreetMap extract"]))
        return features
    if not is_geojson(origin):
        return None
    report.add(Report(forms=["GeoJSON"]))
    return read_geojson(origin, options.encoding)


def _properties(features: list[Feature], options: ReadOptions) -> pl.DataFrame:
    """The properties that mean something to us. A country's features have thousands of other tags."""
    tagged = [with_osm_tags(feature.properties) for feature in features]
    names = list(dict.fromkeys(name for tags in tagged for name in tags))
    asked = {key(name) for name in (*options.columns.values(), *(c.column for c in options.conditions))}
    if asked <= {key(name) for name in names}:  # Otherwise the error should list them all.
        # Each feature has had its own OpenStreetMap spellings read, which one column for all would undo.
        ours = [name for name in names if ":" not in name]
        wanted = {name for column in HOSPITALS.aliases for name in HOSPITALS.matches(column, ours)}
        names = [name for name in names if name in wanted or key(name) in asked]
    columns = {"feature": pl.Series(range(len(features)))}
    for name in names:
        values = [tags.get(name) for tags in tagged]
        decimals = all(value is None or type(value) in (int, float) for value in values) and any(
            isinstance(value, float) and not value.is_integer() for value in values
        )
        columns[name] = (
            pl.Series(values, dtype=pl.Float64)
            if decimals
            else pl.Series(map(_text, values), dtype=pl.String)
        )
    return pl.DataFrame(columns)


def _text(value: Any) -> str | None:
    if isinstance(value, list | tuple):
        return ";".join(map(str, value)) or None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None or value != value else str(value).strip() or None


def _written_geometry(values: dict[str, Any], place: str) -> shapely.Geometry:
    """The outline cell, as WKT, GeoJSON or a database's hexadecimal WKB; or else the point."""
    if text := values["outline"]:
        text = re.sub(r"^SRID=\d+;", "", text)
        parse = {"{": shapely.from_geojson, "0": shapely.from_wkb}.get(text[0], shapely.from_wkt)
        try:
            geometry = shapely.force_2d(parse(text))
        except shapely.errors.ShapelyError:
            raise InputError(
                "The outline cannot be read. Write it as WKT, such as POLYGON ((lon lat, ...)), with each "
                "ring closed.",
                source=place,
            ) from None
        if not geometry.is_empty:
            return geometry
    if values["lat"] is None or values["lon"] is None:
        raise InputError(
            "This hospital has no position. Give it a point or an outline, or delete it.", source=place
        )
    return shapely.Point(values["lon"], values["lat"])


def _hospital(row: _Row, datum: Datum, remarks: dict[str, list[str]]) -> Hospital:
    """Its id is empty where the source has none."""
    values, geometry = row.values, row.geometry
    if datum != "wgs84":
        geometry = shapely.transform(
            geometry, lambda xy: np.column_stack(to_wgs84(xy[:, 1], xy[:, 0], datum)[::-1])
        )
    outline, repaired = outline_of(geometry)
    if outline is not None and any(p.bounds[2] - p.bounds[0] > 180 for p in shapely.get_parts(outline)):
        raise InputError(
            "The outline crosses the 180th meridian. Split it there into two parts.", source=row.place
        )
    centre = None if geometry.is_empty else centre_of(geometry if outline is None else outline)
    services = [service_name(part) for text in values["services"] or () for part in text.split("/") if part]
    emergency = values["emergency"]
    if EMERGENCY in services and emergency is None:
        emergency = True
    # An emergency department takes all comers, unless the list names what it is for.
    if _ALL_ROUND.issuperset(services):
        services.insert(0, GENERAL)
    hospital = Hospital(
        id=values["id"] or "",
        name=" ".join((values["name"] or "").replace("\0", " ").split()) or "Unnamed hospital",
        lat=None if centre is None else centre.y,
        lon=None if centre is None else centre.x,
        outline=None if outline is None else outline.wkb,
        area_m2=None if outline is None or centre is None else area_m2(outline, centre.y),
        services=tuple(dict.fromkeys(name for name in services if name != EMERGENCY)),
        emergency=emergency,
        **{name: values[name] for name in _AS_GIVEN},
    )
    noteworthy = {
        _NAMELESS: not values["name"],
        "An outline that crossed itself or overlapped was repaired": repaired and outline is not None,
        "An outline that encloses nothing is taken as a point": repaired and outline is None,
        "Opening hours that are not in OpenStreetMap's syntax, such as Mo-Fr 08:00-18:00, are taken as "
        "unknown": hospital.opening_hours and parse_hours(hospital.opening_hours) is None,
        "With no services given, these are ranked as general hospitals, though their names suggest a "
        "specialist or a health centre": hospital.placed
        and not values["services"]
        and sounds_narrow(hospital.name),
    }
    for remark, applies in noteworthy.items():
        if applies:
            remarks.setdefault(remark, []).append(values["name"] or values["id"] or row.place.split(", ")[-1])
    return hospital


def _with_ids(placed: dict[Hospital, str], report: Report) -> list[Hospital]:
    """Give an id to those with none. It comes from the name, and the position if need be, never from the order."""
    taken: dict[str, str] = {}
    for hospital, place in placed.items():
        if hospital.id in taken:
            raise InputError(
                Private(f'The id "{hospital.id}" is also at {taken[hospital.id]}', "An id is repeated"),
                ". Give each hospital its own id, and join the parts of one campus in a MultiPolygon.",
                source=place,
            )
        if hospital.id:
            taken[hospital.id] = place
    uses = Counter([*taken, *(_slug(hospital.name) for hospital in placed if not hospital.id)])
    hospitals, made = [], []
    for hospital, place in placed.items():
        if not hospital.id:
            stem = _slug(hospital.name)
            if uses[stem] > 1:
                stem += "-" + _digest("{:.5f},{:.5f}".format(*hospital.point))
            uses[stem] += stem in taken
            id_ = stem if stem not in taken else f"{stem}-{uses[stem] + 1}"
            taken[id_] = place
            made.append(id_)
            hospital = msgspec.structs.replace(hospital, id=id_)
        hospitals.append(hospital)
    if made:
        report.note(
            f"{len(made):,} of the hospitals had no id, and got one from the name",
            Private(f", such as {made[0]}"),
            ". Series and visits must use these ids.",
        )
    return hospitals


def _slug(name: str) -> str:
    plain = folded(name)
    slug = "-".join(re.findall("[a-z0-9]+", plain))
    if slug and len(slug) <= 60 and not any(letter.isalnum() and not letter.isascii() for letter in plain):
        return slug
    return f"{slug[:50].strip('-') or 'hospital'}-{_digest(plain)}"


def _digest(text: str) -> str:
    return blake2b(text.encode(), digest_size=3).hexdigest()

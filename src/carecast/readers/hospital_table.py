"""The rows of a hospitals table, or features' properties, under our names and with our types."""

from collections.abc import Collection
from functools import partial
from typing import Any

import polars as pl

from carecast.errors import Option, Private
from carecast.positions import typed_angle
from carecast.readers.columns import HOSPITALS, KINDS
from carecast.readers.hospital_levels import parse_level
from carecast.tabular.cells import NOTHING, as_ids, as_text, composed
from carecast.tabular.formats import load
from carecast.tabular.names import listing, map_columns, missing_column
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import ParsedTable
from carecast.tabular.several import read_each
from carecast.tabular.sheet import NOTE_ROW, Screen, check_usable
from carecast.tabular.sources import Origin, Source, origins

_TYPES: dict[str, Any] = {
    "position": pl.Int64,
    "row": pl.Int64,
    **dict.fromkeys(("id", "name"), pl.String),
    **dict.fromkeys(("lat", "lon", "radius_m", "level", "doctors", "capacity"), pl.Float64),
    "services": pl.List(pl.String),
    "emergency": pl.Boolean,
    **dict.fromkeys(("outline", "opening_hours", "phone", "address", "region"), pl.String),
}
SCHEMA = pl.Schema(_TYPES)
"""`position` counts the source's rows from 0, those left out too, and `row` is the number that an editor shows.
`outline` is the cell's text, such as WKT. What the source lacks is null."""

Unplaced = bool | Collection[str]
"""Which hospitals may lack a position: none (False), all but only together (True), or those with these ids."""

_YES = ("yes", "y", "true", "t", "1", "oui", "vrai", "si", "sí", "ja", "wahr", "x", "是", "有")
_NO = ("no", "n", "false", "f", "0", "non", "faux", "nein", "falsch", "否", "无")


def read_hospital_rows(
    source: Source, options: ReadOptions, *, features: bool = False, unplaced: Unplaced = False
) -> ParsedTable:
    """One row a hospital, with the columns of `SCHEMA`. Coordinates are as written, in `options.source_datum`.

    A row with no name, or with no usable position, is an error: a hospital that went missing unnoticed would
    never be recommended. With `features` the rows are properties, and the caller sees to names and positions.
    """
    parts, report = read_each(
        origins(source), partial(_read_one, features=features, unplaced=unplaced), options
    )
    return ParsedTable(pl.concat(part.frame for part in parts), report)


def _read_one(origin: Origin, options: ReadOptions, features: bool, unplaced: Unplaced) -> ParsedTable:
    sheet = load(origin, options, KINDS)
    screen = Screen(sheet, options)
    mapping = {
        ours: names[0]
        for ours, names in map_columns(HOSPITALS, sheet.header, options.columns, sheet.source).items()
    }
    places = [mapping[ours] for ours in ("lat", "lon", "outline") if ours in mapping]
    if not features:
        needs_point = "outline" not in mapping and (places or unplaced is False)
        for ours in ("name", *(("lat", "lon") if needs_point else ())):
            if ours not in mapping:
                raise missing_column(ours, HOSPITALS, sheet.header, sheet.source)
    position = pl.int_range(sheet.frame.height, eager=True)
    typed = {name: sheet.repeat(None, kind) for name, kind in SCHEMA.items()}
    typed |= {"position": position, "row": position + sheet.first_row}
    for ours, theirs in mapping.items():
        typed[ours] = _typed(screen, ours, theirs)
    if not features:
        cells = [as_text(sheet.frame[theirs]).is_null().alias(theirs) for theirs in dict.fromkeys(places)]
        blank = pl.select(pl.all_horizontal(typed["name"].is_not_null(), *cells)).to_series()
        if isinstance(unplaced, bool):
            blank &= unplaced and all(each.all() for each in cells)
        elif places:
            blank &= typed["id"].is_in(list(unplaced)).fill_null(False)
        _check_rows(screen, typed, mapping, blank)
    check_usable(screen.report)
    screen.report.columns = mapping
    if not features:
        screen.note_unused(mapping.values())
    return ParsedTable(screen.kept(column.alias(name) for name, column in typed.items()), screen.report)


def _typed(screen: Screen, ours: str, theirs: str) -> pl.Series:
    column = screen.sheet.frame[theirs]
    if ours == "id":
        return as_ids(column, screen.sheet.source)
    text = composed(as_text(column))
    text = text.set(text.str.contains(NOTHING).fill_null(False) & (text != "无").fill_null(False), None)
    if ours == "services":
        parts = (
            text.str.normalize("NFKC")
            .str.to_lowercase()
            .str.strip_chars_end(".")
            .str.replace_all(
                r"""^\['|'\]$|', '|[{}\[\]"]""", ","
            )  # An array, as PostgreSQL, JSON or Python writes it.
            .str.extract_all(r"[^;,|、，；\s](?:[^;,|、，；]*[^;,|、，；\s])?")
        )
        return parts.list.unique(maintain_order=True)
    if ours == "emergency":
        meanings = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)
        values = text.str.to_lowercase().replace_strict(meanings, default=None, return_dtype=pl.Boolean)
    elif SCHEMA[ours] == pl.Float64:
        values = screen.numbers(theirs, grouped=ours not in ("lat", "lon", "level")).values
        if ours in ("lat", "lon"):
            angles = [
                cell and typed_angle(cell, is_latitude=ours == "lat")
                for cell in text.filter(values.is_null())
            ]
            return values.clone().scatter(values.is_null().arg_true(), pl.Series(angles, dtype=pl.Float64))
        if ours == "level":
            worded = [None if cell is None else parse_level(cell) for cell in text]
            values = values.fill_null(pl.Series(worded, dtype=pl.Float64))
        values = values.set((values < 0).fill_null(False), None)
    else:
        return text
    unknown = screen.among_kept(values.is_null() & text.is_not_null() & (text != theirs))
    if unknown.any():
        examples = listing(text.filter(unknown).unique(maintain_order=True).head(3).to_list())
        screen.report.note(
            Private(f'"{theirs}"', "A column"),
            f" is taken as unknown in {unknown.sum():,} of the rows",
            Private(f", where it says {examples}"),
            ".",
        )
    return values


def _check_rows(
    screen: Screen, typed: dict[str, pl.Series], mapping: dict[str, str], unplaced: pl.Series
) -> None:
    lat, lon = typed["lat"], typed["lon"]
    no_position = typed["outline"].is_null() & (lat.is_null() | lon.is_null()) & ~unplaced
    screen.drop_non_records(no_position | typed["name"].is_null())
    # Units under the header and remarks under the table have neither a name nor a position.
    screen.leave_out(
        no_position & typed["name"].is_null() & lat.is_null() & lon.is_null(), "no name and no position"
    )
    alone = screen.sheet.frame.select(pl.sum_horizontal(pl.all().is_not_null()) == 1).to_series()
    below = typed["position"] > (screen.among_kept(~no_position).arg_true().max() or 0)
    remark = typed["name"].str.contains(r"(?i)^(?:source|note|remar|generated|exported|printed|end of|\*|#)")
    screen.leave_out(no_position & alone & below & remark, NOTE_ROW)
    screen.refuse(
        typed["name"].is_null(), mapping["name"], "This hospital has no name. Add one, or delete the row."
    )
    screen.refuse(
        no_position,
        mapping.get("lat" if screen.among_kept(no_position & lat.is_null()).any() else "lon"),
        "This hospital has no position that can be read. Write it in decimal degrees, or delete the row.",
    )
    screen.refuse(
        (lat.abs() > 90) & (lat.abs() <= 180) & (lon.abs() <= 90),
        mapping.get("lat"),
        "The latitude is beyond 90°, so latitude and longitude look swapped. Exchange them with ",
        Option("columns"),
        ".",
    )
    screen.refuse(
        (lat.abs() > 90) | (lon.abs() > 180) | ((lat == 0) & (lon == 0)),
        mapping.get("lon" if (lon.abs() > 180).any() and not (lat.abs() > 90).any() else "lat"),
        "The position is out of range, or is (0, 0). Write it in decimal degrees, not in a projection's metres.",
    )
    screen.refuse_faults()

"""Add, edit and retire a workspace's hospitals.

The list only grows, because the stored presence state names a hospital by its position in it.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import shapely
from msgspec.structs import asdict, replace

from carecast.errors import InputError, Message, Option, some_of
from carecast.hospitals import Hospital, Hospitals
from carecast.hospitals.sphere import distance_m
from carecast.inputs.pings.watched import note_change
from carecast.readers.hospitals import FIELDS, read_hospitals
from carecast.recommend.hours import parse_hours
from carecast.store.store import Store
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import Report
from carecast.tabular.sources import FrameSource, Source
from carecast.travel.storage import off_the_roads, open_travel
from carecast.workspace.hospital_ids import check_known
from carecast.workspace.travel import refresh_travel

_PLACE = ("lat", "lon", "outline", "area_m2")
_SAME_SPOT_M = 1.0
_LONELY_M = 1_000_000
"""A hospital this far from all others has a wrong sign or digit, more often than not."""

ById = dict[str, Hospital]


@dataclass
class Changes:
    hospitals: list[tuple[Hospital | None, Hospital]]
    """Each one that changed, as it was and as it is."""
    notes: list[str] = field(default_factory=list)


class Registry:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, values: Mapping[str, str]) -> Changes:
        """`values` are the cells of one row of a hospitals table."""
        if not values.get("name") or bool(values.get("lat")) != bool(values.get("lon")):
            raise InputError(
                "A hospital needs name=. To be offered to patients, it needs lat= and lon=, or outline=."
            )
        new, report = _read_cells(self._store, values)

        def add(registry: ById) -> list[Hospital]:
            if registry.get(new.id, new) != new:
                remedy = "reinstate" if registry[new.id].retired else "edit"
                raise InputError(
                    f'The id "{new.id}" is taken. Give another id=, or use carecast hospitals {remedy}.'
                )
            return [new]

        return _change(self._store, add, report.notes)

    def edit(self, hospital_id: str, values: Mapping[str, str]) -> Changes:
        """An empty value clears its field."""
        if values.get("id", hospital_id) != hospital_id:
            raise InputError(
                "An id cannot change, since the history is kept under it. Change the name instead."
            )

        def edit(registry: ById) -> list[Hospital]:
            old = _known(registry, hospital_id)
            needed = {"id": old.id, "name": old.name, "lat": "", "lon": ""}
            needed |= {"lat": repr(old.lat), "lon": repr(old.lon)} if old.placed else {}
            return [_merged(old, _read_cells(self._store, {**needed, **values})[0], values)]

        return _change(self._store, edit)

    def set_retired(self, hospital_ids: Collection[str], retired: bool) -> Changes:
        return _change(
            self._store,
            lambda registry: [replace(_known(registry, id_), retired=retired) for id_ in hospital_ids],
        )

    def sync(
        self,
        source: Source,
        options: ReadOptions,
        *,
        retire_missing: bool = False,
        dry_run: bool = False,
    ) -> Changes:
        """Add and edit by id. A field that the source has no column for stays as it is."""
        with self._store.read() as session:
            unplaced = [hospital.id for hospital in session.hospitals if not hospital.placed]
            placed = set(session.hospitals.ids).difference(unplaced)
        options = options.over(ReadOptions(timezone=self._store.region.timezone))
        listed, report = read_hospitals(source, options, unplaced, placed)
        listed_ids = set(listed.ids)

        def sync(registry: ById) -> list[Hospital]:
            missing = [old for old in registry.values() if old.id not in listed_ids and not old.retired]
            changed = [_merged(registry[h.id], h, report.columns) if h.id in registry else h for h in listed]
            if retired := [hospital.id for hospital in changed if hospital.retired]:
                report.note(
                    f"Still retired: {some_of(retired)}. To bring one back: carecast hospitals reinstate ID"
                )
            if retire_missing:
                return changed + [replace(old, retired=True) for old in missing]
            _refuse_renames([new for new in listed if new.id not in registry], Hospitals(missing))
            if missing:
                ids = [old.id for old in missing]
                report.note(
                    Message(
                        f"Not in the file, and kept: {some_of(ids)}. To retire them, pass ",
                        Option("retire_missing", True),
                        ".",
                    )
                )
            return changed

        changes = _change(self._store, sync, dry_run=dry_run)
        changes.notes[:0] = report.left_out() + report.notes
        return changes


def _change(
    store: Store,
    changed: Callable[[ById], Iterable[Hospital]],
    notes: Iterable[str] = (),
    dry_run: bool = False,
) -> Changes:
    with store.read() as session:
        before = session.hospitals
    after = _applied(before, changed)
    told = list(notes)
    if not dry_run and (differences := _differences(before, after)):
        # Routes can take minutes. They come first, so that no writer waits and no server finds them missing.
        placed = [
            after.ids.index(new.id)
            for old, new in differences
            if not old or (old.lat, old.lon) != (new.lat, new.lon)
        ]
        told += off_the_roads(open_travel(store.folder, after), placed)
        with store.write() as session:
            before = session.hospitals
            after = _applied(before, changed)
            note_change(session, before, after)
            session.save_hospitals(after)
        refresh_travel(store)
    return Changes(_differences(before, after), told)


def _applied(before: Hospitals, changed: Callable[[ById], Iterable[Hospital]]) -> Hospitals:
    registry = dict(zip(before.ids, before, strict=True))
    after = Hospitals((registry | {new.id: new for new in changed(registry)}).values())
    if all(hospital.retired for hospital in after):
        raise InputError("That would leave no hospital to offer. Add the new one first.")
    for old, new in _differences(before, after):
        if old is None or (old.lat, old.lon) != (new.lat, new.lon):
            _refuse_stray(new, before, after)
    return after


def _differences(before: Hospitals, after: Hospitals) -> list[tuple[Hospital | None, Hospital]]:
    was = [*before, *[None] * (len(after) - len(before))]
    return [(old, new) for old, new in zip(was, after, strict=True) if old != new]


def _known(registry: ById, hospital_id: str) -> Hospital:
    check_known([hospital_id], registry)
    return registry[hospital_id]


def _read_cells(store: Store, values: Mapping[str, str]) -> tuple[Hospital, Report]:
    """A file's unreadable cell is taken as unknown. One that was typed is a mistake, and must not erase a value."""
    if unknown := [name for name in values if name not in FIELDS]:
        raise InputError(f'A hospital has no "{unknown[0]}". Its fields are: {", ".join(FIELDS)}.')
    row = pl.DataFrame({name: pl.Series([text or None], dtype=pl.String) for name, text in values.items()})
    options = ReadOptions(timezone=store.region.timezone)
    (hospital,), report = read_hospitals(FrameSource(row, "The hospital"), options, unplaced=True)
    for name, text in values.items():
        value = getattr(hospital, name)
        if text and (value is None or (name == "opening_hours" and parse_hours(value) is None)):
            raise InputError(f'"{text}" cannot be read as {name}. See docs/hospitals.md for its form.')
    return hospital, report


def _merged(old: Hospital, new: Hospital, given: Collection[str]) -> Hospital:
    """`old`, with the fields of `new` that were given, or that follow from those."""
    blank = asdict(Hospital(id="", name=""))
    fields = {name: value for name, value in asdict(new).items() if name in given or value != blank[name]}
    if new.outline is not None or "outline" in given:
        same = old.outline is not None and old.outline == new.outline
        fields |= {name: getattr(old if same else new, name) for name in _PLACE}
    elif (
        old.outline is not None
        and "lat" in fields
        and not shapely.intersects_xy(shapely.from_wkb(old.outline), *new.point[::-1])
    ):
        raise InputError(
            f"The new position of {old.id} is outside its outline. Give the new outline too, or an empty one."
        )
    return replace(old, **fields)


def _refuse_stray(new: Hospital, before: Hospitals, after: Hospitals) -> None:
    nearest_m = np.fmin.reduce(distance_m(*new.point, before.lat, before.lon))
    company = distance_m(*new.point, after.lat, after.lon) <= _LONELY_M
    if nearest_m > _LONELY_M and company.sum() == 1:
        raise InputError(
            f"{new.name} would be {nearest_m / 1000:,.0f} km from the nearest hospital. Check the order and the "
            "signs of lat and lon. A region that far away needs a workspace of its own."
        )


def _refuse_renames(added: list[Hospital], missing: Hospitals) -> None:
    """An id that is made from the name changes with it. The hospital would be listed twice, once with no history."""
    for new in added if len(missing) else ():
        away_m = np.nan_to_num(distance_m(*new.point, missing.lat, missing.lon), nan=np.inf)
        if away_m.min() < _SAME_SPOT_M:
            old = missing[int(away_m.argmin())]
            raise InputError(
                f'{new.name} is new, but stands where {old.name} does. If they are one hospital, give it the id "'
                f'{old.id}" in the file. If it replaces the other, pass ',
                Option("retire_missing", True),
                ".",
            )

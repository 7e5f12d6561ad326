"""A workspace's standard measures, as a table or as a review of one period."""

from collections.abc import Sequence
from datetime import date, datetime, time

import polars as pl

from carecast.errors import InputError, Private
from carecast.measures.review import Review, review
from carecast.measures.standard import WHOLE, check_choices, first_day
from carecast.measures.table import performance_table
from carecast.products.performance import stored_waits, tallies_at
from carecast.store.store import Store


class Performance:
    """Of some hospitals or all, as known at `now`."""

    def __init__(
        self, store: Store, now: datetime, by: str, split: str | None, hospitals: Sequence[str] | None
    ) -> None:
        check_choices(by, split)
        self._store, self._now, self._by, self._split = store, now, by, split
        with store.read() as session:
            self._names = {hospital.id: hospital.name for hospital in session.hospitals}
            given = [hospitals] if isinstance(hospitals, str) else hospitals
            self._ids = list(self._names if given is None else given)
            if unknown := [id_ for id_ in self._ids if id_ not in self._names]:
                raise InputError(
                    "No hospital has the id ",
                    Private(f'"{unknown[0]}"', "that was given"),
                    ". See them with: carecast hospitals list",
                )
            self._tallies = tallies_at(session, self._ids, now, [split] if split else [])

    def hospitals(self) -> dict[str, str]:
        """The names of those that have had visits."""
        counted = set(self._tallies.days.filter(split=WHOLE)["hospital_id"])
        return {id_: name for id_, name in self._names.items() if id_ in counted}

    def table(self, hospital_id: str | None = None) -> pl.DataFrame:
        table = performance_table(self._tallies, self._by, self._split)
        return table if hospital_id is None else table.filter(hospital_id=hospital_id)

    def review(self, period: str | date | None = None, hospital_id: str | None = None) -> Review:
        tallies = self._tallies
        if hospital_id is not None:
            tallies = tallies.each(lambda rows: rows.filter(hospital_id=hospital_id))
        return review(tallies, self._by, self._split, period, self._names)

    def waits(self, period: date | None = None, hospital_id: str | None = None) -> pl.DataFrame:
        """Each visit's actual wait, in the period that starts on that day or in all, unless it has expired."""
        start, end = (
            period and datetime.combine(first_day(period, self._by, later), time(), self._store.zone)
            for later in (0, 1)
        )
        with self._store.read() as session:
            return stored_waits(session, start, end, [hospital_id] if hospital_id else self._ids, self._now)

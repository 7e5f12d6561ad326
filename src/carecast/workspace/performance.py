"""A workspace's standard measures, as a table or as a review of one period."""

from collections.abc import Sequence
from datetime import date, datetime, time

import polars as pl

from carecast.measures.review import Review, review
from carecast.measures.standard import check_choices, first_day
from carecast.measures.table import performance_table
from carecast.products.performance import stored_waits, tallies_at
from carecast.store.store import Store
from carecast.workspace.hospital_ids import check_known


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
            check_known(self._ids, self._names)
            self._tallies = tallies_at(session, self._ids, now, [split] if split else [])

    def table(self) -> pl.DataFrame:
        return performance_table(self._tallies, self._by, self._split)

    def periods(self) -> list[date]:
        """The first days of those that had a visit."""
        return self.table()["period"].unique().sort().to_list()

    def review(self, period: str | date | None = None) -> Review:
        return review(self._tallies, self._by, self._split, period, self._names)

    def waits(self, period: date | None = None) -> pl.DataFrame:
        """Each visit's actual wait, in the period that starts on that day or in all, unless it has expired."""
        start, end = (
            datetime.combine(first_day(period, self._by, later), time(), self._store.zone) if period else None
            for later in (0, 1)
        )
        with self._store.read() as session:
            return stored_waits(session, start, end, self._ids, self._now)

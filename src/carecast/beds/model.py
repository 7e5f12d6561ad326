"""A fitted bed model for each hospital of a log, and the table of their answers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Self

import msgspec
import numpy as np
import polars as pl

from carecast.arrays import Floats, Ints
from carecast.beds.constants import HISTORY_MS, MOST_FREE_BEDS, MOST_HOURS, RECENT_MS
from carecast.beds.distribution import AdmissionDistribution
from carecast.beds.hospital import HospitalBeds
from carecast.beds.log import AdmissionLog, visits_by_hospital
from carecast.errors import InputError, Message, Option, Private
from carecast.model_files import Packed, Saveable
from carecast.tabular.names import naming
from carecast.times import DAY_MS, HOUR_MS, column_from_ms, column_to_ms, to_ms, zone_of

NOT_LEARNED = "The model has not learned this hospital."
FIGURES = {
    "mean": pl.Float64,
    **dict.fromkeys(("q10", "q50", "q90"), pl.Int64),
    **dict.fromkeys(("from_present", "from_arrivals"), pl.Float64),
    "boarding": pl.Int64,
}
_SCHEMA = {"hospital_id": pl.String, "hours": pl.Float64, **FIGURES}
_SCHEMA |= {"free_beds": pl.Int64, "chance_over": pl.Float64, "withheld": pl.String}
_AT_ONCE = 200


class _Header(msgspec.Struct, frozen=True):
    hospitals: list[str]
    timezone: str | None


@dataclass(frozen=True)
class FittedBeds(Saveable):
    kind = "bed-model"

    hospitals: dict[str, HospitalBeds]
    timezone: str | None
    notes: Sequence[str] = ()
    """From fitting: a sentence for each hospital that could not be learned."""

    @classmethod
    def fit(cls, visits: pl.DataFrame, features: Sequence[str] = (), seed: int = 0) -> Self:
        if not (visits["decided_at"].count() or (visits["outcome"] == "admitted").any()):
            raise InputError(
                "No visit is known to have been admitted. Name the column of outcomes with ",
                naming("outcome"),
                " and its words with ",
                Option("outcomes", {"Ward": "admitted"}),
                ", or the decision to admit with ",
                naming("decided_at"),
                ".",
            )
        for names in (["arrived_at"], ["ended_at", "decided_at", "left_at"]):
            if not any(visits[name].count() for name in names):
                raise InputError(
                    f"Beds need {' or '.join(names)}, and the log has none. Name the column with ",
                    naming(names[0]),
                    ".",
                )
        hospitals, failed = {}, {}
        for hospital_id, own in visits_by_hospital(visits).items():
            # A few mistyped years must not make all the others seem old.
            arrived = pl.col("arrived_at").dt.epoch("ms")
            log = AdmissionLog.of(own.filter(arrived > arrived.drop_nulls().top_k(20).min() - HISTORY_MS))
            try:
                hospitals[hospital_id] = HospitalBeds.fit(log, features, seed)
            except InputError as error:
                failed[hospital_id] = error
        if not hospitals:
            raise next(iter(failed.values()))
        notes = [
            Message("There is no bed model for ", Private(name, "a hospital"), ". ", error.message)
            for name, error in failed.items()
        ]
        return cls(hospitals, zone_of(visits["arrived_at"]), notes)

    def predict(
        self,
        visits: pl.DataFrame,
        times: Ints,
        hours: Sequence[float],
        free_beds: int | None = None,
        hospital_ids: Sequence[str] | None = None,
    ) -> pl.DataFrame:
        """A row for each hospital, each of `times` (`issued_at`) and each of `hours`, which end at `time`.

        Later events play no part. Where `withheld` gives a reason, the figures are null. The hospitals are by default
        those that the log has had by then.
        """
        ahead, zone = checked_hours(hours, free_beds), zone_of(visits["arrived_at"])
        arrived = column_to_ms(visits["arrived_at"])
        come = arrived <= times.max()
        if hospital_ids is None:
            hospital_ids = list(
                visits_by_hospital(visits[["hospital_id"]].filter(come)) or sorted(self.hospitals)
            )
        recent = visits_by_hospital(visits.filter(come & (arrived > times.min() - RECENT_MS)))
        rows = [
            row
            for each in hospital_ids
            for row in self._rows(
                each, recent[each] if each in recent else visits.clear(), times, ahead, free_beds
            )
        ]
        whole = {} if np.any(ahead % 1) else {"hours": pl.Int64}
        table = pl.DataFrame(rows, _SCHEMA | whole, orient="row")
        issued_at = np.tile(times.repeat(len(ahead)), len(hospital_ids))
        ends = issued_at + np.resize(ahead * HOUR_MS, len(issued_at)).round().astype(np.int64)
        table.insert_column(1, column_from_ms(issued_at, zone).alias("issued_at"))
        return table.insert_column(table.width, column_from_ms(ends, zone).alias("time"))

    def explain_unfamiliar(self, visits: pl.DataFrame, now: int) -> list[str]:
        """Sentences on the labels and features of the last day's visits that are unlike those it learned."""
        arrived = column_to_ms(visits["arrived_at"])
        last_day = visits.filter((arrived > now - DAY_MS) & (arrived <= now))
        return [
            sentence
            for name, own in visits_by_hospital(last_day).items()
            if name in self.hospitals
            for sentence in self.hospitals[name].hazards.explain_unfamiliar(AdmissionLog.of(own))
        ]

    def _rows(
        self, hospital_id: str, visits: pl.DataFrame, times: Ints, hours: Floats, free_beds: int | None
    ) -> Iterator[tuple[Any, ...]]:
        def withheld(reason: str) -> list[tuple[Any, ...]]:
            return [(hospital_id, each, *[None] * len(FIGURES), free_beds, None, reason) for each in hours]

        if (model := self.hospitals.get(hospital_id)) is None:
            yield from withheld(NOT_LEARNED) * len(times)
            return
        log, rule = AdmissionLog.of(visits, self.timezone), model.learned.boarding
        for start in range(0, len(times), _AT_ONCE):
            for recent, chances, from_arrivals, stretches in model.expected(
                log, times[start : start + _AT_ONCE], hours
            ):
                if recent.withheld:
                    yield from withheld(recent.withheld)
                    continue
                boarding = rule and len(rule.rows(log, recent.as_of))
                for ahead, own, coming, stretch in zip(
                    hours, chances.T, from_arrivals, stretches, strict=True
                ):
                    demand = AdmissionDistribution.of(own, coming, stretch)
                    present, coming = round(own.sum(), 2), round(coming, 2)
                    over = (
                        None
                        if free_beds is None
                        else round(demand.chance_over(free_beds - (boarding or 0)), 4)
                    )
                    figures = (round(present + coming, 2), *demand.quantiles(), present, coming, boarding)
                    yield hospital_id, ahead, *figures, free_beds, over, None

    def pack(self) -> Packed:
        parts = {str(number): each.pack() for number, each in enumerate(self.hospitals.values())}
        return Packed(
            self.kind, msgspec.to_builtins(_Header(list(self.hospitals), self.timezone)), parts=parts
        )

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        header = msgspec.convert(packed.meta, _Header)
        parts = map(HospitalBeds.unpack, packed.parts.values())
        return cls(dict(zip(header.hospitals, parts, strict=True)), header.timezone)


def public_columns(table: pl.DataFrame, several_times: bool = False) -> pl.DataFrame:
    """The columns that callers get, of what `FittedBeds.predict` gave."""
    chance = ["free_beds", "chance_over"] * bool(table["free_beds"].count())
    return table[["hospital_id", *["issued_at"] * several_times, "hours", *FIGURES, *chance]]


def hours_until(clock: str, now: datetime) -> float:
    """From `now` until the clock next shows that time.

    >>> hours_until("12:00", datetime(2025, 3, 3, 7, 30)), hours_until("6:00", datetime(2025, 3, 3, 22))
    (4.5, 8.0)
    """
    if not (found := re.fullmatch(r"([01]?\d|2[0-4])(?::([0-5]\d))?", clock.strip())):
        raise InputError("Give a time of day, as with ", Option("by", "12:00"), ".")
    then = now.replace(hour=int(found[1]) % 24, minute=int(found[2] or 0), second=0, microsecond=0)
    return min((to_ms(then + timedelta(days=to_ms(then) <= to_ms(now))) - to_ms(now)) / HOUR_MS, MOST_HOURS)


def checked_hours(hours: Sequence[float], free_beds: int | None) -> Floats:
    try:
        ahead = np.array(list(dict.fromkeys(np.atleast_1d(hours).tolist())), dtype=np.float64)
    except (TypeError, ValueError):
        ahead = np.empty(0)
    if not (0 < len(ahead) <= 4 * MOST_HOURS and np.all((ahead > 0) & (ahead <= MOST_HOURS))):
        raise InputError(
            "Give ", Option("hours"), f" as numbers above 0 and up to {MOST_HOURS}, such as 4 and 8."
        )
    if free_beds is not None and free_beds not in range(MOST_FREE_BEDS + 1):
        raise InputError("Give ", Option("free_beds"), f" as a whole number from 0 to {MOST_FREE_BEDS:,}.")
    return ahead

"""Refuse pings whose positions evidently do not match the hospitals'."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from carecast.errors import InputError, Message, Option
from carecast.hospitals import Hospitals
from carecast.tabular.datum import Datum, from_wgs84, to_wgs84

_DATUMS: dict[Datum, str] = {"wgs84": "WGS 84", "gcj02": "GCJ-02", "bd09": "BD-09"}


class CampusHits(NamedTuple):
    """How many places of a sample are on a campus, as read and after undoing each of the usual mistakes."""

    sampled: int
    as_read: int
    swapped: int
    pings_in_wgs84: int
    pings_in_gcj02: int
    pings_in_bd09: int
    hospitals_in_gcj02: int
    hospitals_in_bd09: int

    @classmethod
    def of(cls, sample: pl.DataFrame, datum: Datum, hospitals: Hospitals) -> Self:
        lat, lon = sample.unique().to_numpy().T
        as_read = to_wgs84(lat, lon, datum)
        trials = [as_read, (lon, lat), *(to_wgs84(lat, lon, other) for other in _DATUMS)]
        trials += [from_wgs84(*as_read, "gcj02"), from_wgs84(*as_read, "bd09")]
        return cls(len(lat), *(int((hospitals.locate(*trial) >= 0).sum()) for trial in trials))

    @property
    def plausible(self) -> bool:
        return self.as_read > self.sampled / 5

    def check(self, read_as: Datum, datum_before: str | None) -> None:
        """A mistake that puts several times as many places on a campus is the cause."""
        if self.plausible:
            return
        found, proven = self.as_read, datum_before is not None
        causes = {
            Message(
                "lat and lon are swapped. Pass ", Option("columns"), " for each, the other way round"
            ): self.swapped
        }
        for datum, name in _DATUMS.items():
            if datum != read_as:
                shifted = getattr(self, f"pings_in_{datum}")
                if datum == datum_before and shifted > found:
                    raise InputError(
                        f"Earlier pings were in the {name} datum, and these seem so too. Pass ",
                        Option("datum", datum),
                        ".",
                    )
                causes[Message(f"the pings are in the {name} datum. Pass ", Option("datum", datum))] = shifted
            if datum != "wgs84":
                remedy = Message(
                    f"the hospitals are in the {name} datum. Pass ",
                    Option("hospitals_datum", datum),
                    " where they are read",
                )
                causes[remedy] = getattr(self, f"hospitals_in_{datum}")
        cause = max(causes, key=causes.__getitem__)
        if causes[cause] > 3 * found + 3 * np.sqrt(found) + 5 * (proven or self.sampled > 20):
            raise InputError(
                f"Of {self.sampled:,} positions sampled, {found:,} are on a campus, "
                f"but {causes[cause]:,} would be if ",
                cause,
                ".",
            )

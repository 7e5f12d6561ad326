"""Some devices' stays at hospitals. Each pair of a device and a hospital is followed apart from all the others."""

from typing import NamedTuple, Protocol

import polars as pl

from carecast.crowd import regulars
from carecast.crowd.stays import STAYS, find_stays
from carecast.crowd.window import Window

CLASSIFIED_STAYS = pl.Schema({**STAYS, **regulars.VERDICTS})
PAIR = ["device", "hospital"]


class TrackSource(Protocol):
    """One shard's tracks, in memory or stored. It may give more than is asked for. Stays have `revoked_at_s`."""

    def stays_since(self, from_s: int) -> pl.DataFrame:
        """Those that ended, or were unmasked, from then on."""

    def partial_stays_since(self, from_s: int) -> pl.DataFrame: ...

    def sample(self, drawn: pl.Expr, from_s: int) -> "Tracks":
        """The stays from then on that are `drawn`, with their partial stays."""


class Tracks(NamedTuple):
    stays: pl.DataFrame
    partial_stays: pl.DataFrame

    def stays_since(self, from_s: int) -> pl.DataFrame:
        return self.stays

    def partial_stays_since(self, from_s: int) -> pl.DataFrame:
        return self.partial_stays

    def sample(self, drawn: pl.Expr, from_s: int) -> "Tracks":
        return Tracks(self.stays.filter(drawn), self.partial_stays)


def follow(ordered: pl.DataFrame, window: Window, earlier: pl.DataFrame | None = None) -> Tracks:
    """Cut sightings into stays, and classify those. A pair's `earlier` stays are over, and are returned too.

    The partial stays of a device that was already known as a regular's are left out.
    """
    stays, partial_stays = find_stays(ordered, window.calendar, window.rules)
    stays = pl.concat([CLASSIFIED_STAYS.to_frame() if earlier is None else earlier, stays], how="diagonal")
    stays = stays if earlier is None else stays.sort(*PAIR, "first_s")
    stays = regulars.classify(stays, window.calendar, window.rules)
    listed = stays.filter(pl.col("first_s") >= pl.col("listed_from_s"))["stay"]
    return Tracks(stays, partial_stays.filter(~pl.col("stay").is_in(listed.implode())))

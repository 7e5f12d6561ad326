"""How the Python calls read a visit log, and what the wait model and the bed model share."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, Generic, Self, TypeVar

import msgspec
import polars as pl

from carecast.errors import CarecastError, InputError, Option
from carecast.model_files import Packed, Saveable
from carecast.readers.columns import ONE_HOSPITAL
from carecast.readers.remembered import reused, signature_under, to_remember
from carecast.readers.visits import read_visits
from carecast.tabular.names import naming
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import ParsedTable, Report
from carecast.tabular.sources import Origin, Source, origins
from carecast.times import zone_of
from carecast.visits.exports import one_row_each
from carecast.visits.features import feature_name
from carecast.visits.ids import explain_reused_ids
from carecast.visits.log import check_kinds

OptionsByHeader = dict[str, ReadOptions]
"""A training log's reading options, under the signature of its header."""


Fitted = TypeVar("Fitted", bound=Saveable)


def read_log(visits: Source, options: ReadOptions) -> ParsedTable:
    """One row a visit: a later row with the same id updates the earlier one."""
    log = read_visits(visits, options)
    ids = log.frame["visit_id"].drop_nulls()
    if ids.hash().n_unique() == len(ids):
        return log
    frame = one_row_each(log.frame)
    if repeats := log.frame.height - frame.height:
        log.report.notes.append(f"{repeats:,} rows repeat a hospital and visit id, and update that visit.")
    log.report.notes += explain_reused_ids(frame)
    return ParsedTable(frame, log.report)


def feature_names(options: ReadOptions) -> list[str]:
    return list(dict.fromkeys(map(feature_name, options.features)))


class LogModel(Saveable, Generic[Fitted]):
    """A model that learns from a visit log, and reads later logs with the options that it was trained with."""

    def __init__(self, features: Sequence[str] = (), random_state: int = 0) -> None:
        self.features = [features] if isinstance(features, str) else list(features or ())
        self.random_state = random_state
        self._fitted: Fitted | None = None
        self._remembered: OptionsByHeader = {}

    @property
    def fitted_(self) -> Fitted:
        """What `fit` learned."""
        if self._fitted is None:
            raise CarecastError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fitted

    def pack(self) -> Packed:
        packed = self.fitted_.pack()
        own = {"reading": msgspec.to_builtins(self._remembered), "features": self.features}
        return replace(packed, meta=packed.meta | own)

    def _restored(self, fitted: Fitted, packed: Packed) -> Self:
        self._fitted = fitted
        self.features = msgspec.convert(packed.meta.get("features", []), list[str])
        self._remembered = msgspec.convert(packed.meta.get("reading", {}), OptionsByHeader)
        return self

    def _options(self, reading: dict[str, Any]) -> ReadOptions:
        """A call's reading options, with the model's features."""
        given = ReadOptions.parse(reading)
        return msgspec.structs.replace(given, features=list(dict.fromkeys([*self.features, *given.features])))

    def _read_to_learn(self, visits: Source, given: ReadOptions) -> ParsedTable:
        log = read_log(visits, given)
        check_kinds(log.frame)
        return log

    def _remember(self, sources: Sequence[Origin], given: ReadOptions, report: Report) -> None:
        """The zone and the features are the model's own, and hold for a log with any header."""
        kept = msgspec.structs.replace(to_remember(given, report), timezone=None, features=[])
        header = signature_under(sources, given, kept) if kept != ReadOptions() else None
        self.features, self._remembered = given.features, {header: kept} if header else {}

    def _read_as_learned(
        self, visits: Source, reading: dict[str, Any], timezone: str | None, hospitals: Collection[str]
    ) -> ParsedTable:
        """A log to predict from, for a model that learned these `hospitals` on the clock of `timezone`."""
        sources, given, kept = origins(visits), self._options(reading), ReadOptions()
        for header, options in self._remembered.items():
            if not given.afresh and signature_under(sources, given, options) == header:
                kept = options
        log = read_log(sources, given.over(kept).over(ReadOptions(timezone=timezone)))
        log.report.notes += filter(None, [reused(kept, given)])
        if zone_of(log.frame["started_at"]) == "UTC" and not (timezone or given.timezone):
            raise InputError(
                "The model learned plain clock times, and this log's have an offset. Give the time zone that "
                "the training log was in, with ",
                Option("timezone"),
                ".",
            )
        return ParsedTable(_with_hospital(hospitals, log.frame), log.report)


def _with_hospital(learned: Collection[str], visits: pl.DataFrame) -> pl.DataFrame:
    """A log with no hospital column is of the model's only hospital."""
    if ONE_HOSPITAL in learned or (visits["hospital_id"] != ONE_HOSPITAL).any():
        return visits
    if len(learned) > 1:
        raise InputError(
            f"The model knows {len(learned)} hospitals, and this log has no hospital column. Add "
            "hospital_id, or name yours with ",
            naming("hospital_id"),
            ".",
        )
    return visits.with_columns(hospital_id=pl.lit(next(iter(learned))))

"""How the models read a visit log: one row a visit, and with the options that their training log was read with."""

from collections.abc import Collection, Sequence

import msgspec
import polars as pl

from carecast.errors import InputError, Option
from carecast.readers.columns import ONE_HOSPITAL
from carecast.readers.remembered import reused, signature_under, to_remember
from carecast.readers.visits import read_visits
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


def read_log(visits: Source, options: ReadOptions) -> ParsedTable:
    log = read_visits(visits, options)
    check_kinds(log.frame)
    ids = log.frame["visit_id"].drop_nulls()
    if ids.hash().n_unique() == len(ids):
        return log
    frame = one_row_each(log.frame)
    if repeats := log.frame.height - frame.height:
        log.report.notes.append(f"{repeats:,} rows repeat a hospital and visit id, and update that visit.")
    log.report.notes += explain_reused_ids(frame)
    return ParsedTable(frame, log.report)


def with_features(options: ReadOptions, features: Sequence[str]) -> ReadOptions:
    return msgspec.structs.replace(options, features=list(dict.fromkeys([*features, *options.features])))


def feature_names(options: ReadOptions) -> list[str]:
    return list(dict.fromkeys(map(feature_name, options.features)))


def remembered(sources: Sequence[Origin], given: ReadOptions, report: Report) -> OptionsByHeader:
    """The zone and the features are the model's own, and hold for any log."""
    kept = msgspec.structs.replace(to_remember(given, report), timezone=None, features=[])
    header = signature_under(sources, given, kept) if kept != ReadOptions() else None
    return {header: kept} if header else {}


def read_as_learned(
    visits: Source,
    given: ReadOptions,
    known: OptionsByHeader,
    timezone: str | None,
    hospitals: Collection[str],
) -> ParsedTable:
    """A log to predict from, for a model that learned these `hospitals` on the clock of `timezone`."""
    sources, kept = origins(visits), ReadOptions()
    for header, options in known.items():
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
            Option("columns", {"hospital_id": "THEIRS"}),
            ".",
        )
    return visits.with_columns(hospital_id=pl.lit(next(iter(learned))))

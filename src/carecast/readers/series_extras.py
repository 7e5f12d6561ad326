"""A series' further columns: covariates, and those that split a hospital's values into parts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from carecast.errors import InputError, Option
from carecast.readers.columns import SERIES
from carecast.tables import PART_MARK
from carecast.tabular.cells import as_text
from carecast.tabular.names import find, key, lookup
from carecast.tabular.sheet import TOTAL, TOTAL_ROW, Screen

MAX_COVARIATES = 20
UNLABELLED = "unknown"
_COMING = "\0coming"
_YES_NO = {"yes": 1.0, "y": 1.0, "true": 1.0, "no": 0.0, "n": 0.0, "false": 0.0}


@dataclass(frozen=True)
class Extras:
    covariates: Sequence[str] = ()
    by: Sequence[str] = ()

    def __post_init__(self) -> None:
        for option, given in vars(self).items():
            names = [given] if isinstance(given, str) else given or ()
            if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
                raise InputError("Give ", Option(option), " as a list of the table's column names.")
            object.__setattr__(self, option, list(dict.fromkeys(names)))
        if len(self.covariates) > MAX_COVARIATES:
            raise InputError(f"Give at most {MAX_COVARIATES} covariates.")


class ExtraColumns:
    """Takes the covariates and the `by` columns out of the sheet, so that none passes for a value or a hospital."""

    def __init__(self, screen: Screen, extras: Extras) -> None:
        self._screen, sheet = screen, screen.sheet
        told = lookup(screen.options.columns.get("hospital_id", ""), sheet.header)
        hospital = [told] if told else SERIES.matches("hospital_id", sheet.header)
        named = {
            name: find(name, sheet.header, sheet.source) for name in extras.by if key(name) != "hospitalid"
        }
        parts = {name: theirs for name, theirs in named.items() if theirs not in hospital}
        covariates = {name: find(name, sheet.header, sheet.source) for name in extras.covariates}
        self.labels = {name: as_text(sheet.frame[theirs]) for name, theirs in parts.items()}
        self._covariates = {name: self._numbers(theirs) for name, theirs in covariates.items()}
        for name, labels in self.labels.items():
            screen.leave_out(labels.str.contains(TOTAL), TOTAL_ROW, parts[name])
        picked = {lookup(each.column, sheet.header) for each in screen.options.conditions}
        if taken := {*parts.values(), *covariates.values()}:
            screen.sheet = replace(sheet, frame=sheet.frame.drop(taken - picked))

    def _numbers(self, name: str) -> pl.Series:
        screen = self._screen
        column = screen.sheet.frame[name]
        marks = (
            as_text(column).str.to_lowercase().replace_strict(_YES_NO, default=None, return_dtype=pl.Float64)
        )
        if column.dtype == pl.Boolean or marks.count() > column.count() / 2:
            values, wrong = marks, marks.is_null() & as_text(column).is_not_null()
        else:
            numbers = screen.numbers(name)
            values, wrong = numbers.values, numbers.faulty
        screen.drop_non_records(wrong)
        remedy = "A covariate must be a number, or yes or no. Correct this cell, or leave it empty."
        screen.refuse(wrong, name, remedy)
        return values

    def part_ids(self, hospitals: pl.Series) -> pl.Series:
        """A row with no label is a part of its own, so that it still counts in the totals."""
        if not self.labels:
            return hospitals
        pieces = [hospitals.cast(pl.String), *(each.fill_null(UNLABELLED) for each in self.labels.values())]
        ids = pl.select(pl.concat_str(pieces, separator=PART_MARK)).to_series().alias("hospital_id")
        return ids.cast(pl.Enum(ids.drop_nulls().unique().sort()))

    def take_covariates(self, ids: pl.Series, times: pl.Series, values: Sequence[str]) -> pl.DataFrame:
        """As `hospital_id, time, name, value`. Rows that have a covariate and no reading are then no fault."""
        screen, report = self._screen, self._screen.report
        if not values:
            raise screen.sheet.error(
                "A list of arrivals has no place for coming values. Give a table of counts to use ",
                Option("covariates"),
                ".",
            )
        keys = [ids.cast(pl.String), times.alias("time")]
        tables = [
            screen.kept([*keys, column.alias("value")]).with_columns(name=pl.lit(name))
            for name, column in self._covariates.items()
        ]
        empty = pl.all_horizontal(as_text(screen.sheet.frame[name]).is_null() for name in values)
        known = pl.any_horizontal(column.is_not_null() for column in self._covariates.values())
        screen.leave_out(pl.select(empty & known).to_series(), _COMING)
        report.rows -= report.rejected.pop(_COMING, 0)
        report.examples.pop(_COMING, None)
        return pl.concat(tables).drop_nulls().filter(pl.col("value").is_finite())

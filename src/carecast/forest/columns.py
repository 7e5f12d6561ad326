"""Turn a table's columns of numbers, text and times into a forest's features, the same way every time."""

from typing import Literal

import msgspec
import numpy as np
import polars as pl

from carecast.errors import InputError, Message, Option, Private
from carecast.tabular.cells import NOTHING, as_text
from carecast.tabular.report import Report
from carecast.times import zone_of

MAX_CATEGORIES = 64
_TIME_PARTS = ("day", "month", "weekday", "hour")


class FeatureColumn(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    kind: Literal["number", "text", "time"] = "number"
    categories: list[str] = []
    """Each has a feature that is 1 or 0. A rarer value is none of them."""
    zone: str | None = None
    has_gaps: bool = True
    """Whether training saw any."""

    def feature_names(self) -> list[str]:
        parts = self.categories if self.kind == "text" else _TIME_PARTS if self.kind == "time" else None
        return [self.name] if parts is None else [f"{self.name}={part}" for part in parts]


def learn_columns(frame: pl.DataFrame, report: Report) -> list[FeatureColumn]:
    """Values that few rows share are not kept, so names and record numbers stay out of the model file."""
    columns = []
    for series in frame:
        values = series.fill_nan(None) if series.dtype.is_float() else series
        is_time = series.dtype in (pl.Datetime, pl.Date)
        is_text = not (is_time or _is_number(series))
        values = _labels(values) if is_text else values
        gaps = values.has_nulls()
        if values.n_unique() < 2:
            report.note(Message(_named(series.name), " is not used: it is the same in every row."))
        elif is_time:
            columns.append(FeatureColumn(series.name, "time", zone=zone_of(series), has_gaps=gaps))
        elif not is_text:
            if series.dtype.is_integer() and len(series) >= 30 and (series.diff() == 1).all() and not gaps:
                report.note(
                    Message(
                        _named(series.name),
                        " rises by one a row. If it only numbers them, pass ",
                        Option("drop", series.name),
                        ".",
                    )
                )
            columns.append(FeatureColumn(series.name, has_gaps=gaps))
        elif common := _common(values):
            columns.append(FeatureColumn(series.name, "text", common, has_gaps=gaps))
        else:
            report.note(Message(_named(series.name), " is not used: too few rows share any of its values."))
    return columns


def encode(
    columns: list[FeatureColumn], frame: pl.DataFrame, report: Report, source: str | None
) -> np.ndarray:
    """`frame` has the columns in order. NaN stands for what is missing."""
    parts = []
    for column, series in zip(columns, frame, strict=True):
        if column.kind == "text":
            features = _flags(column, _labels(series), report)
        elif column.kind == "time" and series.count():
            features = _clock(column, series, source)
        else:
            features = [numbers(series, source)] * len(column.feature_names())
        if not column.has_gaps and (gaps := features[0].null_count()):
            report.note(
                Message(
                    _named(column.name),
                    f" had no gaps in training, and has {gaps:,} here. Those rows are less sure.",
                )
            )
        parts += [feature.cast(pl.Float64).to_numpy() for feature in features]
    return np.column_stack(parts)


def numbers(series: pl.Series, source: str | None) -> pl.Series:
    """As floats, with null for what is missing. Any other word, and infinity, is an error."""
    if _is_number(series):
        values = series.to_physical() if series.dtype.is_temporal() else series
        values = values.cast(pl.Float64).fill_nan(None)
        wrong = values.abs() > np.finfo(np.float32).max
    else:
        text = as_text(series)
        values = text.cast(pl.Float64, strict=False).fill_nan(None)
        wrong = (values.is_null() & ~text.str.contains(NOTHING)) | (values.abs() > np.finfo(np.float32).max)
    if wrong.any():
        raise InputError(
            f"Record {wrong.arg_true()[0] + 1} is not a finite number of a usable size. Correct it, or empty it.",
            source=source,
            column=series.name,
        )
    return values


def _named(column: str) -> Private:
    return Private(f'"{column}"', "a column")


def _is_number(series: pl.Series) -> bool:
    return series.dtype.is_numeric() or series.dtype in (pl.Time, pl.Duration)


def _labels(series: pl.Series) -> pl.Series:
    """An accent is the same whether it was saved with its letter or after it."""
    return as_text(series).str.normalize("NFC")


def _common(text: pl.Series) -> list[str]:
    counts = (
        text.drop_nulls().rename("value").value_counts().sort(["count", "value"], descending=[True, False])
    )
    shared = counts.filter(pl.col("count") >= (5 if len(text) >= 200 else 2))
    return sorted(shared["value"].head(MAX_CATEGORIES))


def _flags(column: FeatureColumn, text: pl.Series, report: Report) -> list[pl.Series]:
    if unknown := (~text.is_in(column.categories)).sum():
        # An export that changes only its capitals must not turn every value into an unknown one.
        own = {category.casefold(): category for category in column.categories}
        spelt = {
            value: own.get(value.casefold(), value)
            for value in set(text.drop_nulls()) - set(column.categories)
        }
        text = text.replace(spelt)
        unknown = (~text.is_in(column.categories)).sum()
    if unknown:
        report.note(
            Message(
                f"{unknown:,} of the values in ",
                _named(column.name),
                ' are rare or new, and count as "other".',
            )
        )
    return [text == category for category in column.categories]


def _clock(column: FeatureColumn, times: pl.Series, source: str | None) -> list[pl.Series]:
    if times.dtype not in (pl.Datetime, pl.Date):
        raise InputError("These must be dates or times, as in training.", source=source, column=column.name)
    if (zone_of(times) is None) != (column.zone is None):
        remedy = (
            ("Pass ", Option("ignore_offset", True))
            if column.zone is None
            else ("Say which with ", Option("timezone"))
        )
        had = "no zone" if column.zone is None else "a zone"
        raise InputError(
            f"In training these times had {had}. ", *remedy, ".", source=source, column=column.name
        )
    if column.zone is not None:
        times = times.dt.convert_time_zone(column.zone).dt.replace_time_zone(None)
    times = times.cast(pl.Datetime("us"))
    return [
        times.dt.epoch("d"),
        times.dt.month(),
        times.dt.weekday(),
        times.dt.hour() + times.dt.minute() / 60,
    ]

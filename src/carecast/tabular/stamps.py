"""Dates and times as people write them, to microseconds since 1970.

One grammar reads every form. Where a column's sample all fits one `strptime` format, Polars reads the column
with that first, and the grammar gets only the distinct cells that are left.
"""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

import polars as pl

from carecast.tabular.cells import NOTHING, as_text, factorise, repeats, sample_of
from carecast.tabular.date_order import CENTURY_PIVOT, Order
from carecast.times import DAY_S, DAY_US, HOUR_US, SECOND_US

_MONTH_NAMES = (
    "january jan janvier janv enero ene januar",
    "february feb février fevrier févr fevr fév febrero februar",
    "march mar mars marzo märz mär",
    "april apr avril avr abril abr",
    "may mai mayo",
    "june jun juin junio juni",
    "july jul juillet juil julio juli",
    "august aug août aout agosto ago",
    "september sep sept septembre septiembre",
    "october oct octobre octubre oktober okt",
    "november nov novembre noviembre",
    "december dec décembre decembre déc diciembre dic dezember dez",
)
_MONTHS = {name: number for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DATE = (
    r"(?P<a>[0-9]{4}|[0-9]{1,2}|[a-zà-ü]{3,10})(?:st|nd|rd|th|er)?[-/.年 ] ?"
    r"(?P<b>[0-9]{1,2}|[a-zà-ü]{3,10})(?:st|nd|rd|th)?[-/.,月 ]{1,2}(?P<c>[0-9]{4}|[0-9]{1,2})[日.]?"
)
_CLOCK = (
    r"(?P<before>上午|下午)? ?(?P<hour>[0-9]{1,2})(?:[h时時]|[:h.时時](?P<minute>[0-9]{1,2})分?"
    r"(?:[:.分](?P<second>[0-9]{1,2})秒?(?:[.,:](?P<fraction>[0-9]+))?)?)? ?(?P<half>[ap]\.? ?m\.?)?"
)
_OFFSET = (
    r" ?(?P<utc>z|utc|gmt)? ?(?:(?P<sign>[-+])(?P<hours>[0-9]{1,2}):?(?P<minutes>[0-9][0-9])?(?::[0-9][0-9])?)?"
    r"(?:\[[a-z_/+-]+\]| utc| \(?(?P<zone>[a-z]{2,5})\)?)?"
)
_STAMP = rf"^{_WEEKDAY}{_DATE}(?:(?:t|,? (?:at |à |- )?|[_:]){_CLOCK}{_OFFSET})?$"
_MONTH = (
    r"(?i)^(?:([0-9]{4})[-/m](0?[1-9]|1[0-2])"
    rf"|({'|'.join(_MONTHS)})\.?[-/ ]([0-9]{{4}})|(0?[1-9]|1[0-2])[-/]([0-9]{{4}}))$"
)
_PACKED = r"^([0-9]{4})([0-9][0-9])([0-9][0-9])[t _]?([0-9][0-9]):?([0-9][0-9]):?([0-9][0-9])?"
_SAS_DATE = r"^([0-9][0-9]?)([a-z]{3})([0-9][0-9])"
_NOT_YET = r"|^[-+]?infinity$|^(?:000[01]|10000)-|^0?[01][-/.]0?[01][-/.]000[01]\b|^000[01]0[01]0[01]"
"""What databases write for a time that is not known yet, where it is no date at all."""
_DAY_ZERO = r"|^(?:1899-12-3[01]|1900-01-01|1970-01-01)[ T]00:00[:.0]*$"
_NOT_THE_CLOCK = r"^(?:1899-12-3[01]|1900-01-0[01]|1970-01-01)[ t]| ?[-–] ?[0-9]{1,2}[:h][0-9]*$"
"""The day zero that a spreadsheet puts before a time of day, or the end of a span such as 8:00-9:00."""


@dataclass
class Stamps:
    """Microseconds since 1970. A row has a value in at most one of the two; None stands for all null."""

    local: pl.Series | None = None
    """What a clock showed."""
    instant: pl.Series | None = None
    unreadable: pl.Series | None = None
    """True where a cell holds something that is neither a time nor a word for nothing."""
    zone: str | None = None
    """That a typed column came with."""

    def either(self) -> pl.Series:
        if self.local is None or self.instant is None:
            return self.instant if self.local is None else self.local  # type: ignore[return-value]
        return self.local.fill_null(self.instant)


def _tidy(text: pl.Series) -> pl.Series:
    text = text.str.normalize("NFKC").str.to_lowercase().str.strip_chars().str.replace_all(r"\s+", " ")
    text = text.str.replace(_SAS_DATE, "$1-$2-$3")
    return text.str.replace(_PACKED, "$1-$2-$3 $4:$5:${6}").str.replace_all(r"(:) |:($|[-+z])", "$1$2")


def _whole(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Int64, strict=False)


def _time_of_day() -> pl.Expr:
    """From the groups of `_CLOCK`. 24:00 is the end of the day, and a leap second the next one."""
    hour, minute, second = (_whole(name).fill_null(0) for name in ("hour", "minute", "second"))
    half = pl.coalesce(pl.col("half").str.head(1), pl.col("before").replace({"上午": "a", "下午": "p"}))
    valid = (minute < 60) & (second <= 60) & (half.is_null() | (hour <= 12) | (half == "p"))
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False).fill_null(0)
    total = ((hour * 60 + minute) * 60 + second) * SECOND_US + fraction
    return pl.when(valid & (total <= DAY_US)).then(total)


def _day(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
    year = pl.when(year < CENTURY_PIVOT).then(year + 2000).when(year < 100).then(year + 1900).otherwise(year)
    return (
        pl.format("{}-{}-{}", year, month, day).str.to_date("%Y-%m-%d", strict=False).cast(pl.Int64) * DAY_US
    )


def _grammar(text: pl.Series) -> pl.DataFrame:
    """For each cell: its day under each order, its time of day and its offset."""
    parts = _tidy(text).str.extract_groups(_STAMP).struct.unnest()
    a, b, c = map(_whole, "abc")
    month_a, month_b = (pl.col(n).replace_strict(_MONTHS, default=None, return_dtype=pl.Int64) for n in "ab")
    year_first = pl.col("a").str.len_chars() == 4
    fixed = (
        pl.when(month_a.is_not_null()).then(_day(c, month_a, b))
        .when(year_first).then(_day(a, pl.coalesce(b, month_b), c))
        .when(month_b.is_not_null()).then(_day(c, month_b, a))
    )  # fmt: skip
    open_ = a.is_not_null() & b.is_not_null() & ~year_first
    days = {
        "dmy": _day(c, b, a),
        "mdy": _day(c, a, b),
        "ymd": pl.when(pl.col("c").str.len_chars() <= 2).then(_day(a, b, c)),
    }
    size = (_whole("hours") * 60 + _whole("minutes").fill_null(0)) * 60 * SECOND_US
    offset = pl.when(pl.col("sign") == "-").then(-size).when(pl.col("sign") == "+").then(size)
    return parts.select(
        **{order: pl.when(open_).then(day).otherwise(fixed) for order, day in days.items()},
        clock=pl.when(offset.abs().fill_null(0) <= 15 * HOUR_US).then(_time_of_day()),
        offset=offset.when(pl.col("utc").is_not_null()).then(0),
        zone="zone",
    )


def from_numbers(numbers: pl.Series) -> Stamps:
    """Epochs in any unit, Excel's day numbers and packed digits such as 202504301545, told apart by size."""
    if numbers.dtype.is_float():
        numbers = numbers.cast(pl.Float64).fill_nan(None)
    elif numbers.dtype != pl.Int64:
        numbers = numbers.cast(pl.Int64, strict=False)
    if not numbers.count():
        return Stamps(local=numbers.cast(pl.Int64))
    if numbers.dtype == pl.Int64:
        low, high = numbers.min(), numbers.max()
        for unit_us in (SECOND_US, 1000, 1):  # Epochs in one unit, of a size that no packed digits have.
            if low * unit_us >= 3 * 10**14 and high * unit_us < 199 * 10**13:  # type: ignore[operator]
                return Stamps(instant=numbers * unit_us)
    sample = sample_of(numbers.drop_nulls(), 50)
    for digits in (8, 10, 12, 14):
        if sample.is_between(1990 * 10 ** (digits - 4), 2100 * 10 ** (digits - 4)).mean() > 0.5:  # type: ignore[operator]
            text = numbers.cast(pl.Int64, strict=False).cast(pl.String) + "0" * (14 - digits)
            packed = text.str.to_datetime("%Y%m%d%H%M%S", strict=False, time_unit="us")
            if packed.count() > 0.9 * numbers.count():
                return Stamps(
                    local=packed.cast(pl.Int64), unreadable=packed.is_null() & numbers.is_not_null()
                )
    number = pl.first()
    if 10_000 < sample.median() < 80_000:  # type: ignore[operator]
        seconds = pl.when(number.is_between(0, 1e6)).then(((number - 25_569) * DAY_S).round())
        local = numbers.to_frame().select(seconds.cast(pl.Int64) * SECOND_US).to_series()
        return Stamps(local=local, unreadable=local.is_null() & numbers.is_not_null())
    size = number.abs()
    micros = (
        pl.when(size < 10**11).then(number * SECOND_US)
        .when(size < 10**14).then(number * 1000)
        .when(size < 10**17).then(number)
        .otherwise(number // 1000)
    )  # fmt: skip
    micros = micros.round() if numbers.dtype.is_float() else micros
    instant = (
        numbers.to_frame()
        .select(pl.when(size >= 10**8).then(micros).otherwise(number * 0).cast(pl.Int64, strict=False))
        .to_series()
    )
    return Stamps(instant=instant, unreadable=instant.is_null() & numbers.is_not_null())


def _number_cells(text: pl.Series) -> pl.Series:
    whole = text.cast(pl.Int64, strict=False)
    if whole.null_count() == text.null_count():
        return whole
    text = text.str.strip_chars()
    whole = text.cast(pl.Int64, strict=False)
    real = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    # A spreadsheet shows a long epoch as 1.74E+12, and saves it so.
    real = real.set(text.str.contains(r"^[0-9][.,][0-9]{1,7}[eE]").fill_null(False), None)
    return whole if whole.count() >= real.is_finite().sum() else real


def _format_of(cell: str, order: Order | None) -> str | None:
    """The `strptime` format that a cell appears to be in."""
    pattern = r"(\d{4}|\d\d?)([-/.])\d\d?\2(\d{4}|\d\d?)(?:([T ])\d\d?:\d\d(:\d\d)?(\.\d+)?( ?[AP]M)?)?"
    found = re.fullmatch(pattern, cell, re.IGNORECASE)
    if not found or (len(found[1]) < 4 and order is None):
        return None
    year = "%Y" if 4 in (len(found[1]), len(found[3])) else "%y"
    fields = {"y": year, "m": "%m", "d": "%d"}
    layout = found[2].join(fields[field] for field in ("ymd" if len(found[1]) == 4 else str(order)))
    if found[4]:
        layout += (
            found[4] + ("%I:%M" if found[7] else "%H:%M") + ":%S" * bool(found[5]) + "%.f" * bool(found[6])
        )
        layout += found[7][:-2] + "%p" if found[7] else ""
    return layout


def _offset(ending: str) -> int | None:
    if found := re.fullmatch(r"([-+])(0\d|1[0-4]):?([0-5]\d)", ending):
        return int(found[1] + "1") * (int(found[2]) * 60 + int(found[3])) * 60 * SECOND_US
    return 0 if ending in ("Z", " UTC") else None


def _by_format(text: pl.Series, sample: pl.Series, order: Order | None, ignore_offset: bool) -> Stamps:
    # Only the shape matters: the commonest, with every digit a zero.
    cell = Counter(re.sub(r"\d", "0", cell) for cell in sample_of(sample, 25)).most_common(1)[0][0]
    ending = re.search(r"(?<=:[0-9][0-9])(?:\.[0-9]+)?(Z| UTC|[-+][0-9][0-9]:?[0-9][0-9])$", cell)
    layout = _format_of(cell[: ending.start(1)] if ending else cell, order)
    if layout is None:
        return Stamps()
    cache = repeats(text) or text.head(2000).n_unique() < 1000
    clock = text.str.head(-len(ending[1])) if ending else text
    micros = clock.str.to_datetime(layout, strict=False, time_unit="us", cache=cache).cast(pl.Int64)
    if micros.count() and micros.min() < -(10**16):  # type: ignore[operator]
        micros = micros.set((micros < -(10**16)).fill_null(False), None)  # %Y took a two-digit year.
    if not ending:
        return Stamps(local=micros)
    endings = text.str.tail(len(ending[1]))
    distinct = endings.drop_nulls().unique()
    shift = endings.replace_strict(
        distinct, [_offset(text) for text in distinct], default=None, return_dtype=pl.Int64
    )
    return Stamps(local=micros + shift * 0) if ignore_offset else Stamps(instant=micros - shift)


def _by_grammar(text: pl.Series, order: Order | None, ignore_offset: bool) -> pl.DataFrame:
    """The columns local, instant and empty."""
    distinct, codes = factorise(text)
    empty = as_text(distinct).str.contains(NOTHING + _NOT_YET).fill_null(True)
    table = empty.to_frame("empty").with_columns(local=pl.lit(None, pl.Int64), instant=pl.lit(None, pl.Int64))
    if distinct.str.contains("[0-9０-９]").any():
        # With no order known, only a date that reads the same either way has a meaning.
        day = pl.col(order) if order else pl.when(pl.col("dmy") == pl.col("mdy")).then("dmy")
        clock, offset = day + pl.col("clock"), pl.lit(None, pl.Int64) if ignore_offset else pl.col("offset")
        # An abbreviation such as CST or IST stands for several zones, so it gives no offset.
        local = offset.is_null() & (pl.col("zone").is_null() | ignore_offset)
        clock = pl.when(~empty).then(clock)
        read = _grammar(distinct).select(local=pl.when(local).then(clock), instant=clock - offset)
        table = table.with_columns(read)
        numbers = _number_cells(distinct)
        if (numbers >= 10**8).any():  # Epochs among written times, as when two exports are joined.
            epochs = from_numbers(numbers.set((numbers < 10**8).fill_null(False), None))
            table = table.with_columns(
                pl.coalesce("instant", epochs.instant), pl.coalesce("local", epochs.local)
            )
    return table[codes]


def read_stamps(column: pl.Series, order: Order | None, ignore_offset: bool) -> Stamps:
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        if not ignore_offset:
            return Stamps(instant=column.dt.epoch("us"), zone=column.dtype.time_zone)
        column = column.dt.replace_time_zone(None)
    if column.dtype in (pl.Datetime, pl.Date):
        return Stamps(local=column.dt.epoch("us"))
    if column.dtype.is_numeric():
        return from_numbers(column.cast(pl.Float64) if column.dtype.is_decimal() else column)
    text = column if column.dtype == pl.String else as_text(column)
    sample = sample_of(text)
    if (sample != sample.str.strip_chars()).any():
        text, sample = as_text(text), as_text(sample).drop_nulls()
    if _are_months(sample):
        text, sample = (each.str.replace(_MONTH, "$1$4$6-$2$3$5-01") for each in (text, sample))
    stamps = Stamps()
    if _number_cells(sample).count() * 2 > len(sample):
        stamps = from_numbers(_number_cells(text))
    elif len(sample):
        stamps = _by_format(text, sample, order, ignore_offset)
    blank = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    if stamps.local is None and stamps.instant is None:
        stamps.local = blank
    left = stamps.either().is_null() & text.is_not_null()
    if not left.any():
        return Stamps(stamps.local, stamps.instant)
    at, rest = left.arg_true(), _by_grammar(text.filter(left), order, ignore_offset)
    for name in ("local", "instant"):
        if rest[name].count():
            known = getattr(stamps, name)
            setattr(stamps, name, (blank.clone() if known is None else known.clone()).scatter(at, rest[name]))
    stamps.unreadable = left.scatter(at, rest["local"].is_null() & rest["instant"].is_null() & ~rest["empty"])
    return stamps


def zone_abbreviations(column: pl.Series) -> pl.Series:
    """The letters, such as EST, that end each time with no offset. Null for every other cell."""
    parts = _grammar(as_text(column))
    return parts.select(
        pl.when(pl.col("offset").is_null()).then(pl.col("zone").str.to_uppercase())
    ).to_series()


def read_clocks(column: pl.Series) -> pl.Series:
    """Times of day, as microseconds since midnight: 8:30, 8:30 PM, 0830, the hour 8, or Excel's 0.354."""
    if column.dtype == pl.Time:
        return column.cast(pl.Int64) // 1000
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds()
    text = as_text(column)
    distinct = text.drop_nulls().unique()
    cells = _tidy(distinct).str.replace(_NOT_THE_CLOCK, "")
    numbers = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    if numbers.count() * 2 > len(cells) and (numbers < 1).all() and (numbers > 0).any():
        micros = (numbers * DAY_S).round().cast(pl.Int64, strict=False) * SECOND_US
    else:
        digits = cells.filter(cells.str.contains("^[0-9]+$")).str.len_bytes()
        if (digits > 2).sum() * 2 > len(cells):
            width = 6 if (digits > 4).sum() * 2 > len(cells) else 4
            cells = (
                cells.str.zfill(width)
                .str.replace(r"^([0-9][0-9])([0-9][0-9])([0-9][0-9])?$", "$1:$2:${3}")
                .str.strip_suffix(":")
            )
        parts = cells.str.extract_groups(f"^{_CLOCK}$").struct.unnest()
        micros = parts.select(pl.when(pl.col("hour").is_not_null()).then(_time_of_day())).to_series()
    return text.replace_strict(distinct, micros, default=None, return_dtype=pl.Int64)


def _may_be_date(*fields: str) -> bool:
    """Three groups of digits may as well be an id."""
    month, day, _ = sorted(int(field) if field.isdecimal() else 1 for field in fields)
    return month <= 12 and day <= 31


def time_form(column: pl.Series) -> Literal["stamp", "date", "clock", "number", "other", "empty"]:
    """What most of a column's cells look like. A date is a stamp that is always midnight."""
    if column.dtype in (pl.Time, pl.Duration):
        return "clock"
    sample = sample_of(column, 60)
    if len(sample) < 10:
        sample = sample_of(column.drop_nulls(), 60)
    if column.dtype in (pl.Date, pl.Datetime) and len(sample):
        return "stamp" if column.dtype == pl.Datetime and sample.dt.time().to_physical().max() else "date"
    text = as_text(sample).drop_nulls()
    text = text.filter(~text.str.contains(NOTHING + _NOT_YET + _DAY_ZERO))
    if text.is_empty():
        return "empty"
    half = len(text) / 2
    if _number_cells(text).count() > half:
        return "number"
    cells = _tidy(text).to_list()
    cells = [
        cell if re.match("2[01][0-9][0-9]", cell) else re.sub(_NOT_THE_CLOCK, "", cell) for cell in cells
    ]
    stamps = [found for cell in cells if (found := re.match(_STAMP, cell))]
    stamps = [found for found in stamps if _may_be_date(found["a"], found["b"], found["c"])]
    if len(stamps) < half:
        return "clock" if sum(bool(re.fullmatch(_CLOCK, cell)) for cell in cells) > half else "other"
    times = {(found["hour"], found["minute"], found["second"], (found["half"] or "")[:1]) for found in stamps}
    midnight = all(
        not any(int(n or 0) for n in rest) and (int(hour or 0), half) in ((0, ""), (12, "a"))
        for hour, *rest, half in times
    )
    return "date" if midnight else "stamp"


def holds_months(column: pl.Series) -> bool:
    return _are_months(as_text(sample_of(column)).drop_nulls())


def _are_months(sample: pl.Series) -> bool:
    """Nearly all must be: among dates, 2025-03 is a date that was cut short."""
    return sample.str.contains(_MONTH).sum() > 0.9 * len(sample)


def holds_dates(column: pl.Series) -> bool:
    """With or without times of day."""
    return time_form(column) in ("stamp", "date")

"""A sheet's time columns: which they are, in what order their dates are written, and which rows are faulty."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from carecast.errors import InputError, Message, Option, Private
from carecast.tabular.cells import NOTHING, as_text, sample_of
from carecast.tabular.date_order import Order, Orders, date_orders, half_converted, needs_order
from carecast.tabular.names import ambiguous_columns, key, naming
from carecast.tabular.options import ReadOptions
from carecast.tabular.sheet import Screen, Sheet
from carecast.tabular.stamps import (
    Stamps,
    holds_months,
    read_clocks,
    read_stamps,
    time_form,
    zone_abbreviations,
)
from carecast.times import DAY_US, SECOND_US

YEAR_US = 365 * DAY_US + DAY_US // 4
_DAYS_TO_1904 = 1462
UNREADABLE_TIME = "a time that cannot be read"
ABSURD_TIME = "an impossible or stray date"
TIME_REMEDY = Message(
    "Write times like 2025-04-30 15:45, or check ", Option("columns"), " and ", Option("date_order"), "."
)
ABSURD_REMEDY = "Check the year, and the unit of an epoch."


class DateOrderError(InputError):
    """Two orders fit. Another part of the input may still settle it."""


@dataclass(frozen=True)
class TimeColumns:
    """`stamp` holds whole times, or else dates to which `clock` adds the time of day."""

    stamp: str
    clock: str | None = None
    borrowed: bool = False
    """The date column serves other times too, so this one may fall on the day before or after."""
    dates_only: bool = False

    def __str__(self) -> str:
        return self.stamp if self.clock is None else f"{self.stamp}+{self.clock}"


def time_columns(sheet: Sheet, names: Sequence[str], ours: str, dates: Sequence[str] = ()) -> TimeColumns:
    """Make sense of the one or two columns found for a time. `dates` may lend a date to a bare time of day."""
    forms = {name: time_form(sheet.frame[name]) for name in names}
    if len(names) == 2:
        day, clock = sorted(
            names, key=lambda name: _is_clock(sheet.frame[name], forms[name], beside_date=True)
        )
        if _is_clock(sheet.frame[clock], forms[clock], beside_date=True) and forms[day] != "clock":
            if forms[day] != "stamp" and not are_hours(sheet.frame[clock]):
                raise sheet.error(
                    "These numbers may count the parts of a day, and not its hours. "
                    'Export the time at which each part starts, or if they are hours, call the column "hour".',
                    column=clock,
                )
            return TimeColumns(day) if forms[day] == "stamp" else TimeColumns(day, clock)
        if sorted(forms.values()) == ["date", "stamp"]:
            return TimeColumns(max(names, key=forms.__getitem__))
        if set(forms.values()) == {"empty"}:
            return TimeColumns(day)
        raise ambiguous_columns(names, ours, sheet.source)
    (name,) = names
    if not _is_clock(sheet.frame[name], forms[name], beside_date=bool(dates)):
        return TimeColumns(name, dates_only=forms[name] == "date" or holds_months(sheet.frame[name]))
    if not dates:
        dates = [other for other in sheet.header if time_form(sheet.frame[other]) == "date"]
        dates = [other for other in dates if not re.search("birth|dob|naissance|出生", key(other))]
    if len(dates) != 1:
        raise sheet.error(
            "These are times of day with no date. Name the date's column too: ",
            naming(ours, f"DATE+{name}"),
            ".",
            column=name,
        )
    return TimeColumns(dates[0], name, borrowed=True)


def no_time_of_day(sheet: Sheet, ours: str, dates: TimeColumns) -> InputError:
    return sheet.error(
        "These are dates with no time of day. Add its column with ",
        naming(ours, f"{dates.stamp}+TIME"),
        ".",
        column=dates.stamp,
    )


def are_hours(column: pl.Series) -> bool:
    """Whether times of day are more than small whole numbers, such as 0 to 3, which may count blocks or shifts."""
    numbers = as_text(sample_of(column, 2000)).cast(pl.Int64, strict=False)
    if not numbers.count() or re.search(
        r"^(?:hh?|hr|hod)$|hour|heure|hora|stunde|uhr|zeit|time|时", key(column.name)
    ):
        return True
    return (numbers > 12).any() and not 24 < numbers.max() < 100  # type: ignore[operator]


def _is_clock(column: pl.Series, form: str, beside_date: bool) -> bool:
    if form != "number" or not beside_date:
        return form == "clock"
    sample = as_text(sample_of(column)).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return bool((sample <= 2400).any())


class TimeReader:
    """Reads the time columns of one sheet, whose dates all have one order."""

    def __init__(self, screen: Screen, options: ReadOptions, columns: Sequence[TimeColumns]) -> None:
        self._screen, self._options = screen, options
        self._columns = [screen.sheet.frame[name] for name in dict.fromkeys(c.stamp for c in columns)]
        self.order: Order | None = options.date_order
        if self.order is None:
            orders = date_orders(self._samples)
            self._settle(date_orders(self._columns) if len(orders.fitting) > 1 else orders)

    @cached_property
    def _samples(self) -> list[pl.Series]:
        return [sample_of(column) for column in self._columns]

    def _settle(self, orders: Orders) -> None:
        if orders.example is None:
            self.order = orders.fitting[0] if orders.fitting else self.order
            self._screen.report.date_order = self.order
            return
        sheet = self._screen.sheet
        holding = (c.cast(pl.String).str.contains(orders.example, literal=True) for c in self._columns)
        rows = next(found for found in holding if found.any())
        row = self._screen.row_number(rows)
        if orders.mixed:
            raise sheet.error(
                Private(orders.example, "A date"),
                " has its day and month the other way round from other dates here. "
                "Export the dates in one form, or pass ",
                Option("date_order", "dmy"),
                " or mdy to leave out those that do not fit.",
                row=row,
                column=rows.name,
            )
        first, second = (f"{day.day} {day:%B %Y}" for day in orders.readings)
        raise DateOrderError(
            Private(f"{orders.example} could be {first} or {second}", "The dates fit two orders"),
            ". Pass ",
            Option("date_order", orders.fitting[0]),
            f" or {orders.fitting[1]}.",
            source=sheet.source,
            row=row,
            column=rows.name,
        )

    def stamps(self, columns: TimeColumns) -> Stamps:
        frame, ignore_offset = self._screen.sheet.frame, self._options.ignore_offset
        column, workbook = frame[columns.stamp], self._screen.sheet.form.startswith("Excel")
        if workbook and (swapped := half_converted(column)) is not None:
            raise self._screen.sheet.error(
                "Dates up to the 12th of a month are Excel dates and later ones are text, so Excel seems to have "
                "swapped day and month when it opened the export. Give the original CSV instead.",
                row=self._screen.row_number(swapped),
                column=columns.stamp,
            )
        if self._screen.sheet.dates_from_1904:
            days = column.cast(pl.Float64, strict=False)
            column = (
                (days + _DAYS_TO_1904)
                .cast(pl.String)
                .zip_with(days.is_between(1e4, 8e4).fill_null(False), column)
            )
        stamps = self._read(column, ignore_offset or columns.clock is not None)
        if columns.clock is not None:
            clock = read_clocks(frame[columns.clock])
            local = stamps.either() // DAY_US * DAY_US + clock
            unreadable = local.is_null() & frame[columns.clock].is_not_null()
            if unreadable.any():
                unreadable &= ~as_text(frame[columns.clock]).str.contains(NOTHING).fill_null(True)
            stamps = Stamps(local, unreadable=unreadable)
        if stamps.local is not None and workbook:
            # Adding 1/24 again and again leaves 01:00 as 00:59:59.998, which is in another hour.
            stamps.local = (stamps.local + SECOND_US // 2) // SECOND_US * SECOND_US
        if (
            stamps.local is not None
            and not ignore_offset
            and re.search(r"(?i)(?<![a-z])(utc|gmt)(?![a-z+-])", str(columns))
        ):
            return Stamps(instant=stamps.either(), unreadable=stamps.unreadable)
        return stamps

    def _read(self, column: pl.Series, ignore_offset: bool) -> Stamps:
        """The order of dates was settled on a sample, so cells that cannot be read may show another."""
        order = self.order
        stamps = read_stamps(column, order, ignore_offset)
        if stamps.unreadable is None or not stamps.unreadable.any():
            return stamps
        self._refuse_abbreviations(column, self._screen.among_kept(stamps.unreadable))
        if self._options.date_order is None:
            self._settle(date_orders([*self._samples, column.filter(stamps.unreadable)]))
        elif stamps.either().count():
            self._refuse_other_order(column, stamps.unreadable)
        return stamps if self.order == order else read_stamps(column, self.order, ignore_offset)

    def _refuse_other_order(self, column: pl.Series, unreadable: pl.Series) -> None:
        """With a wrong `date_order`, days past the 12th are unreadable, and the rest land in the wrong months."""
        orders = date_orders([sample_of(column), column.filter(unreadable)])
        if needs_order(column) and orders.example is None and orders.fitting not in ([], [self.order]):
            raise self._screen.sheet.error(
                f"The dates are not in the order {self.order}. Pass ",
                Option("date_order", orders.fitting[0]),
                ".",
                row=self._screen.row_number(unreadable),
                column=column.name,
            )

    def _refuse_abbreviations(self, column: pl.Series, unreadable: pl.Series) -> None:
        zones = zone_abbreviations(column.filter(unreadable).head(1000))
        if zones.count():
            raise self._screen.sheet.error(
                "The time ends in ",
                Private(zones.drop_nulls()[0], "letters"),
                ", and such letters do not name one zone. Pass ",
                Option("ignore_offset", True),
                " to read the clock times, and ",
                Option("timezone"),
                " for where they were taken.",
                row=self._screen.sheet.row_number(unreadable.arg_true()[zones.is_not_null().arg_true()[0]]),
                column=column.name,
            )

    def screened(self, columns: TimeColumns, stamps: Stamps | None = None, strays: bool = True) -> Stamps:
        """The stamps, having left out the rows where one is unreadable or absurd."""
        stamps, screen = stamps or self.stamps(columns), self._screen
        if stamps.unreadable is not None:
            screen.fault(stamps.unreadable, UNREADABLE_TIME, str(columns), TIME_REMEDY)
        if (absurd := _absurd(stamps.either(), strays)) is not None:
            screen.fault(absurd, ABSURD_TIME, str(columns), ABSURD_REMEDY)
            stamps.local, stamps.instant = (
                None if part is None else part.set(absurd, None) for part in (stamps.local, stamps.instant)
            )
        return stamps


def _absurd(times: pl.Series, strays: bool) -> pl.Series | None:
    """Flags times outside 1901 to 2199, epochs too small to be meant, and times far from all the others.

    Far is two years or more with `strays`, and otherwise fifty.
    """
    low, high = times.min(), times.max()
    if not isinstance(low, int) or not isinstance(high, int):
        return None
    if low > 2 * YEAR_US and high < 230 * YEAR_US and high - low < 2 * YEAR_US:
        return None
    sample = sample_of(times, 2000)
    sample = sample if len(sample) > 100 else times.drop_nulls()
    first, last = (int(sample.quantile(share, "nearest") or 0) for share in (0.1, 0.9))
    reach = max(2 * YEAR_US, 3 * (last - first)) if strays else 50 * YEAR_US
    inside = times.is_between(max(first - reach, -69 * YEAR_US), min(last + reach, 230 * YEAR_US))
    if first >= -DAY_US and last < 2 * YEAR_US and last - first < DAY_US:
        inside &= times > 2 * YEAR_US
    return (~inside).fill_null(False)


def common_zone(all_stamps: Sequence[Stamps], options: ReadOptions, source: str | None) -> str | None:
    """The zone of the result. Unless one is given: a typed column's own, UTC for times with offsets, or None."""
    if options.timezone:
        return options.timezone
    instants = [s for s in all_stamps if s.instant is not None and s.instant.count()]
    if instants and any(s.local is not None and s.local.count() for s in all_stamps):
        raise mixed_clocks(source)
    return (instants[0].zone or "UTC") if instants else None


def mixed_clocks(source: str | None) -> InputError:
    return InputError(
        "Some times have a UTC offset and some have none. Pass ",
        Option("timezone"),
        " for those without, or ",
        Option("ignore_offset", True),
        " to take all of them as clock times.",
        source=source,
    )

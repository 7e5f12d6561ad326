"""A roster of doctors: dated shifts, or a week that repeats. A shift that cannot be read is never skipped."""

import polars as pl

from carecast.errors import InputError
from carecast.readers.columns import SERIES
from carecast.tabular.cells import NOTHING, as_labels, as_text, label_text
from carecast.tabular.formats import load
from carecast.tabular.names import Kind, columns_are, map_columns
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import ParsedTable
from carecast.tabular.several import read_each, stack
from carecast.tabular.sheet import Screen, check_any_left
from carecast.tabular.sources import Origin, Source, origins
from carecast.tabular.stamps import holds_dates, read_clocks, time_form
from carecast.tabular.times import TimeColumns, TimeReader, common_zone
from carecast.tabular.week import DAY_MIN, EVERY_DAY, weekdays_named
from carecast.tabular.zones import localize
from carecast.times import MINUTE_US, as_times

ROSTER = Kind(
    "roster",
    {
        "hospital_id": SERIES.aliases["hospital_id"],
        "start": "shift_start start_time starts start_at start_hour | from begin begins debut",
        "end": "shift_end end_time ends end_at end_hour | to until finish fin",
        "doctors": "physicians n_doctors doctor_count number_of_doctors medecins | staff count number",
        "doctor": "physician doctor_name | name",
        "day": "date shift_date start_date | days weekday weekdays day_of_week jour",
    },
    optional=("doctor",),
)
_MOST_ROWS, _MOST_DOCTORS = 100_000, 500
_DAY_REMEDY = "Write a date like 2025-04-30, or days like Mon, Mon-Fri or weekends."
_LONGEST_MIN = 25 * 60
"""A whole day, on which the clocks go back."""


def read_roster(sources: Source, options: ReadOptions) -> ParsedTable:
    """`hospital_id`, which may be null, and `doctors`, with `start, end` or `start_min, length_min, weekdays`.

    Only the `options` about times apply, since the others describe the table of arrivals.
    """
    own = ReadOptions(
        timezone=options.timezone, date_order=options.date_order, ignore_offset=options.ignore_offset
    )
    parts, report = read_each(origins(sources), _read_one, own)
    if len({tuple(part.frame.columns) for part in parts}) > 1:
        raise InputError("Some of the rosters have dates and others do not. Give one kind.")
    frames = [part.frame for part in parts]
    return ParsedTable(stack(frames) if "start" in frames[0].columns else pl.concat(frames), report)


def _read_one(origin: Origin, options: ReadOptions) -> ParsedTable:
    sheet = load(origin, options, [ROSTER])
    names = {ours: theirs[0] for ours, theirs in map_columns(ROSTER, sheet.header, {}, sheet.source).items()}
    by_day = {
        name: days for name in sheet.header if name not in names.values() and (days := weekdays_named(name))
    }
    if not ({"start", "end"} <= names.keys() and (by_day or names.keys() & {"doctors", "doctor"})):
        raise sheet.error(
            "A roster needs the columns start, end and doctors, and may have day. ",
            columns_are(sheet.header),
            " Rename them.",
        )
    if sheet.frame.height > _MOST_ROWS:
        raise sheet.error(f"A roster can have up to {_MOST_ROWS:,} rows.")
    screen = Screen(sheet, options)
    screen.drop_non_records(_is_no_time(sheet.frame[names["start"]]))
    screen.refuse_faults()
    check_any_left(screen.report, sheet.source)

    hospitals = sheet.repeat(None)
    if "hospital_id" in names:
        hospitals = label_text(as_labels(sheet.frame[names["hospital_id"]], sheet.source))
        screen.refuse(hospitals.is_null(), names["hospital_id"], "Say which hospital this shift is at.")
    shifts = _times(screen, names).with_columns(hospitals.alias("hospital_id"))
    if by_day and "weekdays" in shifts.columns and not names.keys() & {"day", "doctors"}:
        parts = [
            shifts.with_columns(
                _doctors(screen, name, blank=0), weekdays=pl.lit(list(days), pl.List(pl.Int64))
            )
            for name, days in by_day.items()
        ]
    elif "doctors" in names:
        parts = [shifts.with_columns(_doctors(screen, names["doctors"]))]
    elif "doctor" in names and time_form(sheet.frame[names["doctor"]]) != "number":
        parts = [
            shifts.with_columns(doctors=as_text(sheet.frame[names["doctor"]]).is_not_null().cast(pl.Int64))
        ]
    else:
        raise sheet.error('Name the column that counts the doctors on each shift "doctors".')
    return ParsedTable(pl.concat(screen.kept(part) for part in parts), screen.report)


def _is_no_time(column: pl.Series) -> pl.Series:
    return ~column.str.contains("[0-9]").fill_null(False) if column.dtype == pl.String else column.is_null()


def _times(screen: Screen, names: dict[str, str]) -> pl.DataFrame:
    frame, start, end, day = screen.sheet.frame, names["start"], names["end"], names.get("day")
    if holds_dates(frame[start]):
        starts, ends = _stamps(screen, TimeColumns(start), TimeColumns(end))
        wrong = ~((ends - starts).dt.total_minutes()).is_between(1, _LONGEST_MIN)
        screen.refuse(wrong, end, "A shift must end after it starts, and within a day. Check the date.")
        return pl.DataFrame({"start": starts, "end": ends})

    start_min, end_min = (read_clocks(frame[name]) // MINUTE_US for name in (start, end))
    for name, minutes in ((start, start_min), (end, end_min)):
        screen.refuse(minutes.is_null(), name, "This is no time of day. Write it like 07:30.")
    length_min = ((end_min - start_min) % DAY_MIN).replace(0, DAY_MIN)
    if day and time_form(frame[day]) in ("stamp", "date", "number"):
        (starts,) = _stamps(screen, TimeColumns(day, start))
        starts = starts.dt.replace_time_zone(None)  # So that a shift ends at its hour when the clocks change.
        return pl.DataFrame(
            {"start": starts, "end": starts + (length_min * MINUTE_US).cast(pl.Duration("us"))}
        )
    named = (
        [weekdays_named(cell or "") for cell in as_text(frame[day])] if day else [EVERY_DAY] * frame.height
    )
    weekdays = pl.Series([list(days) for days in named], dtype=pl.List(pl.Int64))
    screen.refuse(weekdays.list.len() == 0, day, _DAY_REMEDY)
    return pl.DataFrame({"start_min": start_min % DAY_MIN, "length_min": length_min, "weekdays": weekdays})


def _stamps(screen: Screen, *columns: TimeColumns) -> list[pl.Series]:
    reader = TimeReader(screen, screen.options, columns)
    stamps = [reader.stamps(each) for each in columns]
    for each, read in zip(columns, stamps, strict=True):
        remedy = _DAY_REMEDY if each.clock else "Write the date and time like 2025-04-30 15:45."
        screen.refuse(read.either().is_null(), each.stamp, "This cannot be read. ", remedy)
    zone = common_zone(stamps, screen.options, screen.sheet.source)
    return [as_times(localize(read, zone).time, zone) for read in stamps]


def _doctors(screen: Screen, name: str, blank: int | None = None) -> pl.Series:
    counts = screen.numbers(name, grouped=False).values
    if blank is not None:
        counts = counts.set(as_text(screen.sheet.frame[name]).str.contains(NOTHING).fill_null(True), blank)
    whole = (counts == counts.round()) & counts.is_between(0, _MOST_DOCTORS)
    screen.refuse(
        ~whole.fill_null(False), name, f"Write a whole number of doctors, from 0 to {_MOST_DOCTORS}."
    )
    return counts.cast(pl.Int64, strict=False).alias("doctors")

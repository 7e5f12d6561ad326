"""A table of the user's own dates: a row for each day or range, with its name, and perhaps an uplift or a hospital."""

import polars as pl

from carecast.errors import InputError
from carecast.forecasting.spans import OPEN_END, DateSpan, uplift_share
from carecast.readers.columns import SERIES
from carecast.tabular.cells import as_ids, as_text
from carecast.tabular.formats import load
from carecast.tabular.names import Kind, columns_are, map_columns
from carecast.tabular.options import ReadOptions
from carecast.tabular.sheet import Screen
from carecast.tabular.sources import Source, origins
from carecast.tabular.stamps import holds_dates
from carecast.tabular.times import TimeColumns, TimeReader
from carecast.times import DAY_US

SPECIAL_DAYS = Kind(
    "special days",
    {
        "name": "event holiday label nom | description period",
        "start": "start_date first first_day from begin debut | date day ds",
        "end": "end_date last last_day to until fin",
        "uplift": "change",
        "hospital_id": SERIES.aliases["hospital_id"],
    },
)
MAX_ROWS = 20_000
_NO_DATE = "This is not a date. Write it like 2025-06-14."


def read_special_days(sources: Source, options: ReadOptions) -> list[DateSpan]:
    """An empty `end` is the one day or, for an uplift, no end. A faulty row is refused.

    Of the series' reading options, only the order of dates applies.
    """
    options = ReadOptions(date_order=options.date_order, ignore_offset=True)
    return [
        span
        for each in origins(sources)
        for span in _spans(Screen(load(each, options, [SPECIAL_DAYS]), options))
    ]


def _spans(screen: Screen) -> list[DateSpan]:
    sheet = screen.sheet
    sheet.check_not_empty()
    screen.refuse_faults()
    if sheet.frame.height > MAX_ROWS:
        raise sheet.error(f"The table is past the limit of {MAX_ROWS:,} rows. Give ranges.")
    mapping = map_columns(SPECIAL_DAYS, sheet.header, {}, sheet.source)
    names = {ours: theirs[0] for ours, theirs in mapping.items()}
    spare = [name for name in sheet.header if name not in names.values()]
    # With a misnamed column, a range would pass for one day, or all rows for one name.
    needed = {"start": True, "name": bool(spare), "end": any(map(holds_dates, sheet.frame[spare]))}
    for ours in needed:
        if needed[ours] and ours not in names:
            raise sheet.error(f'No column is called "{ours}". ', columns_are(sheet.header), " Rename one.")
    dates = {ours: TimeColumns(names[ours], dates_only=True) for ours in ("start", "end") if ours in names}
    reader = TimeReader(screen, screen.options, list(dates.values()))
    cells = {ours: as_text(sheet.frame[theirs]) for ours, theirs in names.items()}
    if "hospital_id" in names:
        cells["hospital_id"] = as_ids(sheet.frame[names["hospital_id"]], sheet.source)
    days = {ours: reader.stamps(columns).either() // DAY_US for ours, columns in dates.items()}
    screen.drop_non_records(days["start"].is_null())
    screen.refuse(days["start"].is_null(), names["start"], _NO_DATE)
    if "end" in days:
        screen.refuse(days["end"].is_null() & cells["end"].is_not_null(), names["end"], _NO_DATE)
        screen.refuse(
            days["end"] < days["start"], names["end"], "The range ends before it starts. Correct it."
        )

    spans = []
    for position in screen.among_kept(sheet.repeat(True, pl.Boolean)).arg_true():
        row = {ours: column[position] for ours, column in cells.items()}
        first, last = days["start"][position], days["end"][position] if "end" in days else None
        try:
            uplift = None if row.get("uplift") is None else uplift_share(row["uplift"])
        except InputError as error:
            raise sheet.error(error.cause, row=sheet.row_number(position), column=names["uplift"]) from None
        if last is None:
            last = OPEN_END if uplift is not None and "end" in names else first
        spans.append(DateSpan(first, last, row.get("name") or "special day", uplift, row.get("hospital_id")))
    return spans

"""Clock times to instants, across both clock changes."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple, Self
from zoneinfo import ZoneInfo

import polars as pl

from carecast.tabular.stamps import Stamps
from carecast.times import DAY_US, MINUTE_US, QUARTER_S, QUARTER_US, SECOND_US

AMBIGUOUS_HOUR = (
    "a local time in the hour that repeats in autumn, with nothing to show which of the two it is"
)

_DISORDER_US = 10 * MINUTE_US
"""Events in a log may be this far out of order without the clock having gone back."""


@dataclass
class Localized:
    """Microseconds since 1970, in UTC."""

    time: pl.Series
    """The first of the two in the hour that repeats. A skipped time is read as if the clock had not moved."""
    later: pl.Series | None = None
    """The second, for rows in the hour that repeats, and null elsewhere."""
    skipped: pl.Series | None = None
    """True for a time that the clock jumped over."""


class ClockChange(NamedTuple):
    """When the clocks go back, and by how much."""

    at_s: int
    back_s: int

    @classmethod
    def after(cls, first_pass_s: int, back_s: int, timezone: str) -> Self:
        """
        >>> ClockChange.after(1730611000, 3600, "America/Toronto")
        ClockChange(at_s=1730613600, back_s=3600)
        """
        start_s = first_pass_s // QUARTER_S * QUARTER_S
        quarters_s = range(start_s, start_s + back_s + 1, QUARTER_S)
        return cls(next(s for s in quarters_s if datetime.fromtimestamp(s, ZoneInfo(timezone)).fold), back_s)

    def in_first_pass(self, time_s: pl.Expr) -> pl.Expr:
        return time_s.is_between(self.at_s - self.back_s, self.at_s, "left")

    def in_second_pass(self, time_s: pl.Expr) -> pl.Expr:
        return self.in_first_pass(time_s - self.back_s)


def clock_changes(localized: Localized, zone: str | None) -> set[ClockChange]:
    """The autumn changes in whose repeated hour there is a row in local time."""
    if localized.later is None or zone is None:
        return set()
    rows = pl.select(time=localized.time, back=localized.later - localized.time).drop_nulls()
    each_day = rows.filter((pl.col("time") // DAY_US).is_first_distinct()).select(pl.all() // SECOND_US)
    return {ClockChange.after(time_s, back_s, zone) for time_s, back_s in each_day.iter_rows()}


def _to_utc(local: pl.Series, zone: str, which: Literal["earliest", "latest"] = "earliest") -> pl.Series:
    clock = local.cast(pl.Datetime("us"))
    return clock.dt.replace_time_zone(zone, ambiguous=which, non_existent="null").cast(pl.Int64)


def localize(stamps: Stamps, zone: str | None) -> Localized:
    """Turn clock times in `zone` into instants. With no zone, they stay as they are."""
    local = stamps.local
    if local is None or zone is None or not local.count():
        return Localized(stamps.either())
    low, high = int(local.min()) // QUARTER_US, int(local.max()) // QUARTER_US  # type: ignore[arg-type]
    # A zone is slow to ask, so ask it once for each quarter hour where those are fewer than the rows.
    tabled = high - low < len(local)
    asked = pl.int_range(low, high + 1, eager=True) * QUARTER_US if tabled else local
    first, second = _to_utc(asked, zone), _to_utc(asked, zone, "latest")
    gap = first.is_null() & asked.is_not_null()
    if gap.any():
        first = first.fill_null(_to_utc(asked - DAY_US, zone) + DAY_US)
    repeat = (second - first).replace(0, None)
    index = local // QUARTER_US - low if tabled else None

    def for_rows(answers: pl.Series) -> pl.Series:
        return answers if index is None else answers.gather(index)

    time = local + for_rows(first - asked)
    return Localized(
        time if stamps.instant is None else time.fill_null(stamps.instant),
        time + for_rows(repeat) if repeat.count() else None,
        for_rows(gap).fill_null(False) if gap.any() else None,
    )


def second_pass(localized: Localized, groups: pl.Series, on_repeat: bool) -> pl.Series:
    """`localized.time`, taking the later hour for rows that come after the clock is seen to step back.

    A series steps back by repeating a time (`on_repeat`); in a list of events equal times are ordinary. Where
    a group's rows step back more than once they are not in order, and only a repeated reading is moved.
    """
    if localized.later is None or not localized.later.count():
        return localized.time
    times = localized.time.drop_nulls()
    backwards = (times.diff() < 0).sum() > (times.diff() > 0).sum()
    rows = pl.DataFrame({"group": groups, "time": localized.time, "later": localized.later}).with_row_index()
    rows = rows.drop_nulls("later").with_columns(night=pl.col("time") // (DAY_US * 30))
    rows = rows.reverse() if backwards else rows
    step = pl.col("time").diff()
    back = (step <= 0 if on_repeat else step < -_DISORDER_US).fill_null(False)
    in_order, after = (back.sum() == 1).over("group", "night"), (back.cum_sum() > 0).over("group", "night")
    again = pl.int_range(pl.len()).over("group", "time") % 2 == 1 if on_repeat else pl.lit(False)
    moved = rows.filter(pl.when(in_order).then(after).otherwise(again))
    return localized.time.clone().scatter(moved["index"], moved["later"])


class RepeatedHour:
    """`second_pass` for a log of devices' events that comes in parts, so that the clock may go back between two.

    The log may be in order of time, or of device and then time.
    """

    def __init__(self) -> None:
        self._seen = pl.DataFrame(schema={"time": pl.Int64, "later": pl.Int64, "group": pl.String})

    @property
    def met(self) -> bool:
        return not self._seen.is_empty()

    def times(self, localized: Localized, devices: pl.Series) -> pl.Series:
        if localized.later is None or not localized.later.count():
            return localized.time
        runs = devices.rle().len()
        by_device = runs < len(devices) / 2 and runs == devices.n_unique()
        rows = pl.select(
            time=localized.time, later=localized.later, group=devices if by_device else pl.lit("")
        )
        rows = pl.concat([self._seen, rows])
        # The rows on each side of a step back, and the last row, tell the next part all that this one showed.
        back = pl.col("time").diff() < -_DISORDER_US
        self._seen = rows.drop_nulls().filter(back | back.shift(-1, fill_value=True)).tail(8)
        return second_pass(Localized(rows["time"], rows["later"]), rows["group"], on_repeat=False).tail(
            len(devices)
        )

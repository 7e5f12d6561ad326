"""A hospital's charts, each with the same in words."""

from datetime import datetime, timedelta
from typing import NamedTuple

from markupsafe import Markup

from carecast.web.charts import Line, line_chart, week_grid
from carecast.web.patients.words import Words
from carecast.workspace import shown
from carecast.workspace.public import Curves, Point

_A_MONDAY = datetime(2024, 1, 1)


class Day(NamedTuple):
    chart: Markup
    rows: list[tuple[str, str, str]]
    """For each hour: the time, the value and its range."""
    has_past: bool
    has_forecast: bool
    has_band: bool


class Week(NamedTuple):
    chart: Markup
    busiest: str


def day_figure(curves: Curves | None, words: Words, title: str, minutes: bool = False) -> Day | None:
    """Today so far, and the next 24 hours."""
    if curves is None:
        return None
    say, today = words.language.say, curves.today
    ahead = [point for point in curves.ahead if point.value is not None]
    # One point is only the latest reading again.
    ahead = curves.ahead if len(ahead) > 1 else []

    def text(value: float) -> str:
        return words.duration(value) if minutes else words.count(shown(value, curves.few_up_to))

    def row(point: Point, value: float) -> tuple[str, str, str]:
        ends = dict.fromkeys(text(end) for end in (point.q10, point.q90) if end is not None)
        return say("{time:%a %H:%M}", time=point.time), text(value), " – ".join(ends)

    hourly = [*today, *(point for point in ahead[1:] if point.time.minute == 0)]
    chart = line_chart(
        [_line(today, "actual"), _line(ahead, "forecast")],
        say("{title}: a chart. The table below has its figures.", title=title),
        now=words.now,
        few_up_to=curves.few_up_to,
        minutes=minutes,
        language=words.language,
    )
    rows = [row(point, point.value) for point in hourly if point.value is not None]
    has_band = any(point.q90 is not None for point in ahead)
    return Day(chart, rows, bool(today), bool(ahead), has_band) if chart else None


def week_figure(curves: Curves | None, words: Words) -> Week | None:
    """None for a week with no shape, as when every count is small."""
    if curves is None or len({value for day in curves.week for value in day} - {None}) < 2:
        return None
    say, peaks = words.language.say, []
    for number, day in enumerate(curves.week):
        if known := [value for value in day if value is not None]:
            peaks.append((max(known), _A_MONDAY + timedelta(days=number, hours=day.index(max(known)))))
    times = ", ".join(say("{time:%a %H:%M}", time=time) for _, time in peaks)
    chart = week_grid(curves.week, say("The busiest hour of each day: {times}.", times=times), words.language)
    busiest = max(peaks, key=lambda peak: peak[0])[1]
    return Week(chart, say("It is usually busiest around {time:%a %H:%M}.", time=busiest))


def _line(points: list[Point], style: str) -> Line:
    return Line(
        [point.time for point in points],
        [point.value for point in points],
        style,
        [point.q10 for point in points],
        [point.q90 for point in points],
    )

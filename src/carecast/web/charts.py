"""Charts as inline SVG. They stretch to any width while their text keeps its size; site.css colours them.

A value that is None or NaN is missing, and leaves a gap. `label` is what a screen reader says instead.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import NamedTuple

from markupsafe import Markup, escape

from carecast.times import day_start
from carecast.web.language import ENGLISH, PageLanguage

Values = Sequence[float | None]

_HEIGHT, _TOP, _BASE = 200, 18, 176
_TICK_HOURS = (1, 2, 3, 6, 12, 24, 48, 96, 168, 336, 672, 1344, 2688)
_MOST_TICKS = 6
_SHADES = 5


class Line(NamedTuple):
    times: Sequence[datetime]
    values: Values
    style: str = "actual"
    """A class in site.css: "actual", "forecast" or "other"."""
    low: Values = ()
    high: Values = ()


def line_chart(
    lines: Sequence[Line],
    label: str,
    *,
    now: datetime | None = None,
    threshold: float | None = None,
    few_up_to: int = 0,
    minutes: bool = False,
    dated: bool = False,
    language: PageLanguage = ENGLISH,
) -> Markup:
    """Lines over time, each with a band if it has `low` and `high`. Empty if there is nothing to draw.

    Counts up to `few_up_to` are marked "few" on the axis. With `minutes`, the axis is one of durations. With
    `dated`, days are named by their date however few they are.
    """
    if (greatest := _greatest(lines, threshold)) is None:
        return Markup()
    axis = _Axis(max(greatest, few_up_to * 1.5), minutes)
    times = [time for line in lines for time in line.times] + ([now] if now else [])
    start, end = min(times, key=datetime.timestamp), max(times, key=datetime.timestamp)
    x = _across(start, end)
    parts = [axis.drawn(few_up_to, language), _plotted(lines, x, axis.y)]
    for time, text in _time_ticks(start, end, language, dated):
        parts.append(f'<text x="{x(time):.1f}%" y="{_BASE + 18}">{escape(text)}</text>')
    if threshold is not None:
        parts.append(_rule("threshold", axis.y(threshold)))
    if now:
        at = f"{x(now):.1f}%"
        parts.append(f'<line class="now" x1="{at}" x2="{at}" y1="{_TOP - 3}" y2="{_BASE}"/>')
        parts.append(f'<text class="now" x="{at}" y="{_TOP - 7}">{escape(language.say("Now"))}</text>')
    return _svg("chart", _HEIGHT, label, parts)


def week_grid(week: Sequence[Values], label: str, language: PageLanguage = ENGLISH) -> Markup:
    """Seven rows of 24 hours from Monday, shaded from the week's least value to its greatest."""
    known = [value or 0 for day in week for value in day if _known(value)]
    if not known:
        return Markup()
    least, spread = min(known), max(known) - min(known)
    parts = [f'<text x="{hour / 0.24:.1f}%" y="12">{hour:02}:00</text>' for hour in (0, 6, 12, 18)]
    for row, (name, day) in enumerate(zip(language.weekdays, week, strict=True)):
        parts.append(f'<text class="side" x="-8" y="{36 + row * 24}">{escape(name)}</text>')
        for hour, value in enumerate(day):
            shade = (
                min(int(((value or 0) - least) / (spread or 1) * _SHADES), _SHADES - 1)
                if _known(value)
                else "x"
            )
            parts.append(
                f'<rect class="shade-{shade}" x="{hour / 0.24:.2f}%" y="{20 + row * 24}" width="3.8%" height="22"/>'
            )
    return _svg("chart week", 188, label, parts)


class _Axis:
    """From zero to a round number, in at most five steps."""

    def __init__(self, greatest: float, minutes: bool = False) -> None:
        greatest, self._unit = max(greatest, 2), 60 if minutes and greatest > 100 else 1
        power = 10 ** math.floor(math.log10(max(greatest / self._unit / 5, 1)))
        self._step = next(s for size in (1, 2, 5, 10) if (s := size * power * self._unit) * 5 >= greatest)
        self._top, self._minutes = math.ceil(greatest / self._step) * self._step, minutes

    def y(self, value: float) -> float:
        return _BASE - (_BASE - _TOP) * max(value, 0) / self._top

    def drawn(self, few_up_to: int, language: PageLanguage) -> str:
        def mark(value: float, text: str) -> str:
            return f'<text class="side" x="-8" y="{self.y(value) + 4:.1f}">{escape(text)}</text>'

        parts, few_height = [], _BASE - self.y(few_up_to)
        if few_up_to:
            parts.append(
                f'<rect class="few" y="{self.y(few_up_to):.1f}" width="100%" height="{few_height:.1f}"/>'
            )
            parts.append(mark(few_up_to / 2, language.say("few")))
        for value in range(0, self._top + 1, self._step):
            if value and value <= few_up_to:
                continue
            parts.append(_rule("grid" if value else "base", self.y(value)))
            if value and self._unit > 1:
                parts.append(mark(value, language.say("{hours} h", hours=value // 60)))
            elif value and self._minutes:
                parts.append(mark(value, language.say("{minutes} min", minutes=value)))
            elif value or not few_up_to or few_height > 28:
                parts.append(mark(value, str(value)))
        return "".join(parts)


def _known(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def _greatest(lines: Sequence[Line], threshold: float | None) -> float | None:
    known = [value or 0 for line in lines for value in (*line.values, *line.high) if _known(value)]
    return max(*known, threshold or 0) if known else None


def _across(start: datetime, end: datetime) -> Callable[[datetime], float]:
    """A time's place on the axis, in percent."""
    start_s, span_s = start.timestamp(), end.timestamp() - start.timestamp()
    return lambda time: 100 * (time.timestamp() - start_s) / span_s if span_s else 50


def _plotted(lines: Sequence[Line], x: Callable[[datetime], float], y: Callable[[float], float]) -> str:
    def runs(times: Sequence[datetime], *columns: Values) -> Iterator[list[list[str]]]:
        """For each stretch with nothing missing, the points of each column."""
        for whole, group in groupby(
            zip(times, *columns, strict=False), lambda row: all(map(_known, row[1:]))
        ):
            if whole:
                rows = list(group)
                yield [[f"{x(row[0]):.2f} {y(row[n + 1]):.1f}" for row in rows] for n in range(len(columns))]

    paths = []
    for line in lines:
        if band := "".join(
            f"M{' '.join(low + high[::-1])}z" for low, high in runs(line.times, line.low, line.high)
        ):
            paths.append(f'<path class="band" d="{band}"/>')
        # "h0" gives a lone reading a dot.
        trace = "".join(f"M{' '.join(points)}h0" for (points,) in runs(line.times, line.values))
        paths.append(f'<path class="line {escape(line.style)}" d="{trace}"/>')
    return f'<svg viewBox="0 0 100 {_HEIGHT}" preserveAspectRatio="none">{"".join(paths)}</svg>'


def _time_ticks(
    start: datetime, end: datetime, language: PageLanguage, dated: bool
) -> Iterator[tuple[datetime, str]]:
    """On the local clock. Midnight is named by its weekday or, if that would not do, its date."""
    hours = (end.timestamp() - start.timestamp()) / 3600
    step = next((step for step in _TICK_HOURS if hours / step <= _MOST_TICKS), 24 * math.ceil(hours / 120))
    time = day_start(start)
    while time.astimezone(UTC) <= end.astimezone(UTC):
        if time.astimezone(UTC) >= start.astimezone(UTC):
            style = "%H:%M" if time.hour else "%a" if hours <= 168 and not dated else "%d %b"
            yield time, language.format_field(time, style)
        time += timedelta(hours=step)


def _rule(style: str, y: float) -> str:
    return f'<line class="{style}" x2="100%" y1="{y:.1f}" y2="{y:.1f}"/>'


def _svg(style: str, height: int, label: str, parts: list[str]) -> Markup:
    return Markup(
        f'<svg class="{style}" height="{height}" role="img" aria-label="{escape(label)}">{"".join(parts)}</svg>'
    )

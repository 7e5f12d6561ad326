"""The performance report's charts, as inline SVG that stretches while its text keeps its size.

performance.css colours them. A marked point also differs in size, for a printer without colour.
"""

import math
from collections.abc import Callable, Sequence
from datetime import date
from itertools import pairwise

from markupsafe import Markup

from carecast.measures.review import Trend
from carecast.measures.standard import first_day

_HEIGHT, _TOP, _BASE = 140, 12, 118
_MINUTE_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440)


def measure_text(value: float | None, unit: str) -> str:
    """A share that is not quite all or none never reads as such.

    >>> measure_text(0.9999, "share"), measure_text(135.2, "minutes"), measure_text(1234, "count")
    ('>99.9%', '2 h 15 min', '1,234')
    """
    if value is None:
        return "–"
    if unit == "share":
        return "<0.1%" if 0 < value < 0.0005 else ">99.9%" if 0.9995 <= value < 1 else f"{value:.1%}"
    if unit == "count":
        return f"{value:,.0f}"
    hours, minutes = divmod(round(value), 60)
    return f"{round(value)} min" if hours < 2 else f"{hours} h {minutes:02} min"


def control_chart(trend: Trend, name_of: Callable[[date], str]) -> Markup:
    measure, rows = trend.measure, {row["period"]: row for row in trend.rows.iter_rows(named=True)}
    periods = [min(rows)]
    while periods[-1] < max(rows):
        periods.append(first_day(periods[-1], trend.by, 1))
    width = 100 / len(periods)
    x = {period: (slot + 0.5) * width for slot, period in enumerate(periods)}
    values = [row["value"] for row in rows.values()]
    limits = [row[side] for row in rows.values() for side in ("low", "high") if row[side] is not None]
    # The wide limits of a period with few visits must not flatten the line.
    room = max(values) - min(values) or math.inf
    least, most = max(min(values + limits), min(values) - room), min(max(values + limits), max(values) + room)
    y, axis = _axis(least, most, measure.unit)

    bands, lines, points = [], [], []
    for period, row in rows.items():
        if row["centre"] is not None:
            left, top, middle = x[period] - width / 2, y(row["high"]), y(row["centre"])
            bands.append(_rect("usual", left, width, top, y(row["low"]) - top))
            lines.append(_line("centre", left, middle, left + width, middle))
        side = (row["signal"] or 0) * measure.better
        tone = "better" if side > 0 else "worse" if side < 0 else "changed" if row["signal"] else "plain"
        told = f"{name_of(period)}: {measure_text(row['value'], measure.unit)}{', partial' * row['partial']}"
        points.append(
            f'<circle class="{"partial" if row["partial"] else tone}" cx="{x[period]:.2f}%" cy="{y(row["value"]):.1f}" '
            f'r="{5.5 if row["signal"] else 2.5}"><title>{Markup.escape(told)}</title></circle>'
        )
    for before, after in pairwise(periods):
        if before in rows and after in rows:
            style = "trace partial" if rows[before]["partial"] or rows[after]["partial"] else "trace"
            lines.append(_line(style, x[before], y(rows[before]["value"]), x[after], y(rows[after]["value"])))
    if trend.shift_from:
        edge = x[trend.shift_from] - width / 2
        lines.append(_line("shift", edge, _TOP - 6, edge, _BASE))
    halfway = periods[len(periods) // 2]
    places = {halfway: ("middle", x[halfway]), periods[0]: ("start", 0), periods[-1]: ("end", 100)}
    ticks = [_text(*place, name_of(period)) for period, place in places.items()]
    marked = [name_of(period) for period, row in rows.items() if row["signal"]]
    label = f"{measure.title}, {name_of(periods[0])} to {name_of(periods[-1])}."
    label += f" Outside the usual range: {', '.join(marked)}." * bool(marked)
    return _svg(label, [*bands, axis, *lines, *points, *sorted(ticks)])


def hour_bars(gone: Sequence[int], breaches: Sequence[int], label: str) -> Markup:
    """For each hour of the day, its breaches in front of all its visits."""
    y, axis = _axis(0, max(gone), "count")
    width = 100 / len(gone)
    bars = [
        _rect(style, (hour + 0.1) * width, 0.8 * width, y(count), _BASE - y(count))
        for style, counts in (("visits", gone), ("breaches", breaches))
        for hour, count in enumerate(counts)
    ]
    return _svg(
        label, [axis, *bars, *(_text("start", hour * width, f"{hour:02}:00") for hour in (0, 6, 12, 18))]
    )


def _axis(least: float, most: float, unit: str) -> tuple[Callable[[float], float], str]:
    """A value's height, and the rules at round values."""
    scale = 100 if unit == "share" else 1
    span = max((most - least) * scale, 1 if unit == "share" else 3)
    power = 10.0 ** math.floor(math.log10(span / 4))
    steps = [*_MINUTE_STEPS * (unit == "minutes"), *(size * power for size in (1, 2, 5, 10))]
    step = next(step for step in steps if 4 * step >= span and (step >= 1 or unit == "share"))
    first, last = math.floor(least * scale / step + 1e-9), math.ceil(most * scale / step - 1e-9)
    if first == last:
        first, last = (first - 1, last) if first else (0, 1)

    def y(value: float) -> float:
        return _BASE - (_BASE - _TOP) * min(max((value * scale / step - first) / (last - first), 0), 1)

    parts = []
    for value in (tick * step for tick in range(first, last + 1)):
        in_hours = unit == "minutes" and step % 60 == 0
        text = (
            f"{value / 60:g} h"
            if in_hours
            else f"{value:,g}" + {"share": "%", "minutes": " min"}.get(unit, "")
        )
        parts.append(_line("rule", 0, y(value / scale), 100, y(value / scale)))
        parts.append(f'<text class="end" x="-6" y="{y(value / scale) + 4:.1f}">{text}</text>')
    return y, "".join(parts)


def _rect(style: str, left: float, width: float, top: float, height: float) -> str:
    return f'<rect class="{style}" x="{left:.2f}%" width="{width + 0.01:.2f}%" y="{top:.1f}" height="{height:.1f}"/>'


def _line(style: str, x1: float, y1: float, x2: float, y2: float) -> str:
    return f'<line class="{style}" x1="{x1:.2f}%" y1="{y1:.1f}" x2="{x2:.2f}%" y2="{y2:.1f}"/>'


def _text(anchor: str, x: float, text: str) -> str:
    return f'<text class="{anchor}" x="{x:.1f}%" y="{_BASE + 17}">{Markup.escape(text)}</text>'


def _svg(label: str, parts: Sequence[str]) -> Markup:
    return Markup(
        f'<svg height="{_HEIGHT}" role="img" aria-label="{Markup.escape(label)}">{"".join(parts)}</svg>'
    )

"""Draw history, forecast and band."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from carecast.files import FilePath
from carecast.forecasting.results import Forecasts
from carecast.forecasting.spans import DateSpan
from carecast.forecasting.steps import describe_step, step_starts
from carecast.reports.plots import COLOURS, INK, date_axis, figure, save_plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PANELS = 12


def write_forecast_plot(forecasts: Forecasts, path: FilePath, lone_name: str | None = None) -> None:
    """A panel for each series, or for the busiest `MAX_PANELS` of them. `lone_name` titles one that has no id."""
    shown = sorted(forecasts.done, key=lambda done: -np.nansum(done[1].mean[done[0].leads]))[:MAX_PANELS]
    columns = 1 if len(shown) < 4 else 2
    rows = -(-len(shown) // columns)
    with figure(9 if columns == 1 else 13, 1.2 + 2.4 * rows) as drawn:
        for place, (job, ahead) in enumerate(shown, start=1):
            axes, history = drawn.add_subplot(rows, columns, place), job.history
            past = history.values[
                -max(2 * len(job.times), 7 * history.per_day, 42 if history.per_day else 110) :
            ]
            numbers = np.arange(history.end - len(past), history.end)
            axes.plot(
                step_starts(history.grid, numbers, None), past, ".-", color=INK, lw=1, ms=2, label="Readings"
            )
            times = job.times.dt.replace_time_zone(None).to_numpy()
            low, high = ahead.quantiles([0.1, 0.9])[job.leads].T
            marker = "o" if len(times) == 1 else ""
            axes.plot(times, ahead.mean[job.leads], color=COLOURS[0], marker=marker, label="Forecast")
            axes.fill_between(times, low, high, color=COLOURS[0], alpha=0.2, label="80% interval")
            if forecasts.request.threshold is not None:
                axes.axhline(forecasts.request.threshold, color=COLOURS[1], lw=1, ls="--", label="Threshold")
            days = history.grid.first_days(numbers[:1])[0], times[-1].astype("datetime64[D]").astype(int)
            _shade(axes, forecasts.request.calendar.of(history.site or history.hospital_id).spans, *days)
            name = lone_name if lone_name and len(forecasts.done) == 1 else history.hospital_id
            axes.set_title(f"{name} ({describe_step(history.grid.step_us)}, by {ahead.model})")
            axes.set_ylim(bottom=0)
            date_axis(axes)
        drawn.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5)
        if len(shown) < len(forecasts.done):
            drawn.suptitle(f"The busiest {len(shown)} of {len(forecasts.done):,} series")
        save_plot(drawn, path)


def _shade(axes: "Axes", spans: Sequence[DateSpan], first_day: int, last_day: int) -> None:
    """The user's own dates."""
    shown = [span for span in spans if span.first <= last_day and span.last >= first_day]
    for place, span in enumerate(shown):
        # Matplotlib also counts days from 1970.
        ends = max(span.first, first_day), min(span.last, last_day) + 1
        axes.axvspan(*ends, color=COLOURS[4], alpha=0.15, lw=0, label=None if place else "Your dates")

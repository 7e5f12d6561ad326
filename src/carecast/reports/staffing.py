"""Draw a roster: the work and the doctors, then the simulated waits and the share seen in time."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from carecast.errors import plural
from carecast.files import FilePath
from carecast.reports.plots import COLOURS, INK, MUTED, figure, save_plot
from carecast.staffing.doctor_time import Replay
from carecast.staffing.planning import HospitalPlan
from carecast.staffing.simulation import RosterResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import SubFigure

MOST_HOSPITALS = 4
_BLUE, _RED, _GREEN = COLOURS[:3]


def write_staffing_plot(plans: Sequence[HospitalPlan], path: FilePath, named: bool) -> None:
    """One above the other, for the busiest `MOST_HOSPITALS`."""
    shown = sorted(plans, key=lambda plan: -plan.outcome.demand.mean.sum())[:MOST_HOSPITALS]
    heights = [7.2 + 2.4 * bool(plan.replay) for plan in shown]
    with figure(11 if shown[0].outcome.demand.period.days <= 14 else 16, sum(heights)) as drawn:
        parts = drawn.subfigures(len(shown), squeeze=False, height_ratios=heights)
        for plan, part in zip(shown, parts.ravel(), strict=True):
            _draw(plan, part, f"{plan.hospital_id}: " * named)
        if len(shown) < len(plans):
            drawn.suptitle(f"The busiest {len(shown)} of {len(plans):,} hospitals")
        save_plot(drawn, path)


def _draw(plan: HospitalPlan, part: "SubFigure", name: str) -> None:
    outcome, hours = plan.outcome, plan.outcome.hours()
    before = plan.before.hours() if plan.before else None
    cover, waits, shares, *more = part.subplots(3 + bool(plan.replay))
    edges = np.arange(hours.height + 1)
    middles, short = edges[:-1] + 0.5, int(outcome.short.sum())
    result = f"missed in {short:,} of {hours.height:,} hours" if short else "met in every hour"
    period = outcome.demand.period
    days = f"{plural(period.days, 'day')} from {period.start.day} {period.start:%B %Y}"
    title = f"{name}{outcome.roster.doctor_hours:,g} doctor-hours for {days}. The target is {result}"
    part.suptitle(title, x=0.005, ha="left", fontsize=13, fontweight="bold")

    work = hours["arrivals"] * outcome.care.minutes_per_patient / 60
    cover.stairs(work, edges, fill=True, color=_BLUE, alpha=0.25, label="Work arriving, in doctors")
    cover.stairs(hours["doctors"], edges, baseline=None, color=INK, lw=1.6, label="Doctors on duty")
    cover.set_title("Demand and cover")
    cover.yaxis.get_major_locator().set_params(integer=True)

    waits.set_title("Simulated wait, in minutes")
    if outcome.keeps_up:
        low, high = hours["wait_min_q10"].to_numpy(), hours["wait_min_q90"].to_numpy()
        waits.plot(middles, hours["wait_min"].to_numpy(), color=_BLUE, label="Mean")
        waits.fill_between(middles, low, high, color=_BLUE, alpha=0.2, lw=0, label="Four runs in five")
    else:
        waits.text(
            0.5,
            0.5,
            "The doctors cannot keep up: the queue grows without end.",
            ha="center",
            color=_RED,
            transform=waits.transAxes,
        )
        waits.set_yticks([])

    _draw_shares(shares, outcome, hours)
    if before is not None:
        earlier = {"color": MUTED, "lw": 1, "ls": "--", "label": "Before the changes"}
        cover.stairs(before["doctors"], edges, baseline=None, **earlier)
        if outcome.keeps_up:
            waits.plot(middles, before["wait_min"].to_numpy(), **earlier)
        if len(outcome.care.priorities) == 1:
            shares.plot(middles, before["share_within"].to_numpy() * 100, **earlier)
    for axes in (cover, waits, shares):
        _day_axis(axes, hours["time"])
    if plan.replay:
        _draw_replay(more[0], plan.replay)
    for axes in (cover, waits, shares, *more):
        axes.set_ylim(bottom=axes.get_ylim()[0] if axes is shares else 0)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=6, borderaxespad=0)


def _draw_shares(axes: "Axes", outcome: RosterResult, hours: pl.DataFrame) -> None:
    priorities, middles = outcome.care.priorities, np.arange(hours.height) + 0.5
    axes.set_title("Simulated % seen in time")
    for number, priority in enumerate(priorities):
        colour = (_GREEN, *COLOURS[3:], _BLUE)[number % 6]
        column = f"share_within_{priority.name}" if len(priorities) > 1 else "share_within"
        label = f"{priority.name} within {priority.within_min:g} min".strip()
        axes.plot(middles, hours[column].to_numpy() * 100, color=colour, label=label[0].upper() + label[1:])
        axes.axhline(
            priority.share * 100, color=colour, lw=1, ls=":", label="Target" if number == 0 else None
        )
    if outcome.short.any():
        axes.fill_between(
            np.repeat(np.arange(hours.height + 1), 2)[1:-1], 0, 1, where=np.repeat(outcome.short, 2).tolist(),
            transform=axes.get_xaxis_transform(), color=_RED, alpha=0.15, lw=0, label="Target missed",
        )  # fmt: skip
    axes.set_ylim(max(axes.get_ylim()[0] - 5, -1), 101)


def _day_axis(axes: "Axes", times: pl.Series) -> None:
    """A line at each midnight, or with many days at each week's, and hours where there is room."""
    days = len(times) / 24
    marked = (times.dt.hour() == 0) & (times.dt.weekday() == 1 if days > 35 else True)
    form = "%a %d %b" if days <= 14 or days > 35 else "%a\n%d"
    axes.set_xticks(marked.arg_true().to_list(), times.filter(marked).dt.strftime(form).to_list(), ha="left")
    if days <= 8:
        hours = times.dt.hour().is_in([12] if days > 2 else [3, 6, 9, 12, 15, 18, 21])
        labels = times.filter(hours).dt.strftime("%H:%M").to_list()
        axes.set_xticks(hours.arg_true().to_list(), labels if days <= 2 else [""] * len(labels), minor=True)
    axes.set_xlim(0, len(times))


def _draw_replay(axes: "Axes", replay: Replay) -> None:
    by_hour = replay.by_hour
    axes.set_title(f"Check: mean wait on the log's last {replay.days} days, by hour of arrival")
    axes.plot(by_hour["hour"], by_hour["logged_wait_min"], "o-", color=INK, ms=3, label="Logged")
    axes.plot(by_hour["hour"], by_hour["simulated_wait_min"], color=_BLUE, label="Simulated")
    axes.set_xticks(range(0, 24, 3), [f"{hour:02}:00" for hour in range(0, 24, 3)])

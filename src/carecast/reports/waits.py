"""The report on a wait model: how far off it was, when, and what it goes by."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup

from carecast.files import FilePath
from carecast.reports.pages import write_page
from carecast.reports.plots import COLOURS, MUTED, date_axis, figure, inline_svg
from carecast.waits.evaluation import AT_ARRIVAL, Evaluation

_ACTUAL = pl.col("actual_min")
_ERRORS = {
    "model": (pl.col("wait_min") - _ACTUAL).abs().mean(),
    "rolling": (pl.col("rolling_mean_min") - _ACTUAL).abs().mean(),
    "median": (pl.col("median_min") - _ACTUAL).abs().mean(),
}
_MOST_QUEUES = 40


def minutes(value: float | None) -> str | None:
    """Enough digits for waits of seconds, and no more than waits of hours deserve."""
    return None if value is None else f"{value:,.{2 if abs(value) < 10 else 1}f}"


def verdict(found: Evaluation) -> str:
    own, *rivals = found.scores.filter(moment=AT_ARRIVAL).rows(named=True)
    best = min(rivals, key=lambda row: row["mae_min"])
    gain = 1 - own["mae_min"] / best["mae_min"] if best["mae_min"] else 0.0
    than = (
        "about the same as" if abs(gain) < 0.005 else f"{abs(gain):.0%} {'less' if gain > 0 else 'more'} than"
    )
    return (
        f"At arrival, the {own['model']} model was off by {minutes(own['mae_min'])} minutes on average, {than} "
        f"the {best['model'].replace('-', ' ').replace('svr', 'SVR')} ({minutes(best['mae_min'])}). Its 80% range held "
        f"{own['coverage']:.0%} of {own['visits']:,} waits. It learned from the first {_days(found.trained_days)} "
        f"and was tested on the last {_days(found.tested_days)}."
    )


def score_table(found: Evaluation) -> tuple[list[str], list[list[Any]]]:
    header = ["Moment", "Model", "Predictions", "Mean error (min)", "RMSE", "Bias", "In range", "Range width"]
    rows = [
        [
            *(row["moment"], row["model"], f"{row['visits']:,}"),
            *(minutes(row[name]) for name in ("mae_min", "rmse_min", "bias_min")),
            None if row["coverage"] is None else f"{row['coverage']:.1%}",
            minutes(row["width_min"]),
        ]
        for row in found.scores.rows(named=True)
    ]
    return header, rows


def write_waits_report(found: Evaluation, path: FilePath, notes: Sequence[str] = ()) -> None:
    visits = found.visits.with_columns(pl.col(pl.Datetime).dt.replace_time_zone(None))
    write_page(
        path,
        "waits.html",
        title="Wait predictions",
        verdict=verdict(found),
        scores=score_table(found),
        starts=_starts_plot(visits),
        agreement=_agreement_plot(visits),
        hours=_hours_plot(visits),
        queues=_queue_table(visits),
        most_queues=_MOST_QUEUES,
        drivers=_drivers_plot(found.drivers) if found.drivers else None,
        notes=notes,
    )


def _days(count: int) -> str:
    return "day" if count == 1 else f"{count:,} days"


def _starts_plot(visits: pl.DataFrame) -> tuple[Markup, str]:
    """A day of middling size at the busiest hospital, so that it is not picked for how well it went."""
    hospital = visits["hospital_id"].mode().sort()[0]
    own = visits.filter(hospital_id=hospital).with_columns(day=pl.col("arrived_at").dt.date())
    sizes = own.group_by("day").len().sort("len", "day")
    date = sizes["day"][sizes.height // 2]
    day = own.filter(day=date).sort("arrived_at")
    day = day[max(0, day.height // 2 - 20) :][:40]
    arrived, turn = day["arrived_at"].to_numpy(), np.arange(1, day.height + 1)
    low, high = (
        (day[name].to_numpy() * 60_000).astype("m8[ms]") for name in ("wait_min_q10", "wait_min_q90")
    )
    with figure(8, 4.6) as drawn:
        axes = drawn.subplots()
        axes.hlines(turn, arrived + low, arrived + high, color=COLOURS[0], alpha=0.3, lw=4, label="80% range")
        axes.plot(arrived, turn, "|", color=MUTED, label="Arrived")
        axes.plot(day["start_at"].to_numpy(), turn, "o", ms=3.5, color=COLOURS[0], label="Predicted start")
        axes.plot(day["started_at"].to_numpy(), turn, "x", ms=4.5, color=COLOURS[1], label="Actual start")
        axes.set_ylabel("Visits, in order of arrival")
        axes.invert_yaxis()
        axes.legend(loc="lower left")
        date_axis(axes)
        caption = f"{day.height} consecutive visits at {hospital} on {date}, a test day of middling size."
        return inline_svg(drawn, "Predicted and actual start times of consecutive visits"), caption


def _agreement_plot(visits: pl.DataFrame) -> Markup:
    band = (pl.col("wait_min").rank("min") - 1) * min(20, 1 + visits.height // 30) // pl.len()
    points = {name: _ACTUAL.quantile(level) for name, level in (("low", 0.1), ("mid", 0.5), ("high", 0.9))}
    bands = visits.group_by(band.alias("band")).agg(pl.col("wait_min").median(), **points).sort("band")
    with figure() as drawn:
        axes = drawn.subplots()
        predicted = bands["wait_min"].to_numpy()
        axes.fill_between(
            predicted, bands["low"], bands["high"], alpha=0.18, lw=0, label="Middle 80% of waits"
        )
        axes.plot(predicted, bands["mid"], "o-", ms=3.5, color=COLOURS[0], label="Median wait")
        axes.axline((0, 0), slope=1, color=MUTED, lw=1, ls="--", label="As predicted")
        axes.set(xlabel="Predicted wait (min)", ylabel="Actual wait (min)", xlim=(0, None), ylim=(0, None))
        axes.legend(loc="upper left")
        return inline_svg(drawn, "Actual waits against predicted waits")


def _hours_plot(visits: pl.DataFrame) -> Markup:
    hours = visits.group_by(hour=pl.col("arrived_at").dt.hour()).agg(pl.len(), **_ERRORS).sort("hour")
    hours = hours.filter(pl.col("len") >= pl.min_horizontal(10, pl.col("len").max()))
    with figure() as drawn:
        axes = drawn.subplots()
        for name, label in (("model", "Model"), ("rolling", "Rolling mean"), ("median", "Median")):
            axes.plot(hours["hour"], hours[name], "o-", ms=3.5, label=label)
        axes.set(xlabel="Hour of arrival", ylabel="Mean error (min)", xticks=hours["hour"], ylim=(0, None))
        axes.legend(ncols=3, loc="lower right")
        return inline_svg(drawn, "Mean error by hour of arrival")


def _queue_table(visits: pl.DataFrame) -> tuple[list[str], list[list[Any]]]:
    held = _ACTUAL.is_between("wait_min_q10", "wait_min_q90").mean()
    queues = visits.group_by("hospital_id", "service").agg(pl.len(), _ACTUAL.median(), held=held, **_ERRORS)
    queues = queues.sort("len", "hospital_id", "service", descending=[True, False, False]).head(_MOST_QUEUES)
    header = ["Hospital", "Service", "Visits", "Median wait", "In range", "Model", "Rolling mean", "Median"]
    return header, [
        [hospital, service, f"{count:,}", minutes(wait), f"{share:.0%}", *map(minutes, errors)]
        for hospital, service, count, wait, share, *errors in queues.rows()
    ]


def _drivers_plot(drivers: dict[str, float]) -> Markup:
    with figure(8, 0.9 + 0.32 * len(drivers)) as drawn:
        axes = drawn.subplots()
        axes.barh(list(drivers), list(drivers.values()), height=0.6)
        axes.invert_yaxis()
        axes.grid(axis="y", visible=False)
        axes.set_xlabel("Added error when learned without it (min)")
        return inline_svg(drawn, "How much error is added without each group of inputs")

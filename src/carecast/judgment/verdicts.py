"""One verdict on each reading, with its reason."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np
import polars as pl
from numpy.typing import NDArray

from carecast.arrays import Flags, Ints
from carecast.judgment.jumps import Leap, leaps
from carecast.judgment.panel import Codes, Panel
from carecast.judgment.standstills import Evidence, frozen
from carecast.metrics import METRICS, Metric
from carecast.ragged import firsts
from carecast.times import HOUR_US, SECOND_US, column_to_us

Verdict = Literal["believed", "unconfirmed", "frozen", "withdrawn", "rejected"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


class Finding(NamedTuple):
    verdict: Verdict
    reason: str


FINDINGS = (
    Finding("believed", ""),
    Finding("frozen", "it has repeated one value for too long"),
    Finding("frozen", "it stands still, and so do the hospital's other figures"),
    Finding("frozen", "it stopped moving when other hospitals did"),
    Finding("unconfirmed", "a sudden rise that later readings have yet to bear out"),
    Finding("unconfirmed", "a sudden fall that later readings have yet to bear out"),
    Finding("unconfirmed", "far above anything that this hospital has had"),
    Finding("rejected", "a sudden rise that did not hold"),
    Finding("rejected", "a sudden fall that did not hold"),
    Finding("rejected", "far above the readings before and after it"),
    Finding("withdrawn", "the source gave no figure"),
)
"""In the order of `Evidence`, then of `Leap` for the latest readings, then of `Leap` for earlier ones."""
_UNCONFIRMED = max(Evidence)
_REJECTED = _UNCONFIRMED + max(Leap)
_WITHDRAWN = len(FINDINGS) - 1
_VERDICTS = pl.Series("verdict", [finding.verdict for finding in FINDINGS], pl.Enum(VERDICTS))
_REASONS = [finding.reason for finding in FINDINGS[1:]]
_REASON = pl.Series("reason", [None, *_REASONS], pl.Enum(_REASONS))


def judge(
    readings: Mapping[Metric, pl.DataFrame], neighbours: Mapping[str, Sequence[str]] | None = None
) -> dict[Metric, pl.DataFrame]:
    """Each metric's `hospital_id, time, value`, with each hospital's rows together and in time order, and with
    `verdict` and `reason` added. A null value is a withdrawn reading.

    Give only what was known at the time. An optional column `derived` marks the readings that carecast counted
    itself, whose jumps are real, and `masked` those that stand in for a small count.
    """
    tables = {metric: _in_order(table) for metric, table in readings.items()}
    ids = sorted({id_ for _, sizes in tables.values() for id_ in sizes})
    weighed = {metric: _weighed(metric, table, sizes) for metric, (table, sizes) in tables.items()}
    panels = {metric: _panel(metric, *table, weighed[metric], ids) for metric, table in tables.items()}
    panels = {metric: panel for metric, panel in panels.items() if len(panel.value)}
    found = dict(zip(panels, _findings(list(panels.values()), _positions(neighbours, ids)), strict=True))
    judged = {}
    for metric, (table, _) in tables.items():
        codes = found.get(metric, np.empty(0, np.int8))
        if len(codes) < table.height:
            codes = np.append(codes, 0)[
                weighed[metric].cumsum() - 1
            ]  # An echo shares its original's verdict.
            codes[table["value"].is_null().to_numpy()] = _WITHDRAWN
        rows = pl.Series(codes.astype(np.uint32))
        judged[metric] = table.with_columns(_VERDICTS.gather(rows), _REASON.gather(rows))
    return judged


def judge_alone(time_us: Ints, value: NDArray[np.floating]) -> Codes:
    """Positions in `FINDINGS` for one series of an unknown metric, in time order. 0 is believed."""
    if not len(value):
        return np.empty(0, np.int8)
    panel = Panel(np.array([0, len(value)]), time_us // SECOND_US, np.asarray(value, np.float64), None)
    return _findings([panel], None)[0]


def _findings(panels: Sequence[Panel], neighbours: Ints | None) -> list[Codes]:
    """For each panel's readings, positions in `FINDINGS`."""
    found = frozen(panels, neighbours)
    for panel, codes in zip(panels, found, strict=True):
        leap = leaps(panel, codes > 0)
        at = np.flatnonzero((leap > 0) & (codes == 0))
        if len(at):
            believed = np.flatnonzero((leap == 0) & (codes == 0))
            following = np.append(believed, len(codes))[believed.searchsorted(at)]
            codes[at] = leap[at] + np.where(
                following < panel.first[panel.owner[at] + 1], _REJECTED, _UNCONFIRMED
            )
    return found


def _in_order(table: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, int]]:
    """The table by hospital and time, and how many rows each hospital has. It usually comes so."""
    runs = table["hospital_id"].rle().struct.unnest()
    falls = np.flatnonzero(np.diff(table["time"].to_physical().to_numpy()) < 0) + 1
    ids = runs["value"]
    if not (ids.is_sorted() and np.isin(falls, runs["len"].cum_sum().to_numpy()).all()):
        return _in_order(table.sort("hospital_id", "time", maintain_order=True))
    return table, dict(zip(ids, runs["len"], strict=True))


def _weighed(metric: Metric, table: pl.DataFrame, sizes: Mapping[str, int]) -> Flags:
    """The readings that are evidence: neither withdrawn, nor an echo.

    An archive and a live feed may each bring an hourly count, stamped at different minutes. The second is no sign
    of a standstill, and does not bear out a jump.
    """
    value, time_us = table["value"].cast(pl.Float64).to_numpy(), column_to_us(table["time"])
    weighed, first = ~np.isnan(value), firsts(np.array(list(sizes.values()), np.int64))
    if METRICS[metric].counts_people and not METRICS[metric].adds_up:
        at = np.flatnonzero(value[1:] == value[:-1]) + 1
        own = first.searchsorted(at, "right")
        start, end = first[own - 1], first[own]
        hourly = time_us[end - 1] - time_us[start] >= (end - start - 1) * HOUR_US * 0.75
        weighed[at[(at > start) & hourly & (time_us[at] // HOUR_US == time_us[at - 1] // HOUR_US)]] = False
    return weighed


def _panel(
    metric: Metric, table: pl.DataFrame, sizes: Mapping[str, int], weighed: Flags, ids: Sequence[str]
) -> Panel:
    first = firsts(np.array([sizes.get(id_, 0) for id_ in ids], np.int64))
    if not weighed.all():
        first, table = firsts(weighed)[first], table.filter(weighed)
    return Panel(
        first,
        table["time"].dt.cast_time_unit("us").to_physical().to_numpy() // SECOND_US,
        table["value"].cast(pl.Float64).to_numpy(),
        METRICS[metric],
        *(table[name].to_numpy() if name in table else None for name in ("derived", "masked")),
    )


def _positions(neighbours: Mapping[str, Sequence[str]] | None, ids: Sequence[str]) -> Ints | None:
    if not neighbours:
        return None
    position = {id_: row for row, id_ in enumerate(ids)}
    width = max(map(len, neighbours.values()))
    rows = [[position.get(near, -1) for near in neighbours.get(id_, ())] for id_ in ids]
    return np.array([row + [-1] * (width - len(row)) for row in rows], np.int64).reshape(len(ids), width)

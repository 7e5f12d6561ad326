"""The live board, from a visit log."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from carecast.api.frames import Frame, Table, like, warn_of
from carecast.beds.log import visits_by_hospital
from carecast.boards.board import BoardSettings, draw_board
from carecast.boards.tables import Board, BoardTables, board_tables
from carecast.errors import InputError, Message, Option, Private, some_of
from carecast.readers.visits import read_visits
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import Report
from carecast.times import NEVER_MS, column_from_ms, time_in_table, to_ms, zone_of
from carecast.visits.exports import one_row_each
from carecast.visits.log import latest_event
from carecast.visits.unclosed import EVIDENCE_MS


class DrawnBoards(NamedTuple):
    boards: list[Board]
    now: datetime
    timezone: str | None
    report: Report


def board(
    visits: Table[Frame],
    now: str | datetime | None = None,
    *,
    hospital: str | None = None,
    targets_min: Mapping[str, float] | None = None,
    soon_min: int = 60,
    **reading: Any,
) -> BoardTables[Frame]:
    """Who is in each department as of the latest event up to `now`, or else as of its last.

    Returns the tables `hospitals`, `priorities` and `patients`. `targets_min` gives, for a priority, the wait after
    which a patient is overdue.

    >>> from datetime import timedelta
    >>> arrived = pl.datetime_range(datetime(2025, 1, 6), datetime(2025, 1, 9), "10m", eager=True)
    >>> visits = pl.DataFrame({"arrived_at": arrived, "started_at": arrived + timedelta(minutes=25)})
    >>> board(visits, "2025-01-08 12:00").hospitals.select("waiting", "longest_wait_min").row(0)
    (3, 20.0)
    """
    settings = BoardSettings.parse(
        {"targets_min": {str(k): v for k, v in (targets_min or {}).items()}, "soon_min": soon_min}
    )
    drawn = draw_boards(visits, ReadOptions.parse(reading), now, hospital, settings)
    drawn.report.notes += [
        Message(Private(f"{each.hospital_id}: "), note) for each in drawn.boards for note in each.notes
    ]
    warn_of(drawn.report)
    return BoardTables(*(like(table, visits) for table in board_tables(drawn.boards, drawn.timezone)))


def draw_boards(
    visits: Table[Any],
    options: ReadOptions,
    now: str | datetime | None,
    hospital: str | None,
    settings: BoardSettings,
) -> DrawnBoards:
    reading = read_visits(visits, options)
    frame, timezone = one_row_each(reading.frame), zone_of(reading.frame["arrived_at"])
    if hospital is not None:
        if hospital not in (ids := frame["hospital_id"].unique().sort().to_list()):
            raise InputError(Option("hospital"), " must be one of the log's: ", Private(some_of(ids)), ".")
        frame = frame.filter(hospital_id=hospital)
    moment = latest_event(frame) if now is None else to_ms(time_in_table(now, timezone))
    if moment is None:
        raise InputError(
            "Nothing has happened yet in this log, so it shows no present. Give one with ", Option("now"), "."
        )
    boards = [
        draw_board(id_, _last_weeks(own, moment), moment, settings)
        for id_, own in visits_by_hospital(frame).items()
    ]
    return DrawnBoards(boards, column_from_ms(np.array([moment]), timezone)[0], timezone, reading.report)


def _last_weeks(visits: pl.DataFrame, now: int) -> pl.DataFrame:
    """Those that had an event in the four weeks before the last arrival, or since."""
    came = pl.coalesce("arrived_at", "scheduled_at").dt.epoch("ms")
    last = pl.max_horizontal(came, pl.col("ended_at", "left_at").dt.epoch("ms"))
    return visits.filter(last.fill_null(NEVER_MS) >= came.filter(came <= now).max() - EVIDENCE_MS)

"""What a board shows, and the same as tables. A class's docstring is its description in the OpenAPI document."""

from collections.abc import Sequence
from datetime import datetime
from types import NoneType
from typing import Any, Generic, Literal, NamedTuple, TypeVar, get_args

import polars as pl
from msgspec import Struct, structs

from carecast.boards.census import LogState
from carecast.times import time_type

Frame = TypeVar("Frame")


class Patient(Struct, frozen=True, kw_only=True):
    """One patient, known by the time of arrival. There is no id."""

    stage: Literal["waiting", "in_care", "boarding", "present"]
    priority: str | None
    service: str | None
    arrived_at: datetime
    scheduled_at: datetime | None
    stay_min: float
    waited_min: float | None
    overdue: bool | None
    expected_start: datetime | None
    boarding_min: float | None
    passes_h: int | None
    passes_at: datetime | None


class Queue(Struct, frozen=True, kw_only=True):
    """Those of one priority who are waiting. A null priority is that of patients who have none yet."""

    priority: str | None
    waiting: int
    overdue: int | None
    longest_wait_min: float | None
    target_min: float | None


class Board(Struct, frozen=True, kw_only=True):
    """One hospital at `as_of`, its log's latest event. Unless `state` is live, that is not how it stands now.

    A figure that the log cannot give is null.
    """

    hospital_id: str
    state: LogState
    as_of: datetime | None
    present: int | None = None
    waiting: int | None = None
    overdue: int | None = None
    longest_wait_min: float | None = None
    boarding: int | None = None
    longest_boarding_min: float | None = None
    over_4h: int | None = None
    soon_4h: int | None = None
    over_12h: int | None = None
    soon_12h: int | None = None
    priorities: list[Queue] = []
    patients: list[Patient] = []
    notes: list[str] = []


class BoardTables(NamedTuple, Generic[Frame]):
    hospitals: Frame
    priorities: Frame
    patients: Frame


def board_tables(boards: Sequence[Board], timezone: str | None) -> BoardTables[pl.DataFrame]:
    types: dict[type, Any] = {
        int: pl.Int64,
        float: pl.Float64,
        bool: pl.Boolean,
        datetime: time_type(timezone),
    }

    def table(kind: type[Struct], rows: list[tuple[Board, Any]]) -> pl.DataFrame:
        columns = {"hospital_id": pl.Series([board.hospital_id for board, _ in rows], dtype=pl.String)}
        for field in structs.fields(kind):
            if field.name not in ("hospital_id", *BoardTables._fields, "notes"):
                plain = next((each for each in get_args(field.type) if each is not NoneType), field.type)
                values = [getattr(row, field.name) for _, row in rows]
                columns[field.name] = pl.Series(values, dtype=types.get(plain, pl.String))
        return pl.DataFrame(columns)

    return BoardTables(
        table(Board, [(board, board) for board in boards]),
        table(Queue, [(board, queue) for board in boards for queue in board.priorities]),
        table(Patient, [(board, patient) for board in boards for patient in board.patients]),
    )

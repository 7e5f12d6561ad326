"""Transactions and SQL, as both kinds of database have them."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ClassVar

import polars as pl

from carecast.errors import WorkspaceBusyError, WorkspaceError

WRITER_WAIT_S = 60.0

BUSY = "another command is still writing to it. Run this one again when that ends"
FULL = "the disk is full. Nothing was changed. Free some space, and run this again"


class Transaction(ABC):
    """One driver's connection, and its dialect. Parameters are written `?`, and times travel as ISO text in UTC."""

    TIME: ClassVar[str]
    TEXT: ClassVar[str]
    BYTES: ClassVar[str]
    KEYED: ClassVar[str] = ""
    """Ends the definition of a table that has a primary key."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self.changed: set[str] = set()
        """The tables that rows were added to or deleted from."""

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        """Returns the driver's cursor."""
        return self._connection.execute(self._own(sql), parameters)

    def scalar(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        return next((value for value, *_ in self.execute(sql, parameters).fetchall()), None)

    def change(self, table: str, sql: str, *each: Sequence[Any]) -> int:
        """Run `sql` with each set of parameters. Returns how many rows of `table` that changed."""
        cursor = self._connection.cursor()
        cursor.executemany(self._own(sql), each)
        if cursor.rowcount > 0:
            self.changed.add(table)
        return max(cursor.rowcount, 0)

    def _own(self, sql: str) -> str:
        return sql

    @abstractmethod
    def table_names(self) -> set[str]: ...

    @abstractmethod
    def stream(self, sql: str, parameters: Sequence[Any], rows: int) -> Iterator[list[tuple[Any, ...]]]:
        """A query's result, so many `rows` at a time."""

    @abstractmethod
    def load(self, table: str, rows: pl.DataFrame) -> None:
        """Insert many rows."""

    @abstractmethod
    def among(self, column: str, values: list[Any]) -> tuple[str, Any]:
        """A condition that `column` has one of any number of values, and its one parameter."""

    @abstractmethod
    def time_text(self, column: str) -> str: ...

    @abstractmethod
    def packed(self, expression: str, is_float: bool, order: str) -> str:
        """An aggregate that joins a group's values by commas, exactly. A null is anything but a number."""


class Database(ABC):
    """One writer at a time, and readers that see only whole transactions. Threads may share it."""

    name: str
    """For messages. It holds no password."""
    _errors: ClassVar[type[Exception]]

    @contextmanager
    def transaction(self, *, write: bool, wait_s: float | None = None) -> Iterator[Transaction]:
        """Commits if the block succeeds. A writer waits `wait_s` for its turn."""
        try:
            with self._begun(write, WRITER_WAIT_S if wait_s is None else wait_s) as transaction:
                yield transaction
                transaction.execute("COMMIT")
        except self._errors as error:
            problem = self._problem(error)
            kind = WorkspaceBusyError if problem == BUSY else WorkspaceError
            raise kind(f"{self.name}: {problem}.") from error

    @abstractmethod
    def erase(self, tables: Collection[str], wait_s: float) -> bool:
        """Clear the files of what was deleted from `tables`. False if a reader, or a full disk, prevented that."""

    @abstractmethod
    def _begun(self, write: bool, wait_s: float) -> AbstractContextManager[Transaction]:
        """What was not committed by its end is rolled back."""

    @abstractmethod
    def _problem(self, error: Any) -> str:
        """The driver's error in the user's words."""

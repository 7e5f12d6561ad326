"""Keep one hospital's failure, or one stage's, from stopping the rest of an update."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from carecast.errors import CarecastError, Message, MissingExtraError, WorkspaceError

Result = TypeVar("Result")

log = logging.getLogger(__name__)
# Or a command that sets up no log would print the traceback, with whatever data its message quotes.
log.addHandler(logging.NullHandler())


class Failures(list[str]):
    """A sentence for each. Every one is logged too."""

    def add(self, stage: str, error: Exception | str, hospital_id: str | None = None) -> None:
        # A library's message may quote the data that it failed on.
        reason = error.message if isinstance(error, CarecastError) else error
        reason = reason if isinstance(reason, str) else type(error).__name__
        whose = "" if hospital_id is None else f" of {hospital_id}"
        self.append(Message(f"The {stage}{whose} failed: ", reason, "." * (not reason.endswith("."))))
        log.error(
            "part of an update failed",
            extra={"stage": stage, "hospital_id": hospital_id, "reason": reason},
            exc_info=None if isinstance(error, str) else error,
        )

    @contextmanager
    def stage(self, stage: str, hospital_id: str | None = None) -> Iterator[None]:
        """A workspace that is busy, full or damaged would fail every later stage too, so that is raised."""
        try:
            yield
        except WorkspaceError:
            raise
        except Exception as error:
            self.add(stage, error, hospital_id)

    def together_or_apart(
        self, stage: str, work: Callable[[Sequence[str]], Result], hospital_ids: Sequence[str]
    ) -> list[Result]:
        """`work` of all the hospitals at once, or if that fails, of each one for which it succeeds."""
        try:
            return [work(hospital_ids)]
        except (WorkspaceError, MissingExtraError):
            raise
        except Exception:
            if not hospital_ids:
                raise
        results = []
        for hospital_id in hospital_ids:
            with self.stage(stage, hospital_id):
                results.append(work([hospital_id]))
        return results

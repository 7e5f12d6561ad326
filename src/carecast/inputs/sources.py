"""A workspace remembers how a source was mapped, and knows the source again by its header."""

from typing import NamedTuple

from carecast.readers.columns import KINDS
from carecast.readers.remembered import reused, storable
from carecast.store.store import Session
from carecast.tabular.formats import header_signature
from carecast.tabular.options import ReadOptions, Report
from carecast.tabular.sources import Source, origins


class Remembered(NamedTuple):
    """A change to the options that are kept for one header and purpose."""

    record: str
    purpose: str
    before: ReadOptions | None
    after: ReadOptions


def take_back(session: Session, changes: list[Remembered]) -> None:
    """Each goes, unless a later ingest has changed those options again."""
    for record, purpose, before, after in changes:
        mappings = session.record(record, dict[str, ReadOptions]) or {}
        if mappings.get(purpose) == after:
            del mappings[purpose]
            session.save_record(record, mappings | ({purpose: before} if before else {}))


class KnownSource:
    """One ingest's sources. A mapping is kept for each `purpose`: pings, visits, or a series' metric."""

    def __init__(self, session: Session, sources: Source, given: ReadOptions) -> None:
        self.origins = origins(sources)
        self._session, self.given = session, given
        self._record = f"sources/{header_signature(self.origins, given, KINDS)}"
        self._mappings = session.record(self._record, dict[str, ReadOptions]) or {}
        self.used = ReadOptions()
        """Once the sources have been read: the options, less all that may not be stored."""
        self.remembered: list[Remembered] = []

    @property
    def purposes(self) -> list[str]:
        return list(self._mappings)

    def options(self, purpose: str) -> ReadOptions:
        """What was given, over what is remembered. Times are the workspace's unless a zone is named."""
        return self._merged(purpose).over(ReadOptions(timezone=self._session.timezone))

    def remember(self, purpose: str, report: Report) -> None:
        """Call once the sources have been read.

        A header that needed no mapping is one that many sources have, so nothing is kept for it. Nor is the datum,
        whose default could not be asked for again, nor a choice of rows by a device's or a visit's id.
        """
        used = self._merged(purpose)
        self.used = storable(used, report)
        if note := reused(used, self.given):
            report.note(note)
        if used.columns:
            before, self._mappings[purpose] = self._mappings.get(purpose), self.used
            self._session.save_record(self._record, self._mappings)
            if before != self._mappings[purpose]:
                self.remembered.append(Remembered(self._record, purpose, before, self._mappings[purpose]))

    def _merged(self, purpose: str) -> ReadOptions:
        remembered = self._mappings.get(purpose, ReadOptions())
        if self.given.columns:
            remembered = ReadOptions(columns=remembered.columns, date_order=remembered.date_order)
        return self.given.over(remembered)

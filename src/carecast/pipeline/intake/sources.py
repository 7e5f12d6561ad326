"""A workspace remembers how a source was mapped, and knows the source again by its header."""

from carecast.readers.columns import KINDS
from carecast.readers.remembered import storable
from carecast.store.workspace import Session
from carecast.tabular.formats import header_signature
from carecast.tabular.options import ReadOptions, Report
from carecast.tabular.sources import Source, origins

REMEMBERED = "Read with the options remembered for this header. Give --column to set them afresh."


class KnownSource:
    """One ingest's sources. A mapping is kept for each `purpose`: pings, visits, or a series' metric."""

    def __init__(self, session: Session, sources: Source, given: ReadOptions) -> None:
        self.origins = origins(sources)
        self._session, self.given = session, given
        self._record = f"sources/{header_signature(self.origins, given, KINDS)}"
        self._mappings = session.record(self._record, dict[str, ReadOptions]) or {}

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
        if used != self.given:
            report.note(REMEMBERED)
        if used.columns:
            self._mappings[purpose] = storable(used, report)
            self._session.save_record(self._record, self._mappings)

    def _merged(self, purpose: str) -> ReadOptions:
        remembered = self._mappings.get(purpose, ReadOptions())
        if self.given.columns:
            remembered = ReadOptions(columns=remembered.columns, date_order=remembered.date_order)
        return self.given.over(remembered)

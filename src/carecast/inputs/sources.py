"""A workspace remembers how a source was read, and knows the source again by its header."""

from collections.abc import Collection
from typing import NamedTuple

from carecast.metrics import METRICS
from carecast.readers.columns import KINDS
from carecast.readers.remembered import header_options, reused, signature_under, storable, to_remember
from carecast.store.store import Session
from carecast.tabular.formats import header_signature
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import Report
from carecast.tabular.sources import Source, origins

_HEADER_OPTIONS = "sources/openings"
"""The sheets, paths and encodings that sources were opened with, since a header may show only under those."""
_MOST_HEADER_OPTIONS = 20


class Remembered(NamedTuple):
    """A change to the options that are kept for one header and purpose."""

    record: str
    purpose: str
    before: ReadOptions | None
    after: ReadOptions


def take_back(session: Session, changes: list[Remembered]) -> None:
    """Undo each change, unless a later ingest has changed those options again."""
    for record, purpose, before, after in changes:
        by_purpose = session.record(record, dict[str, ReadOptions]) or {}
        if by_purpose.get(purpose) == after:
            del by_purpose[purpose]
            session.save_record(record, by_purpose | ({purpose: before} if before else {}))


class KnownSource:
    """One ingest's sources. Options are kept for each `purpose`: pings, visits, or a series' metric."""

    def __init__(
        self, session: Session, sources: Source, given: ReadOptions, only: Collection[str] | None = None
    ) -> None:
        """A sender who is limited to `only` these hospitals keeps options apart, which override the workspace's.

        Otherwise they could change how another hospital's files with the same header are read.
        """
        self.origins = origins(sources)
        self._suffix = "" if only is None else f" for {', '.join(sorted(only))}"
        self._session, self.given = session, given
        self._record, self._by_purpose = self._recognise()
        self._recalled = ReadOptions()
        self.used = ReadOptions()
        """Once the sources have been read: the options, less all that may not be stored."""
        self.remembered: list[Remembered] = []

    def _recognise(self) -> tuple[str, dict[str, ReadOptions]]:
        plain = signature_under(self.origins, self.given, ReadOptions())
        if plain and (by_purpose := self._stored_options(plain)):
            return f"sources/{plain}", by_purpose
        for known in [] if self.given.afresh else self._header_options():
            header = signature_under(self.origins, self.given, known)
            if header and known in map(header_options, (by_purpose := self._stored_options(header)).values()):
                return f"sources/{header}", by_purpose
        # A header that cannot be read raises its own error here.
        return f"sources/{plain or header_signature(self.origins, self.given, KINDS)}", {}

    def _stored_options(self, header: str) -> dict[str, ReadOptions]:
        each = [
            self._session.record(name, dict[str, ReadOptions]) for name in self._names(f"sources/{header}")
        ]
        return {purpose: kept for by_purpose in each for purpose, kept in (by_purpose or {}).items()}

    def _header_options(self) -> list[ReadOptions]:
        each = [self._session.record(name, list[ReadOptions]) for name in self._names(_HEADER_OPTIONS)]
        return [known for stored in each for known in stored or []]

    def _names(self, record: str) -> list[str]:
        return [record, record + self._suffix] if self._suffix else [record]

    @property
    def purposes(self) -> list[str]:
        """Those for which the user named columns. Other headers are too common to show what a source holds."""
        return [] if self.given.afresh else [name for name, kept in self._by_purpose.items() if kept.columns]

    def options(self, purpose: str) -> ReadOptions:
        """What was given, over what is remembered. Times are the workspace's unless a zone is named.

        With no `purpose`, as for a series that is to show its own metric, it is the one last remembered.
        """
        metrics: list[str] = [
            name for name in self._by_purpose if name in METRICS and not self._by_purpose[name].columns
        ]
        kept = self._by_purpose.get(purpose or (metrics or [""])[-1], ReadOptions())
        if self.given.columns and kept.columns:  # Other columns are likely to mean other rows, too.
            kept = ReadOptions(columns=kept.columns, date_order=kept.date_order).over(header_options(kept))
        self._recalled = ReadOptions() if self.given.afresh else kept
        return self.given.over(self._recalled).over(ReadOptions(timezone=self._session.timezone))

    def remember(self, purpose: str, report: Report) -> None:
        """Call once the sources have been read with `options`."""
        used = self.given.over(self._recalled)
        self.used = storable(used, report)
        if note := reused(self._recalled, self.given):
            report.note(note)
        before, after = self._by_purpose.get(purpose), to_remember(used, report)
        if after == (before or ReadOptions()):
            return
        self._by_purpose.pop(purpose, None)  # So that the latest comes last.
        self._by_purpose[purpose] = after
        self._session.save_record(self._record + self._suffix, self._by_purpose)
        self.remembered.append(Remembered(self._record + self._suffix, purpose, before, after))
        if (opened := header_options(after)) not in (ReadOptions(), *self._header_options()):
            latest = [opened, *self._header_options()][:_MOST_HEADER_OPTIONS]
            self._session.save_record(_HEADER_OPTIONS + self._suffix, latest)

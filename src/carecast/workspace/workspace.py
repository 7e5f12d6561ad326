"""The workspace's calls. Each hands over to the module that does the work, and imports it only then."""

import shutil
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import polars as pl

from carecast.beds.model import hours_until
from carecast.boards.tables import Board, BoardTables, board_tables
from carecast.errors import CarecastWarning, InputError, Message, Option, WorkspaceError, joined, plural
from carecast.files import FilePath
from carecast.hospitals import Hospitals
from carecast.inputs import INPUTS, ledger
from carecast.inputs.declaration import Ingest, Ingested, Input, Undone
from carecast.inputs.sources import KnownSource
from carecast.inputs.visits.expiry import expiry_notice
from carecast.products import PRODUCTS, summaries
from carecast.products.beds import expected_beds
from carecast.products.boards import live_boards
from carecast.products.declaration import Updated
from carecast.products.surges import Watch, watch
from carecast.products.webhook import WarningDelivery, send_test
from carecast.scratch import sweep
from carecast.settings import Region, Section
from carecast.store.copying import built_aside
from carecast.store.journal import Journal
from carecast.store.store import PARTS, SETTINGS_FILE, Store
from carecast.tabular.cells import as_ids
from carecast.tabular.options import ReadOptions
from carecast.tabular.sources import Source
from carecast.times import moment
from carecast.workspace.access import Keys
from carecast.workspace.asking import Asking, When
from carecast.workspace.audit import Audit
from carecast.workspace.catalog import EXPORTS, SETTINGS, TABLES
from carecast.workspace.console import Figures
from carecast.workspace.feeds import FeedRecords
from carecast.workspace.hospital_ids import check_known
from carecast.workspace.migration import Progress, open_store
from carecast.workspace.raw_files import raw_file_notes

if TYPE_CHECKING:
    from carecast.inputs.visits.live import MessageFeed
    from carecast.workspace.performance import Performance
    from carecast.workspace.registry import Registry
    from carecast.workspace.status import Status

AnySection = TypeVar("AnySection", bound=Section)


class Forgotten(NamedTuple):
    found: int
    """How many of the ids the workspace held."""
    erased: bool
    """False if their bytes are still in the workspace's files. Forgetting them again retries that."""


class Workspace(Asking):
    """A region's data, kept between runs. `now` is an ISO time, local unless it has an offset, or else the present."""

    def __init__(self, folder: FilePath = ".", progress: Progress = nullcontext) -> None:  # type: ignore[assignment]
        """Open the workspace in `folder`, and migrate it if an earlier release wrote it."""
        sweep(Path(folder), *Path(folder).absolute().parents)
        super().__init__(open_store(folder, progress))
        self.folder, self.region, self.zone = self.store.folder, self.store.region, self.store.zone
        self.settings_file = self.folder / SETTINGS_FILE
        self.keys, self.audit = Keys(self.folder, lambda: self.hospitals.ids), Audit(self.folder)
        self.feeds = FeedRecords(self.store)
        self.notes: list[str] = []
        """After `create`, sentences on the roads and the timetable."""

    @classmethod
    def create(
        cls,
        folder: FilePath,
        hospitals: Hospitals | Source,
        timezone: str,
        *,
        roads: FilePath | None = None,
        transit: FilePath | None = None,
        database: str | None = None,
        now: When = None,
        settings: Iterable[Section] = (),
        **region: Any,
    ) -> Self:
        """As `carecast init`, with `holidays` and `emergency_number`. A failure leaves nothing behind."""
        from carecast.forecasting.days import Calendar
        from carecast.travel.storage import add_roads, add_transit

        where = Region.parse({"timezone": timezone, **region})
        Calendar(where.holidays)
        if not isinstance(hospitals, Hospitals):
            from carecast.readers.hospitals import read_hospitals

            hospitals, report = read_hospitals(hospitals, ReadOptions(timezone=timezone), unplaced=True)
            _warn(report.left_out() + report.notes)
        with built_aside(Path(folder), TABLES, database) as scratch:
            store = Store.create(
                scratch, hospitals, [where, *(section() for section in SETTINGS), *settings], TABLES
            )
            notes = add_roads(scratch, hospitals, roads) if roads else []
            notes += add_transit(scratch, hospitals, transit, moment(now, store.zone)) if transit else []
        made = cls(folder)
        made.notes = notes
        return made

    @staticmethod
    def exists(folder: FilePath) -> bool:
        return (Path(folder) / SETTINGS_FILE).exists()

    @staticmethod
    def remove(folder: FilePath) -> None:
        """Delete carecast's own files from a folder, and nothing else. A PostgreSQL database is left as it is."""
        for path in (Path(folder) / part for part in PARTS):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)

    def settings(self, section: type[AnySection]) -> AnySection:
        """As the settings file was when the workspace was opened."""
        return self.store.settings(section)

    def named_settings(self, section: type[AnySection]) -> dict[str, AnySection]:
        return self.store.named_settings(section)

    def version(self) -> int:
        """Grows with each change that an answer could depend on."""
        return self.store.version()

    def ingest(
        self,
        kind: str,
        source: Source,
        *,
        now: When = None,
        warn: bool = True,
        only: Collection[str] | None = None,
        summarise: bool = True,
        **options: Any,
    ) -> list[Ingested]:
        """Add "series", "visits" or "pings" in one transaction. Rows that are left out raise a warning, with `warn`.

        `options` are the reading options, and those of the kind: `metric`, `hospital` and `overwrite`. With `only`,
        a source that has rows of any other hospital is refused. Without `summarise`, a large region's series are stored
        in less time and memory, and snapshots are slow until the next update.
        """
        declared = _chosen({each.name: each for each in INPUTS}, kind, "kind of input")
        own = {name: options.pop(name) for name in declared.options if name in options}
        reading = ReadOptions.parse(options)
        with self.store.write() as session:
            known = KnownSource(session, source, reading, only)
            ingest = Ingest(ledger.next_id(session), known, moment(now, self.zone), only)
            parts = declared.ingest(session, ingest, **own)
            ledger.record(session, declared, ingest, own, parts, datetime.now(UTC))
            if summarise:
                summaries.after_ingest(session, parts, ingest.now)
        added, updated = sum(part.added for part in parts), sum(part.updated for part in parts)
        what = f"ingest {ingest.id} of {kind}: {added:,} added, {updated:,} updated"
        self.audit.note("upload", what, ingest.hospitals)
        if warn:
            _warn([note for part in parts for note in part.report.left_out(chosen=False) + part.report.notes])
        return parts

    def message_feed(
        self, name: str = "MLLP", hospital: str | Mapping[str, str] | None = None, **options: Any
    ) -> "MessageFeed":
        """Takes HL7 messages one at a time, each durably. They become visits with `fold_messages`."""
        from carecast.inputs.visits.live import MessageFeed

        return MessageFeed(self.store, name, hospital, ReadOptions.parse(options))

    def fold_messages(self, now: When = None) -> list[Ingested]:
        """Fold into visits what message feeds have taken since the last time. Each feed is one ingest a day."""
        if Journal(self.folder).is_empty():
            return []
        from carecast.inputs.visits.live import fold_journal

        return fold_journal(self.store, moment(now, self.zone))

    def first_ping_s(self, source: Source, **options: Any) -> int:
        """Read pings as an ingest would, and store nothing."""
        from carecast.inputs.pings.ingest import first_ping_s

        with self.store.read() as session:
            return first_ping_s(session, KnownSource(session, source, ReadOptions.parse(options)))

    def ingests(self) -> pl.DataFrame:
        """What was ingested, when, and with which options, oldest first."""
        with self.store.read() as session:
            return ledger.ingests(session)

    def undo(self, ingest: int | str = "last") -> tuple[int, Undone]:
        """Take out an ingest of series or visits, as if it had never happened. Returns its id, and what changed."""
        self.fold_messages()
        with self.store.write() as session:
            row = ledger.mark_undone(session, ingest, datetime.now(UTC))
            declared = next(each for each in INPUTS if each.name == row["kind"])
            if declared.undo is None:
                raise InputError(
                    f"Ingest {row['id']} was of {declared.name}, which cannot be taken out. Name another one, or go "
                    "back to a backup with carecast restore."
                )
            undone = declared.undo(session, row["id"])
            # Even if no reading changed, the forecasts that were made since that ingest no longer stand.
            session.transaction.changed.add("undone ingests")
        self.audit.note("undo", f"ingest {row['id']} of {declared.name}")
        if declared.person:
            self._erase(declared)
        return row["id"], undone

    def update(self, now: When = None) -> Updated:
        """The hourly job: expire what is old, then make each product. One that fails does not stop the others."""
        at, done = moment(now, self.zone), Updated()
        for section in SETTINGS:  # A mistake in the settings is the user's to mend first.
            self.settings(section)

        def make(before_expiry: bool) -> None:
            for product in PRODUCTS:
                if product.before_expiry == before_expiry:
                    with done.failures.stage(product.stage):
                        product.update(self.store, at, done)

        with done.failures.stage("folding of messages"):
            self.fold_messages()
        make(before_expiry=True)
        for declared in INPUTS:
            if declared.expire:
                with done.failures.stage(f"expiry of {declared.person}s"):
                    done.notes += declared.expire(self.store, at)
        make(before_expiry=False)
        return done

    def export(self, table: str, since: When = None, *, required: bool = False) -> pl.DataFrame:
        """The table that `carecast export` writes. With `required`, an empty one is an error that says what to do."""
        export = _chosen(EXPORTS, table, "table")
        with self.store.read() as session:
            rows = export.rows(session, moment(since, self.zone) if since else None)
        if required and rows.is_empty():
            remedy = Message("Try an earlier ", Option("since")) if since else export.remedy
            raise WorkspaceError(f"There are no {table} to export. ", remedy, ".")
        self.audit.note("download", f"{table}: {plural(rows.height, 'row')}")
        return rows

    def performance(
        self,
        by: str = "week",
        split: str | None = None,
        hospitals: Sequence[str] | None = None,
        now: When = None,
    ) -> pl.DataFrame:
        """The table of `carecast.performance`, with the periods whose visits have expired."""
        return self.measures(by, split, hospitals, now).table()

    def measures(
        self,
        by: str = "week",
        split: str | None = None,
        hospitals: Sequence[str] | None = None,
        now: When = None,
    ) -> "Performance":
        """What gives that table, a report's review of one period, and the actual waits."""
        from carecast.workspace.performance import Performance

        return Performance(self.store, moment(now, self.zone), by, split, hospitals)

    def status(self, now: When = None, only: Collection[str] | None = None) -> "Status":
        """What the workspace holds, and which hospitals have no recent data."""
        from carecast.workspace.status import status

        return status(self.store, moment(now, self.zone), only)

    def why_not_shown(self, stored: Mapping[str, Mapping[str, datetime]], now: When = None) -> list[str]:
        """Sentences on what an ingest stored that will not show now. `stored` has each part's `newest`, by subject."""
        from carecast.workspace.showing import why_not_shown

        return why_not_shown(self.store, stored, moment(now, self.zone))

    def watch(self, now: When = None) -> Watch:
        """Each hospital against its surge threshold."""
        with self.store.read() as session:
            return watch(session, moment(now, self.zone))

    def send_test_warning(self) -> list[WarningDelivery]:
        """Send a test message to each address that surge warnings go to. One that failed has a `problem`."""
        return send_test(self.store)

    def coming_expiry(self) -> list[str]:
        """A warning, if visits are soon to be erased as too old."""
        with self.store.read() as session:
            return expiry_notice(session)

    def raw_files(self) -> list[str]:
        """Sentences on the files in the service's inbox, which `forget` does not reach, and on when they go."""
        return raw_file_notes(self.store, expiring=True)

    def board(self, hospital: str | None = None, now: When = None) -> BoardTables[pl.DataFrame]:
        """Who is here now: the tables `hospitals`, `priorities` and `patients`, of one hospital or all with a log."""
        return board_tables(self.boards(None if hospital is None else [hospital], now), self.region.timezone)

    def boards(
        self, hospitals: Collection[str] | None = None, now: When = None, *, predict: bool = True
    ) -> list[Board]:
        """The same, as an object for each hospital. Without `predict`, the wait model is not loaded."""
        with self.store.read() as session:
            return live_boards(session, moment(now, self.zone), hospitals, predict)

    def beds(
        self,
        hospital_id: str | None = None,
        *,
        now: When = None,
        hours: Sequence[float] | None = None,
        by: str | None = None,
        free_beds: int | None = None,
    ) -> pl.DataFrame:
        """As `BedModel.predict`, from the models that `update` trained and the visits as they stand.

        It adds `issued_at`, the `time` that each window ends, and the reason where figures are `withheld`.
        """
        at = moment(now, self.zone)
        with self.store.read() as session:
            ids = session.hospitals.in_service if hospital_id is None else [hospital_id]
            check_known(ids, session.hospitals.ids)
            return expected_beds(session, at, ids, hours if by is None else [hours_until(by, at)], free_beds)

    @contextmanager
    def figures(self, now: When, days: int, hospital_id: str | None = None) -> Iterator[Figures]:
        """The console's tables for the last `days`."""
        with self.store.read() as session:
            yield Figures(session, moment(now, self.zone), days, hospital_id)

    def forget(self, person: str, ids: str | Sequence[str], hospital: str | None = None) -> Forgotten:
        """Erase each "device" or "visit" with one of these ids."""
        declared = _chosen({each.person: each for each in INPUTS if each.person}, person, "kind of id")
        # In the form that the readers give them, or their hashes would differ.
        given = pl.Series(
            "id", [str(id_).strip() for id_ in ([ids] if isinstance(ids, str) else ids)], pl.String
        )
        if (read := as_ids(given, "the ids").drop_nulls().unique()).is_empty():
            raise InputError("No id was given. Type one at the prompt, or send one a line to standard input.")
        assert declared.forget
        self.fold_messages()
        with self.store.write() as session:
            found = declared.forget(session, read.to_list(), hospital)
        named = [hospital] if hospital in self.hospitals.ids else None
        self.audit.note("forget", f"{plural(read.len(), f'{person} id')}, {found:,} found", named)
        return Forgotten(found, self._erase(declared))

    @property
    def registry(self) -> "Registry":
        """Adds, edits and retires hospitals."""
        from carecast.workspace.registry import Registry

        return Registry(self.store)

    def add_roads(self, extract: FilePath) -> list[str]:
        """Add or replace the road map. Returns sentences for the user."""
        from carecast.travel.storage import add_roads

        return add_roads(self.folder, self.hospitals, extract)

    def add_transit(self, feed: FilePath, now: When = None) -> list[str]:
        """Add or replace the timetable. Returns sentences for the user."""
        from carecast.travel.storage import add_transit

        return add_transit(self.folder, self.hospitals, feed, moment(now, self.zone))

    def backup(self, path: FilePath) -> None:
        from carecast.workspace.backup import back_up

        self.fold_messages()
        back_up(self.store, Path(path))
        self.audit.note("backup")

    @classmethod
    def restore(
        cls,
        backup: FilePath,
        folder: FilePath,
        *,
        replace: bool = False,
        database: str | None = None,
        progress: Progress = nullcontext,  # type: ignore[assignment]
    ) -> Self:
        """Make a workspace from a backup or, with `replace`, put one back to its own backup."""
        from carecast.workspace.backup import restore

        restore(Path(backup), Path(folder), replace, database, progress)
        restored = cls(folder)
        restored.audit.note("restore")
        return restored

    def _erase(self, declared: Input) -> bool:
        return self.store.erase([table for table in declared.tables if table.personal])


Choice = TypeVar("Choice")


def _chosen(choices: Mapping[str, Choice], name: str, what: str) -> Choice:
    if name not in choices:
        raise InputError(f'"{name}" is not a {what}. Choose from: {", ".join(choices)}.')
    return choices[name]


def _warn(sentences: Sequence[str]) -> None:
    if sentences:
        warnings.warn(CarecastWarning(joined(list(dict.fromkeys(sentences)))), stacklevel=3)

"""What the service's worker does. Each job opens the workspace anew, and returns only what may be logged."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from carecast.errors import InputError, WorkspaceError
from carecast.metrics import Metric
from carecast.pipeline import ingest
from carecast.pipeline.intake.sources import REMEMBERED, KnownSource
from carecast.service.inbox import Feed
from carecast.spark.engines import use_engine
from carecast.store.workspace import SETTINGS_FILE, Workspace
from carecast.tabular.options import Report

Fields = dict[str, Any]

# In a file with no header, or in the wrong folder, what passes for columns or hospitals may be people.
_QUOTED_CELLS = re.compile(
    r' The columns are .*"( and [\d,]+ more)?\.| Did you mean ".*"\?|(?:(?<=hospitals)|(?<=registered)) \(.*\)',
    re.S,
)


class Site(NamedTuple):
    """The workspace's folder, and the engine that counts and forecasts."""

    folder: Path
    engine: str | None = None
    master: str | None = None


def ingest_files(site: Site, feed: Feed, paths: Sequence[Path], now: datetime) -> Fields:
    options, owner, sources = feed.options.reading, feed.options.hospital, list(paths)
    with _opened(site if feed.kind == "pings" else Site(site.folder), paths) as workspace:
        if feed.kind == "pings":
            pings = ingest.pings(workspace, sources, options, now)
            return _told([pings.report], paths) | _sums([pings], "new_hours", "revised_hours")
        if feed.kind == "series":
            values: dict[Metric, str] = dict(feed.options.values.items())
            series = ingest.series(workspace, sources, options, now, feed.metric, owner, values=values)
            told = _told([part.report for part in series], paths)
            return told | _sums(series, "added", "corrected", "unchanged")
        reports, visits = zip(*ingest.visits(workspace, sources, options, owner), strict=True)
    more = [Report(rejected=part.skipped, notes=part.notes) for part in visits]
    return _told([*reports, *more], paths) | _sums(visits, "added", "updated", "unchanged")


def first_ping_s(site: Site, feed: Feed, path: Path) -> int:
    """Read one file of pings as an ingest would, and store nothing."""
    from carecast.crowd.rules import CountingRules
    from carecast.readers.pings.sightings import sight

    with _opened(Site(site.folder), [path]) as workspace:
        with workspace.read() as session:
            hospitals = session.hospitals
            options = KnownSource(session, path, feed.options.reading).options("pings")
        rules = workspace.settings(CountingRules)
        # A shard may well have no ping at a hospital, so it is read as one of a feed that is known to be good.
        found = sight(path, options, hospitals, rules, lambda ids: ids.hash(), datum_before=options.datum)
    return found.feed.first_s


def update_workspace(site: Site, now: datetime) -> tuple[Fields, int]:
    """Also the version that the workspace now has, unless something else was stored meanwhile."""
    from carecast.pipeline.update import update

    with _opened(site, []) as workspace:
        version = workspace.version()
        updated = update(workspace, now)
    told = {
        "forecasts": updated.forecasts.issued,
        "skipped": {metric: len(hospitals) for metric, hospitals in updated.forecasts.skipped.items()},
        "waits": updated.waits.hospitals,
        "notes": updated.waits.notes + updated.notes,
        "failures": list(updated.failures),
    }
    return told, version + workspace.own_versions


@contextmanager
def _opened(site: Site, paths: Sequence[Path]) -> Iterator[Workspace]:
    """An `InputError` that leaves this is the files' fault, and never that of the settings or the engine."""
    workspace = None
    try:
        with use_engine(site.engine, site.master):
            yield (workspace := Workspace(site.folder))
    except InputError as error:
        if workspace is None or str(error.source) == str(site.folder / SETTINGS_FILE):
            raise WorkspaceError(str(error)) from None
        # The source may be a member of an archive, with any name.
        told = str(error).replace(str(error.source), "The file") if error.source else str(error)
        raise InputError(_discreet(told, paths).removeprefix("The file: ")) from None
    except OSError as error:
        if str(error.filename) in map(str, paths):
            raise InputError(f"The file cannot be read: {error.strerror}.") from None
        raise


def _discreet(sentence: str, paths: Sequence[Path]) -> str:
    """Without the files' names, since an export may be named after a patient or a device."""
    for path in sorted(map(str, paths), key=len, reverse=True):
        if path in sentence:
            sentence = re.sub(re.escape(path) + r"(:\S.*(?= has ))?", "The file", sentence)
    return _QUOTED_CELLS.sub("", sentence)


def _told(reports: Sequence[Report], paths: Sequence[Path]) -> Fields:
    notes = [note for report in reports for note in report.notes if note != REMEMBERED]
    left_out = sum((report.rejected for report in reports), Counter[str]())
    return {
        "rows": sum(report.rows for report in reports),
        "left_out": {_discreet(reason, paths): rows for reason, rows in left_out.items()},
        "notes": list(dict.fromkeys(_discreet(note, paths) for note in notes)),
    }


def _sums(parts: Sequence[Any], *names: str) -> Fields:
    return {name: sum(getattr(part, name) for part in parts) for name in names}

"""Ingest users' sources. Each call is one transaction: all of it is stored, or none."""

from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING

from carecast.errors import InputError
from carecast.metrics import METRICS, Metric
from carecast.pipeline.intake.sources import KnownSource
from carecast.store.workspace import Workspace
from carecast.tabular.options import ReadOptions, Report
from carecast.tabular.sources import Source

if TYPE_CHECKING:
    from carecast.pipeline.intake.pings import PingsIngested
    from carecast.pipeline.intake.series import SeriesIngested
    from carecast.pipeline.intake.visits import VisitsIngested
    from carecast.readers.pings.sightings import Progress

# Each kind imports its own code: a series should not wait for Numba to load.


def pings(
    workspace: Workspace,
    sources: Source,
    options: ReadOptions,
    now: datetime,
    on_progress: "Progress | None" = None,
) -> "PingsIngested":
    from carecast.pipeline.intake.pings import ingest_pings

    with workspace.write() as session:
        source = KnownSource(session, sources, options)
        ingested = ingest_pings(session, source.origins, source.options("pings"), now, on_progress)
        source.remember("pings", ingested.report)
    return ingested


def series(
    workspace: Workspace,
    sources: Source,
    options: ReadOptions,
    now: datetime,
    metric: Metric | None = None,
    hospital_id: str | None = None,
    *,
    values: Mapping[Metric, str] | None = None,
    overwrite: bool = False,
) -> "list[SeriesIngested]":
    """With no `metric`, every metric that this source has been ingested as, or else the one that it shows.

    `values` names a column for each metric, where one table holds several.
    """
    from carecast.pipeline.intake.series import ingest_series
    from carecast.readers.series import read_series

    ingested = []
    with workspace.write() as session:
        source = KnownSource(session, sources, options)
        before = (
            [] if "value" in options.columns else [known for known in METRICS if known in source.purposes]
        )
        wanted: list[Metric | None] = [metric] if metric or not before else [*before]
        for named in values or wanted:
            if values and named:
                source.given = ReadOptions(columns={"value": values[named]}).over(options)
            reading = read_series(source.origins, source.options(named or ""), named)
            used = reading.required_metric()
            ingested.append(ingest_series(session, reading, used, now, hospital_id, overwrite))
            source.remember(used, reading.report)
    return ingested


def visits(
    workspace: Workspace, sources: Source, options: ReadOptions, hospital_id: str | None = None
) -> "list[tuple[Report, VisitsIngested]]":
    """Each file is an export of its own, so that overlapping exports do not double the visits that have no id.

    `hospital_id` owns a log that has no hospital column.
    """
    from carecast.pipeline.intake.visits import UNREGISTERED, expiry_notice, ingest_visits
    from carecast.readers.visits import read_visits
    from carecast.tabular.several import read_each

    ingested = []
    with workspace.write() as session:
        source = KnownSource(session, sources, options)
        readings, whole = read_each(source.origins, read_visits, source.options("visits"))
        for reading in readings:
            ingested.append((reading.report, ingest_visits(session, reading.frame, hospital_id)))
        if not any(done.added + done.updated + done.unchanged for _, done in ingested) and any(
            UNREGISTERED in done.skipped for _, done in ingested
        ):
            raise InputError(
                "None of the visits is of a registered hospital. The workspace's ids are like "
                f"{session.hospitals.ids[0]}. Name the column that holds them with --column hospital_id=THEIRS, or "
                "see carecast hospitals add."
            )
        source.remember("visits", whole)
        ingested[-1][1].notes += expiry_notice(session)
    return ingested

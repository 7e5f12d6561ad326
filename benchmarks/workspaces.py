"""Workspaces made directly, with only the settings and the rows that a test or a benchmark gives."""

import polars as pl

from carecast.inputs.declaration import Ingest
from carecast.inputs.visits.log import ingest_visits
from carecast.products import forecasts, waits
from carecast.products.declaration import Updated
from carecast.series.tables import readings_table
from carecast.store.manifest import Manifest
from carecast.store.schema import BANDS, MODELS, RECORDS, SUMMARIES, VERSION
from carecast.store.store import Store
from carecast.tabular.report import Report
from carecast.workspace import Workspace
from carecast.workspace.catalog import TABLES


def new_workspace(folder, hospitals, sections):
    return Workspace(Store.create(folder, hospitals, sections, TABLES).folder)


def put_readings(session, metric, rows):
    ids = rows["hospital_id"].unique().to_list()
    readings_table(session, metric, "published", ids).upsert(
        rows.with_columns(pl.col("time").dt.cast_time_unit("us"))
    )


def put_visits(session, visits):
    return ingest_visits(session, Ingest(0, None, None), visits, Report())


def issue_forecasts(workspace, now):
    """An update of that product alone."""
    forecasts.PRODUCT.update(workspace.store, now.astimezone(workspace.zone), done := Updated())
    return done


def refresh_waits(workspace, now):
    waits.PRODUCT.update(workspace.store, now.astimezone(workspace.zone), done := Updated())
    return done


def everything(workspace):
    """All that it holds as of one moment: a frame for each table and block, and each record's content."""
    with workspace.store.read() as session:
        found = {table.name: session.table(table).read() for table in TABLES}
        manifest = session.manifest()
        folder = workspace.store.folders.at(manifest.address)
        for number, listing in enumerate([manifest.sums, *manifest.shards]):
            for dataset, blocks in listing.items():
                found |= {
                    f"pings/{dataset} {number} {at}": folder.read(own.file) for at, own in blocks.items()
                }
        for table in (RECORDS, MODELS):
            found |= dict(
                session.transaction.execute(f"SELECT * FROM {table} WHERE name != '{VERSION}'").fetchall()
            )
    return {
        name: content for name, content in found.items() if name not in (*SUMMARIES, *BANDS, Manifest.record)
    }


def kept_pings(workspace, dataset):
    """One dataset of the pings' state, from all its shards. None if that is empty."""
    parts = [rows for name, rows in everything(workspace).items() if name.startswith(f"pings/{dataset} ")]
    return pl.concat(parts) if parts else None

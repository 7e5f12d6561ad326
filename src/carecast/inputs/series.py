"""Published counts and waits."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from carecast.errors import InputError, Message, Option, Part, Private, some_of
from carecast.hospitals import Hospitals
from carecast.inputs import series_versions
from carecast.inputs.declaration import Export, Ingest, Ingested, Input, Undone
from carecast.inputs.series_versions import KEY, REPEATED, REPLACED, VALUES
from carecast.inputs.unnamed import owner_of
from carecast.metrics import METRICS, Metric
from carecast.readers.repeated_hour import free_pass_s
from carecast.series.history import history
from carecast.series.hourly import by_hour
from carecast.series.retention import Retention
from carecast.series.tables import READINGS, readings_table
from carecast.store.store import Session
from carecast.store.tables import TIME, Table, without
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import Harmless, Report
from carecast.times import HOUR_S

if TYPE_CHECKING:
    from carecast.readers.series import ParsedSeries

_HOUR = timedelta(hours=1)
_LEEWAY_H = 1.0
"""Some sources stamp an hour's reading with the hour's end."""
_WIDEST_ZONE_H = 15.0
_END_OF_TIME = datetime(9000, 1, 1, tzinfo=UTC)

EDGE_ARRIVALS = Table(
    "edge_arrivals",
    {"hospital_id": pl.String, "time": TIME, "value": pl.Float64, "ingest": pl.Int64},
    key=("time", "hospital_id"),
    unique=False,
)
"""How many arrived at each instant of the first and the last hour of a list, which other lists may share."""


def hourly_export(session: Session, since: datetime | None) -> pl.DataFrame:
    """Of every metric and source, believed or not."""
    each = {metric: history(session, metric, _END_OF_TIME, since) for metric in METRICS}
    return pl.concat(
        by_hour(rows.drop_nulls("value"), metric, whole=False).with_columns(metric=pl.lit(metric))
        for metric, rows in each.items()
    )


def _readings(session: Session, since: datetime | None) -> pl.DataFrame:
    return session.table(READINGS).read(since).drop("ingest")


def _ingest(
    session: Session,
    ingest: Ingest,
    metric: Metric | None = None,
    hospital: str | None = None,
    overwrite: bool = False,
    values: Mapping[Metric, str] | None = None,
) -> list[Ingested]:
    """With no `metric`, every metric that this source has been ingested as, or else the one that it shows.

    `values` names a column for each metric, where one table holds several.
    """
    from carecast.readers.series import read_series

    source, given, parts = ingest.source, ingest.source.given, []
    ingested = [name for name, measure in METRICS.items() if measure.ingested]
    if any(name not in ingested for name in filter(None, [metric, *(values or ())])):
        raise InputError(Option("metric"), f" must be one of: {', '.join(ingested)}.")
    before = [] if "value" in given.columns else [known for known in ingested if known in source.purposes]
    wanted: list[Metric | None] = [metric] if metric or not before else [*before]
    for named in values or wanted:
        if values and named:
            source.given = ReadOptions(columns={"value": values[named]}).over(given)
        parsed = read_series(source.origins, source.options(named or ""), named)
        used = parsed.required_metric()
        parts.append(_add(session, ingest, parsed, used, hospital, overwrite))
        source.remember(used, parsed.report)
    return parts


def _undo(session: Session, ingest: int) -> Undone:
    session.table(EDGE_ARRIVALS, ingest=ingest).delete()
    return series_versions.undo(session, ingest)


def _add(
    session: Session,
    ingest: Ingest,
    parsed: "ParsedSeries",
    metric: Metric,
    hospital_id: str | None,
    overwrite: bool,
) -> Ingested:
    """A reading takes the place of a stored one of the same hospital and time. `hospital_id` owns an unnamed series.

    Sending an old file again never undoes a correction, unless `overwrite` is set.
    """
    report = parsed.report
    known = _registered_ids(parsed, session.hospitals, hospital_id)
    if any(label != id_ for label, id_ in known.items()):
        parsed.rename_hospitals(known)
    if not overwrite:
        _place_repeated_hour(session, ingest.now, parsed, metric)
    rows = _registered(parsed.frame, session.hospitals, report)
    if rows.is_empty():
        return Ingested(metric, report)
    ingest.claim(rows["hospital_id"].unique())
    rows = rows.with_columns(pl.col("time").dt.convert_time_zone(session.timezone))
    past = _not_in_future(rows, ingest.now, session.store.zone, report)
    if parsed.arrivals is not None:
        instants = parsed.arrivals.group_by(KEY).agg(value=pl.len().cast(pl.Float64))
        past = _with_neighbours(session, ingest.id, past, _registered(instants, session.hospitals, Report()))
    ids = past["hospital_id"].unique().to_list()
    table = readings_table(session, metric, "published", ids)
    stored = table.read(past["time"].min(), columns=[*KEY, *VALUES, "ingest"])  # type: ignore[arg-type]
    both = stored.join(
        past.with_columns(listed=True), on=KEY, how="left", suffix="_new", maintain_order="left"
    )
    same = pl.all_horizontal(pl.col(name).eq_missing(pl.col(f"{name}_new")) for name in VALUES)
    both = both.with_columns(repeated=pl.col("listed").is_not_null() & same)
    series_versions.note_repeats(session, metric, ingest.id, both)
    added, conflicts = past.join(stored, on=KEY, how="anti"), both.filter("listed", ~pl.col("repeated"))
    if conflicts.height:
        conflicts = _corrections(session, ingest.id, metric, conflicts, past, stored, report, overwrite)
        table.remove(conflicts)
    changed = pl.concat([added, past.join(conflicts, on=KEY, how="semi")])
    table.insert(changed.sort(KEY).with_columns(ingest=ingest.id))
    newest = dict(past.group_by("hospital_id").agg(pl.col("time").max()).iter_rows())
    return Ingested(
        metric, report, added.height, conflicts.height, int(both["repeated"].sum()), len(ids), newest
    )


def _place_repeated_hour(session: Session, now: datetime, parsed: "ParsedSeries", metric: Metric) -> None:
    """When the clocks go back, a second file for 01:00 holds the repeated hour, and does not correct the first."""
    for change in parsed.clock_changes:
        if change.at_s > now.timestamp() or parsed.frame.is_empty():
            continue
        start, end = (datetime.fromtimestamp(change.at_s + way * change.back_s, UTC) for way in (-1, 1))
        if parsed.arrivals is None:
            rows, table, values = parsed.frame, readings_table(session, metric, "published"), ["value"]
        else:
            rows, table, values = parsed.arrivals, session.table(EDGE_ARRIVALS), []
        parsed.shift_first_pass(change, free_pass_s(change, rows, table.read(start, end), values))


def _not_in_future(rows: pl.DataFrame, now: datetime, zone: ZoneInfo, report: Report) -> pl.DataFrame:
    """Leave out readings dated in the future: a swapped day and month would turn up months later as fresh.

    Where the source ends some hours ahead, its zone is wrong, and so is every time in it: none is kept.
    """
    ahead_h = (pl.col("time").dt.epoch("s") - now.timestamp()) / HOUR_S
    past = rows.filter(ahead_h <= _LEEWAY_H)
    ends_h = rows.filter(ahead_h <= 2 * _WIDEST_ZONE_H).group_by("hospital_id").agg(end=ahead_h.max())["end"]
    end_h = float(np.median(ends_h)) if len(ends_h) else 0.0
    if _LEEWAY_H < end_h <= _WIDEST_ZONE_H:
        behind_h = -(now.astimezone(zone).utcoffset() or timedelta()) / _HOUR
        remedy: tuple[Part, ...] = ("another time zone. Name it with ", Option("timezone"))
        if end_h <= behind_h + _LEEWAY_H:
            remedy = (f"UTC, and were read as {zone.key}. If so, pass ", Option("timezone", "UTC"))
        elif behind_h < 0 and end_h <= _LEEWAY_H - behind_h:
            remedy = ("local time but marked as UTC. If so, pass ", Option("ignore_offset", True))
        raise InputError(
            f"The readings run {end_h:.1f} hours into the future, so none was stored. Their times are probably in ",
            *remedy,
            ". Otherwise check this machine's clock, and leave out rows for hours that are yet to come.",
        )
    if past.is_empty():
        raise InputError("Every reading is dated in the future. Check the dates, and this machine's clock.")
    report.reject("a time in the future", rows.height - past.height)
    return past


def _with_neighbours(
    session: Session, ingest: int, hours: pl.DataFrame, instants: pl.DataFrame
) -> pl.DataFrame:
    """Add to the first and last of `hours` the arrivals that other files had in them, before or after this file's."""
    table, time = session.table(EDGE_ARRIVALS), pl.col("time")
    first, last = hours["time"].dt.convert_time_zone("UTC").sort().gather([0, -1])
    at_edge = time.is_between(first, first + _HOUR, "left") | time.is_between(last, last + _HOUR, "left")
    instants = instants.with_columns(time.dt.convert_time_zone("UTC"))
    start, end = instants["time"].sort().gather([0, -1])
    own = instants.filter(at_edge).select(*KEY, "value")
    stored = table.read(first, last + _HOUR, own.columns).cast(own.schema).filter(at_edge)
    # Lists that meet in one instant may both hold its arrivals, so the larger number stands.
    both = pl.concat([own, stored.filter(~time.is_between(start, end, "none"))])
    both = both.group_by(KEY).agg(pl.col("value").max())
    table.insert(without(own, stored).with_columns(ingest=ingest))
    table.delete(end=first - timedelta(days=session.store.settings(Retention).visits_days))
    hour = pl.when(time < first + _HOUR).then(first).otherwise(last).dt.convert_time_zone(session.timezone)
    return hours.update(both.group_by("hospital_id", time=hour).agg(pl.col("value").sum()), on=KEY)


def _corrections(
    session: Session,
    ingest: int,
    metric: Metric,
    conflicts: pl.DataFrame,
    source: pl.DataFrame,
    stored: pl.DataFrame,
    report: Report,
    overwrite: bool,
) -> pl.DataFrame:
    """The `conflicts` in which the new value replaces the stored value, which is then kept as an earlier version.

    A source is judged by its readings, not its bytes, so a re-saved or partial copy of an old one is known too.
    """
    for name, rows in (("reach", source), ("newest", stored)):
        conflicts = conflicts.join(
            rows.group_by("hospital_id").agg(pl.col("time").max().alias(name)), on="hospital_id"
        )
    table = session.table(REPLACED, metric=metric)
    if not overwrite:
        earlier = table.read(conflicts["time"].min())  # type: ignore[arg-type]
        outdated = conflicts.join(
            earlier,
            left_on=[*KEY, *(f"{name}_new" for name in VALUES)],
            right_on=[*KEY, *VALUES],
            nulls_equal=True,
        )
        outdated = outdated.filter(pl.col("reach") <= pl.col("as_of")).unique(KEY)
        reason = Harmless("a value that was since corrected (", Option("overwrite", True), " puts it back)")
        report.reject(reason, outdated.height)
        conflicts = conflicts.join(outdated, on=KEY, how="anti")
        if report.shape == "arrivals":
            edge = pl.col("time").is_in(source["time"].sort().gather([0, -1]).implode())
            partial = edge & (pl.col("value_new") < pl.col("value"))
            report.reject(
                Harmless("an hour that the list covers only in part"), conflicts.filter(partial).height
            )
            conflicts = conflicts.filter(~partial)
    table.insert(conflicts.with_columns(replaced_by=ingest, as_of=pl.max_horizontal("reach", "newest")))
    return conflicts


def _registered(rows: pl.DataFrame, hospitals: Hospitals, report: Report) -> pl.DataFrame:
    """The rows of registered hospitals. The others are tallied."""
    if not (unknown := sorted(set(rows["hospital_id"].unique()) - set(hospitals.ids))):
        return rows
    kept = rows.filter(~pl.col("hospital_id").is_in(unknown))
    reason = Message("the hospital is not registered", Private(f" ({some_of(unknown)})"))
    report.reject(reason, rows.height - kept.height)
    return kept


def _registered_ids(parsed: "ParsedSeries", hospitals: Hospitals, hospital_id: str | None) -> dict[str, str]:
    """The registered id for each of the series' labels that has one. A name that only one hospital has will do."""
    from carecast.readers.series import ONE_SERIES

    given = parsed.frame["hospital_id"].unique().sort().to_list()
    by_name: dict[str, list[str]] = {}
    in_service = {hospital.name.casefold() for hospital in hospitals if not hospital.retired}
    for hospital in hospitals:
        name = hospital.name.casefold()
        if not (hospital.retired and name in in_service):  # A successor takes over the name.
            by_name.setdefault(name, []).append(hospital.id)
    registered = set(hospitals.ids)
    ids = {
        label: label if label in registered else by_name[label.casefold()][0]
        for label in given
        if label in registered or len(by_name.get(label.casefold(), ())) == 1
    }
    if owner := owner_of("series", given == [ONE_SERIES] and not ids, hospital_id, hospitals.ids):
        return {ONE_SERIES: owner}
    if given and not ids:
        raise InputError(
            "None of the series' hospitals",
            Private(f" ({some_of(given)})"),
            f" is registered. The workspace's ids are like {hospitals.ids[0]}. Name the column that holds them with ",
            Option("columns", {"hospital_id": "THEIRS"}),
            ".",
        )
    return ids


INPUT = Input(
    name="series",
    ingest=_ingest,
    options=("metric", "hospital", "overwrite", "values"),
    tables=(REPLACED, REPEATED, EDGE_ARRIVALS),
    exports={
        "series": Export(hourly_export, "Ingest pings, a series or visits first"),
        "readings": Export(_readings, "Ingest a series or visits first"),
    },
    undo=_undo,
)

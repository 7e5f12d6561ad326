"""What a workspace keeps of the pings from one ingest to the next.

Sightings are kept for as long as a late ping could join their stay, and stays, whole and partial, for as long as the
rules look back. Each day that is over is also kept as sums.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import polars as pl

from carecast.crowd.calendar import MarkCalendar
from carecast.crowd.regulars import classify
from carecast.crowd.rules import CountingRules
from carecast.crowd.settled import COLUMNS, attendance
from carecast.crowd.sightings import SIGHTINGS
from carecast.crowd.stays import PARTIAL_STAYS
from carecast.crowd.sums import DaySums, added, settled_rows
from carecast.crowd.tracks import CLASSIFIED_STAYS, PAIR
from carecast.crowd.volume import QUARTERS, PingVolume, merged
from carecast.inputs.forgotten import REASON, marks_of
from carecast.inputs.pings.span import PingSpan
from carecast.privacy import keyed_hashes
from carecast.store.blocks import Dataset
from carecast.store.store import Session
from carecast.tabular.report import Report
from carecast.times import HOUR_S, QUARTER_S, SECOND_US, time_type


class _StateTable:
    """A dataset whose times are epoch seconds."""

    def __init__(self, name: str, schema: pl.Schema, seconds: pl.Expr, period: timedelta) -> None:
        self.dataset = Dataset(f"presence/{name}", pl.Schema({**schema, "time": time_type("UTC")}), period)
        self._seconds = seconds

    def read(
        self, session: Session, start_s: int, end_s: int | None = None, where: pl.Expr | None = None
    ) -> pl.DataFrame:
        end = None if end_s is None else _time(end_s)
        return session.blocks(self.dataset).read(_time(start_s), end, where).drop("time")

    def timed(self, rows: pl.DataFrame, start_s: int) -> pl.DataFrame:
        """Those from `start_s` on, as they are stored."""
        return rows.filter(self._seconds >= start_s).with_columns(
            time=(self._seconds * SECOND_US).cast(time_type("UTC"))
        )

    def replace(self, session: Session, rows: pl.DataFrame, start_s: int) -> None:
        session.blocks(self.dataset).replace(self.timed(rows, start_s), _time(start_s))

    def expire(self, session: Session, before_s: int) -> None:
        session.blocks(self.dataset).replace(self.dataset.schema.to_frame(), end=_time(before_s))


_QUARTERS = _StateTable("volume", QUARTERS, pl.col("quarter") * QUARTER_S, timedelta(days=1))
_FORMAT_1_QUARTERS = _StateTable(
    "quarters",
    pl.Schema({"quarter": pl.Int64, "rows": pl.Int64}),
    pl.col("quarter") * QUARTER_S,
    timedelta(weeks=4),
)
"""Release 0.1.0 kept no sketches. The next ingest moves these into `_QUARTERS`."""
KEPT_SIGHTINGS = _StateTable("sightings", SIGHTINGS, pl.col("time_s"), timedelta(minutes=30))
KEPT_STAYS = _StateTable("whole_stays", CLASSIFIED_STAYS, pl.col("last_s"), timedelta(hours=3))
KEPT_PARTIAL_STAYS = _StateTable("partial_stays", PARTIAL_STAYS, pl.col("mark_s"), timedelta(hours=1))
_FORMAT_1 = {
    KEPT_STAYS: _StateTable("stays", CLASSIFIED_STAYS, pl.col("last_s"), timedelta(hours=12)),
    KEPT_PARTIAL_STAYS: _StateTable("glimpses", PARTIAL_STAYS, pl.col("mark_s"), timedelta(hours=12)),
}
"""Release 0.1.0 kept the same rows in longer blocks."""
KEPT_SUMS = {
    name: _StateTable(f"sums/{name}", empty.schema, pl.col("day_s"), timedelta(days=1))
    for name, empty in DaySums()._asdict().items()
}
STATE = [
    kept.dataset
    for kept in (
        _QUARTERS,
        _FORMAT_1_QUARTERS,
        KEPT_SIGHTINGS,
        KEPT_STAYS,
        KEPT_PARTIAL_STAYS,
        *_FORMAT_1.values(),
        *KEPT_SUMS.values(),
    )
]
_FORGOTTEN = Dataset(
    "presence/forgotten", pl.Schema({"time": time_type("UTC"), "mark": pl.UInt64()}), timedelta(days=1)
)
"""`time` is that of the workspace's newest ping when the device was forgotten."""


def accepts_from_s(span: PingSpan | None, volume: PingVolume | None, rules: CountingRules) -> int:
    """Older pings are too late."""
    late_s = volume.watermark_s - round(rules.late_h * HOUR_S) if volume else 0
    return max(late_s // QUARTER_S * QUARTER_S, span.closed_before_s if span else 0)


def load_volume(session: Session, span: PingSpan | None) -> PingVolume | None:
    if span is None:
        return None
    start_s = pl.col("quarter") * QUARTER_S
    unsketched = _FORMAT_1_QUARTERS.read(session, 0).select(
        "quarter",
        pings="rows",
        first_s=start_s,
        last_s=(start_s + QUARTER_S - 1).clip(upper_bound=span.last_s),
    )
    quarters = merged([_QUARTERS.read(session, 0), unsketched])
    return PingVolume(quarters, span.first_s) if quarters.height else None


def move_format_1_stays(session: Session) -> None:
    for kept, old in _FORMAT_1.items():
        if (rows := old.read(session, 0)).height:
            kept.replace(session, rows, 0)
            old.replace(session, rows.clear(), 0)


def save_volume(session: Session, volume: PingVolume, start_s: int) -> None:
    _QUARTERS.expire(session, start_s)
    _QUARTERS.replace(session, volume.quarters, start_s)
    _FORMAT_1_QUARTERS.expire(session, volume.newest_s + 1)


def forget_devices(session: Session, ids: Sequence[str]) -> int:
    theirs = pl.col("device").is_in(keyed_hashes(pl.Series(ids), session.store.key).to_list())
    _take_off_sums(session, KEPT_STAYS.read(session, 0, where=theirs))
    devices: set[int] = set()
    stays: set[int] = set()
    # A stay's number is made from the device's hash, so the rows that have only that go too.
    for dataset in sorted(STATE, key=lambda dataset: "device" not in dataset.schema):
        if "device" in dataset.schema:
            removed = session.blocks(dataset).remove(theirs)
            devices.update(removed["device"])
            stays.update(removed.get_column("stay", default=[]))
        elif "stay" in dataset.schema:
            session.blocks(dataset).remove(
                pl.col("stay").is_in(pl.Series(list(stays), dtype=pl.UInt64).implode())
            )
    if devices and (volume := load_volume(session, session.record(PingSpan.record, PingSpan))):
        hashes = pl.Series(list(devices), dtype=pl.UInt64)
        marks = marks_of(session, hashes).to_frame().with_columns(time=pl.lit(_time(volume.newest_s)))
        session.blocks(_FORGOTTEN).upsert(marks, ["time", "mark"])
    return len(devices)


def _take_off_sums(session: Session, stays: pl.DataFrame) -> None:
    """So that the next ingest revises the recent counts as if these devices had never come."""
    span = session.record(PingSpan.record, PingSpan)
    if span is None or stays.is_empty():
        return
    first_s, last_s = stays.select(pl.col("first_s").min(), pl.col("last_s").max()).row(0)
    calendar = MarkCalendar.covering(first_s, last_s, session.timezone)
    stays = classify(stays.sort(*PAIR, "first_s"), calendar, session.store.settings(CountingRules))
    theirs = settled_rows(attendance(stays, calendar), calendar, 0, span.summed_before_s)
    kept = KEPT_SUMS["settled"]
    left = added([kept.read(session, 0), theirs.with_columns(-pl.col(list(COLUMNS)))])
    kept.replace(session, left.filter(pl.any_horizontal(pl.col(list(COLUMNS)).abs() > 1e-7)), 0)


def forget_everyone(session: Session, span: PingSpan) -> None:
    for dataset in (*STATE, _FORGOTTEN):
        session.blocks(dataset).replace(dataset.schema.to_frame())
    # The log begins again after its last ping, or the next ingest would count the old hours from nothing. An odd
    # second is no hour mark, which would be counted as empty.
    begins_s = (span.last_s + 1) | 1
    session.save_record(PingSpan.record, PingSpan(begins_s, span.last_s, begins_s))


def without_forgotten_devices(
    session: Session, sightings: pl.DataFrame, accepts_from_s: int, report: Report
) -> pl.DataFrame:
    """Pings after the moment of forgetting are new data, and stay. Marks that the late window has passed expire."""
    table = session.blocks(_FORGOTTEN)
    table.replace(_FORGOTTEN.schema.to_frame(), end=datetime.fromtimestamp(accepts_from_s, UTC))
    until_s = dict(table.read().group_by("mark").agg(pl.col("time").max().dt.epoch("s")).iter_rows())
    if not until_s:
        return sightings
    marks = marks_of(session, sightings["device"])
    kept = sightings.filter(
        pl.col("time_s") > marks.replace_strict(until_s, default=-1, return_dtype=pl.Int64)
    )
    report.reject(REASON, sightings.height - kept.height)
    return kept


def _time(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)

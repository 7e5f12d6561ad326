"""What a GTFS feed says about changing vehicles, and about staying aboard."""

import polars as pl

from carecast.ragged import Array
from carecast.tabular.report import Report
from carecast.times import DAY_S
from carecast.travel.footpaths import MARGIN_S
from carecast.travel.gtfs_files import GtfsFeed, as_int32, kept_rows, positions_of
from carecast.travel.through_trips import block_links
from carecast.travel.timetable import FORBIDDEN, Timetable

_NARROWER = ["from_route_id", "to_route_id", "from_trip_id", "to_trip_id"]
_IN_SEAT, _NOT_IN_SEAT = 4, 5


def read_transfers(feed: GtfsFeed) -> pl.DataFrame:
    table = feed.table(
        "transfers.txt", ["transfer_type"], ["from_stop_id", "to_stop_id", "min_transfer_time", *_NARROWER]
    )
    return table.numbers("transfer_type", low=0, high=5).numbers("min_transfer_time", low=0, high=DAY_S).frame


def in_seat_links(
    timetable: Timetable, trips: pl.DataFrame, rules: pl.DataFrame, report: Report
) -> set[tuple[int, int]]:
    """The pairs of trips between which a rider may stay aboard."""
    once = trips["trip_id"].is_unique() & trips["public"]
    ids = trips["trip_id"].set(~once, None)
    row_of = {id_: row for row, id_ in enumerate(ids) if id_ is not None} if rules.height else {}
    stated, refused = (
        {
            (row_of.get(a, -1), row_of.get(b, -1))
            for a, b in rules.filter(transfer_type=kind).select(_NARROWER[2:]).rows()
        }
        for kind in (_IN_SEAT, _NOT_IN_SEAT)
    )
    usable = {
        (a, b) for a, b in stated if min(a, b) >= 0 and timetable.trip_end_s[a] <= timetable.trip_start_s[b]
    }
    report.reject(
        "in-seat transfers that do not join two single trips of one day",
        rules.filter(transfer_type=_IN_SEAT).n_unique(_NARROWER[2:]) - len(usable),
    )
    blocks = trips["block_id"].set(~once, None)
    return (
        usable | block_links(timetable, positions_of(blocks, blocks.drop_nulls().unique()), MARGIN_S)
    ) - refused


def stop_rules(rules: pl.DataFrame, stops: pl.DataFrame, report: Report) -> dict[str, Array]:
    """A rule for a station holds for all its platforms, unless they have their own."""
    rules = rules.filter(pl.col("transfer_type").fill_null(0) < _IN_SEAT)
    general = pl.all_horizontal(pl.col(_NARROWER).is_null())
    rules = kept_rows(rules, general, report, "transfer rules for particular routes or trips")
    kind = pl.col("transfer_type")
    seconds = (
        pl.when(kind == 3).then(FORBIDDEN).when(kind == 1).then(0).when(kind == 2).then("min_transfer_time")
    )
    numbered = stops.with_row_index("stop")
    named = pl.concat(
        numbered.select("stop", id=column, exact=exact)
        for exact, column in enumerate(("parent_station", "stop_id"))
    )
    rules = (
        rules.with_columns(seconds=seconds)
        .drop_nulls("seconds")
        .join(named, left_on="from_stop_id", right_on="id")
        .join(named, left_on="to_stop_id", right_on="id", suffix="_to")
        .sort(pl.col("exact") + pl.col("exact_to"), "row", "stop", "stop_to")
        .unique(["stop", "stop_to"], keep="last", maintain_order=True)
    )
    return {
        "rule_from": as_int32(rules["stop"]),
        "rule_to": as_int32(rules["stop_to"]),
        "rule_s": as_int32(rules["seconds"]),
    }

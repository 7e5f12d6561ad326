"""Read a GTFS feed into a `Timetable`."""

from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from carecast.errors import InputError, joined
from carecast.hospitals.sphere import distance_m
from carecast.ragged import Array, firsts
from carecast.settings import zone
from carecast.tabular.report import Report
from carecast.tabular.week import DAY_NAMES
from carecast.times import DAY_S
from carecast.travel.array_file import packed
from carecast.travel.gtfs_files import GtfsFeed, as_int32, kept_rows, positions_of
from carecast.travel.gtfs_transfers import in_seat_links, read_transfers, stop_rules
from carecast.travel.through_trips import with_through_trips
from carecast.travel.timetable import Timetable

MOST_STOPS = 100_000
MOST_TRIPS = 2_000_000
MOST_CALLS = 30_000_000
"""With frequencies counted out."""

_WEEKDAYS = tuple(map(str.lower, DAY_NAMES))
_ROUTE_TYPES = {
    "tram": (0, 5, 900),
    "metro": (1, 12, 400),
    "train": (2, 100),
    "bus": (3, 11, 200, 700, 800),
    "ferry": (4, 1000, 1200),
    "cable car": (6, 7, 1300, 1400),
}
"""The extended types come in families of a hundred."""
_VEHICLES = {kind: vehicle for vehicle, kinds in _ROUTE_TYPES.items() for kind in kinds}
_NOT_FOR_ALL = (104, 111, 112, 205, 206, 207, 707, 708, 709, 710, 712, 715, 905, 1015, 1016)
"""Extended route types that a patient cannot just board: school, special, sightseeing, freight and on demand."""
_UNAVAILABLE = (1, 2)
"""Pickup and drop-off types: none, and only by telephoning ahead."""
_SMALLER = "Use a feed of the region alone."


def read_gtfs(path: str | PathLike[str]) -> tuple[Timetable, Report]:
    feed, report = GtfsFeed(path), Report()
    timezone = _timezone(feed)
    stops = _stops(feed)
    trips = _trips(feed, report)
    services, calendar = _calendar(feed, trips, report)
    trips = kept_rows(
        trips, pl.col("service_id").is_in(services.implode()), report, "trips that run on no day"
    )
    calls = _calls(feed, stops, trips, report)
    if calls.is_empty():
        reasons = ["This feed has no usable trip.", *report.left_out(), "Check it with a GTFS validator."]
        raise InputError(joined(reasons), source=path)

    stops = stops.filter(pl.col("stop_id").is_in(calls["stop_id"].unique().implode())).sort(
        "stop_lat", "stop_id"
    )
    if stops.height > MOST_STOPS:
        raise InputError(f"The limit is {MOST_STOPS:,} stops. {_SMALLER}", source=path)
    spans = (
        calls.with_row_index("call")
        .group_by("trip", maintain_order=True)
        .agg(first_call=pl.first("call"), calls=pl.len(), start=pl.first("depart"), end=pl.last("arrive"))
    )
    trips = _repeated(feed, spans.join(trips, on="trip", maintain_order="left"), report)
    shapes, drawn = _shapes(feed, trips)
    labels = (stops["name"], trips["line"], trips["vehicle"], trips["trip_headsign"].fill_null(""))
    texts = pl.concat([label.alias("text") for label in labels]).unique().sort()
    stop_name, trip_line, trip_vehicle, trip_headsign = (positions_of(label, texts) for label in labels)
    transfers = read_transfers(feed)
    timetable = Timetable(
        stop_lat=stops["stop_lat"].to_numpy(),
        stop_lon=stops["stop_lon"].to_numpy(),
        stop_name=stop_name,
        stop_station=positions_of(
            stops["parent_station"], stops["parent_station"].drop_nulls().unique().sort()
        ),
        call_stop=positions_of(calls["stop_id"], stops["stop_id"]),
        call_arrive_s=as_int32(calls["arrive"]),
        call_depart_s=as_int32(calls["depart"]),
        call_boards=calls["boards"].to_numpy(),
        call_alights=calls["alights"].to_numpy(),
        call_m=calls["metres"].to_numpy(),
        trip_first_call=trips["first_call"].cast(pl.Int64).to_numpy(),
        trip_calls=trips["calls"].cast(pl.Int64).to_numpy(),
        trip_shift_s=as_int32(trips["shift"]),
        trip_start_s=as_int32(trips["start"] + trips["shift"]),
        trip_end_s=as_int32(trips["end"] + trips["shift"]),
        trip_every_s=as_int32(trips["every"]),
        trip_service=positions_of(trips["service_id"], services),
        trip_line=trip_line,
        trip_vehicle=trip_vehicle,
        trip_headsign=trip_headsign,
        trip_shape=positions_of(trips["shape_id"], shapes),
        packed_zone=packed([timezone]),
        packed_texts=packed(texts.to_list()),
        **calendar,
        **drawn,
        **stop_rules(transfers, stops, report),
    )
    timetable = with_through_trips(timetable, in_seat_links(timetable, trips, transfers, report), MOST_CALLS)
    if through := len(timetable.trip_calls) - trips.height:
        report.note(f"Trips added for staying aboard from one trip to the next: {through:,}.")
    return timetable, report


def _timezone(feed: GtfsFeed) -> str:
    agency = feed.table("agency.txt", ["agency_timezone"], needed=True)
    name, *others = agency.frame["agency_timezone"].unique(maintain_order=True)
    try:
        if others:
            raise InputError("GTFS requires all the agencies of a feed to have one time zone. Correct it.")
        return zone(name).key
    except InputError as error:
        raise InputError(error.cause, source=agency.source, column="agency_timezone") from None


def _stops(feed: GtfsFeed) -> pl.DataFrame:
    """A platform takes from its station what it lacks."""
    table = feed.table(
        "stops.txt", ["stop_id", "stop_lat", "stop_lon"], ["stop_name", "parent_station"], needed=True
    )
    table.numbers("stop_lat", low=-90, high=90, whole=False).numbers(
        "stop_lon", low=-180, high=180, whole=False
    )
    stops = table.filled("stop_id").frame.unique("stop_id", keep="first", maintain_order=True)
    return (
        stops.join(stops, left_on="parent_station", right_on="stop_id", how="left")
        .select(
            "stop_id",
            "parent_station",
            *(pl.coalesce(axis, f"{axis}_right") for axis in ("stop_lat", "stop_lon")),
            name=pl.coalesce("stop_name", "stop_name_right", "stop_id"),
        )
        .filter((pl.col("stop_lat") + pl.col("stop_lon")).is_not_null())
        .filter((pl.col("stop_lat") != 0) | (pl.col("stop_lon") != 0))
    )


def _trips(feed: GtfsFeed, report: Report) -> pl.DataFrame:
    table = feed.table(
        "routes.txt", ["route_id"], ["route_short_name", "route_long_name", "route_type"], needed=True
    )
    kind = pl.col("route_type")
    family = pl.when(kind < 100).then(kind).otherwise(kind // 100 * 100)
    routes = table.numbers("route_type", low=0, high=9999).frame.select(
        "route_id",
        line=pl.coalesce("route_short_name", "route_long_name", "route_id"),
        vehicle=family.replace_strict(_VEHICLES, default="service"),
        public=~kind.is_in(_NOT_FOR_ALL).fill_null(False),
    )
    table = feed.table(
        "trips.txt",
        ["route_id", "service_id", "trip_id"],
        ["trip_headsign", "shape_id", "block_id"],
        needed=True,
    )
    trips = table.filled("trip_id", "service_id").frame
    trips = kept_rows(trips, pl.col("trip_id").is_first_distinct(), report, "trips that repeat an id")
    trips = trips.join(
        routes.unique("route_id", keep="first"), on="route_id", how="left", maintain_order="left"
    )
    trips = kept_rows(trips, pl.col("line").is_not_null(), report, "trips of a route that routes.txt lacks")
    if restricted := int((~trips["public"]).sum()):
        report.note(
            f"Trips of school, tourist or other restricted services, which are never offered: {restricted:,}."
        )
    return trips.with_row_index("trip")


def _calendar(feed: GtfsFeed, trips: pl.DataFrame, report: Report) -> tuple[pl.Series, dict[str, Array]]:
    """The services that run on some day, and the timetable's arrays about them."""
    used = pl.col("service_id").is_in(trips["service_id"].unique().implode())
    table = feed.table("calendar.txt", ["service_id", *_WEEKDAYS, "start_date", "end_date"])
    table.numbers(*_WEEKDAYS, low=0, high=1).days("start_date", "end_date")
    table.filled(*_WEEKDAYS, "start_date", "end_date")
    weekly = table.frame.filter(
        used, pl.sum_horizontal(_WEEKDAYS) > 0, pl.col("start_date") <= pl.col("end_date")
    )
    weekly = weekly.unique("service_id", keep="first", maintain_order=True)
    table = feed.table("calendar_dates.txt", ["service_id", "date", "exception_type"])
    table.numbers("exception_type", low=1, high=2).days("date").filled("date", "exception_type")
    exceptions = kept_rows(table.frame, used, report, "calendar dates of a service that no trip has")
    added = exceptions.filter(pl.col("exception_type") == 1)
    services = pl.concat([weekly["service_id"], added["service_id"]]).unique().sort()
    if services.is_empty():
        raise InputError(
            "No trip runs on any day. Check calendar.txt and calendar_dates.txt.", source=feed.path
        )
    exceptions = exceptions.filter(pl.col("service_id").is_in(services.implode()))

    rows = positions_of(weekly["service_id"], services)
    weekdays, days = np.zeros((len(services), 7), bool), np.zeros((len(services), 2), np.int32)
    weekdays[rows] = weekly.select(_WEEKDAYS).to_numpy()
    days[rows] = weekly.select("start_date", "end_date").to_numpy()
    named = np.concatenate((days[rows].ravel(), added["date"].to_numpy()))
    first, last = named.min(), named.max()
    # Past its stated end a feed vouches for nothing, whatever its calendar goes on to say.
    stated = feed.table("feed_info.txt", [], ["feed_end_date"]).days("feed_end_date").frame["feed_end_date"]
    last = min([last, *stated.drop_nulls()])
    return services, {
        "service_weekdays": weekdays,
        "service_days": days,
        "exception_day": as_int32(exceptions["date"]),
        "exception_service": positions_of(exceptions["service_id"], services),
        "exception_runs": (exceptions["exception_type"] == 1).to_numpy(),
        "days": np.array([min(first, last), last], np.int64),
    }


def _calls(feed: GtfsFeed, stops: pl.DataFrame, trips: pl.DataFrame, report: Report) -> pl.DataFrame:
    """Each trip's calls in order, all with times, which never go backwards."""
    table = feed.table(
        "stop_times.txt",
        ["trip_id", "stop_id", "stop_sequence", "arrival_time", "departure_time"],
        ["pickup_type", "drop_off_type"],
        needed=True,
    )
    table.times("arrival_time", "departure_time").numbers("pickup_type", "drop_off_type", low=0, high=3)
    calls = table.numbers("stop_sequence", low=0, high=2**32).filled("stop_sequence").frame
    report.rows = calls.height
    calls = calls.join(
        trips.select("trip_id", "trip", "public"), on="trip_id", how="left", maintain_order="left"
    )
    calls = kept_rows(
        calls, pl.col("trip").is_not_null(), report, "stop times of a trip that is unknown or left out"
    )
    calls = calls.join(
        stops.select("stop_id", "stop_lat", "stop_lon"), on="stop_id", how="left", maintain_order="left"
    )
    calls = kept_rows(
        calls, pl.col("stop_lat").is_not_null(), report, "stop times at a stop with no known position"
    )
    calls = calls.sort("trip", "stop_sequence", maintain_order=True).select(
        "trip",
        "stop_id",
        "stop_lat",
        "stop_lon",
        arrive=pl.coalesce("arrival_time", "departure_time"),
        depart=pl.coalesce("departure_time", "arrival_time"),
        boards=pl.col("public") & ~pl.col("pickup_type").fill_null(0).is_in(_UNAVAILABLE),
        alights=~pl.col("drop_off_type").fill_null(0).is_in(_UNAVAILABLE),
    )
    lat, lon = calls["stop_lat"].to_numpy(), calls["stop_lon"].to_numpy()
    hops_m = np.maximum(distance_m(np.roll(lat, 1), np.roll(lon, 1), lat, lon), 1)
    calls = calls.with_columns(metres=pl.Series(hops_m.cumsum()))

    # A blank time lies between the timed calls around it, in proportion to distance.
    def around(column: str, ahead: bool) -> pl.Expr:
        timed = pl.when(pl.col("arrive").is_not_null()).then(column)
        return timed.backward_fill() if ahead else timed.forward_fill()

    share = (pl.col("metres") - around("metres", False)) / (around("metres", True) - around("metres", False))
    between = around("depart", False) + share * (around("arrive", True) - around("depart", False))
    between = pl.when(around("trip", False) == around("trip", True)).then(
        between.round().cast(pl.Int32, strict=False)
    )
    calls = calls.with_columns(pl.coalesce(column, between) for column in ("arrive", "depart"))
    calls = kept_rows(
        calls,
        pl.col("arrive").is_not_null(),
        report,
        "stop times with no time, before or after all that have one",
    )

    follows = (pl.col("trip") == pl.col("trip").shift()).fill_null(False)
    backwards = (pl.col("depart") < pl.col("arrive")) | (
        follows & (pl.col("arrive") < pl.col("depart").shift())
    )
    faulty = calls.filter(backwards)["trip"].unique()
    report.reject("trips whose times go backwards", len(faulty))
    calls = calls.filter(~pl.col("trip").is_in(faulty.implode()))
    return kept_rows(calls, follows | follows.shift(-1, fill_value=False), report, "trips with only one stop")


def _repeated(feed: GtfsFeed, trips: pl.DataFrame, report: Report) -> pl.DataFrame:
    """One row for each run. A trip with frequencies runs at those alone, and its own times give its pace."""
    table = feed.table(
        "frequencies.txt", ["trip_id", "start_time", "end_time", "headway_secs"], ["exact_times"]
    )
    table.times("start_time", "end_time").numbers("exact_times", low=0, high=1)
    table.numbers("headway_secs", low=1, high=DAY_S).filled("start_time", "end_time", "headway_secs")
    known = pl.col("trip_id").is_in(trips["trip_id"].implode())
    periods = kept_rows(table.frame, known, report, "frequencies of a trip that is unknown or left out")
    periods = trips.join(periods.drop("row"), on="trip_id", maintain_order="left_right")
    periods = kept_rows(
        periods, pl.col("end_time") > pl.col("start_time"), report, "frequencies that end before they start"
    )
    once = trips.filter(~pl.col("trip_id").is_in(table.frame["trip_id"].implode()))
    runs = ((periods["end_time"] - periods["start_time"]) / periods["headway_secs"]).ceil().to_numpy()
    calls = int(once["calls"].sum()) + runs @ periods["calls"].to_numpy()
    if once.height + runs.sum() > MOST_TRIPS or calls > MOST_CALLS:
        raise InputError(
            f"The limits are {MOST_TRIPS:,} trips and {MOST_CALLS:,} stop times. {_SMALLER}", source=feed.path
        )
    repeated = periods.select(
        *trips.columns,
        shift=pl.int_ranges(
            pl.col("start_time") - pl.col("start"), pl.col("end_time") - pl.col("start"), "headway_secs"
        ),
        every=pl.when(pl.col("exact_times") == 1).then(0).otherwise("headway_secs"),
    ).explode("shift")
    trips = pl.concat([once.with_columns(shift=0, every=0), repeated], how="vertical_relaxed")
    if trips.is_empty():
        raise InputError("No trip runs at any time. Correct the periods.", source=table.source)
    return trips


def _shapes(feed: GtfsFeed, trips: pl.DataFrame) -> tuple[pl.Series, dict[str, Any]]:
    table = feed.table("shapes.txt", ["shape_id", "shape_pt_lat", "shape_pt_lon", "shape_pt_sequence"])
    table.numbers("shape_pt_lat", "shape_pt_lon", low=-180, high=180, whole=False)
    points = table.numbers("shape_pt_sequence", low=0, high=2**32).frame.drop_nulls()
    points = points.filter(pl.col("shape_id").is_in(trips["shape_id"].unique().implode()))
    points = points.sort("shape_id", "shape_pt_sequence", maintain_order=True)
    shapes = points.group_by("shape_id", maintain_order=True).len()
    return shapes["shape_id"], {
        "first_shape_point": firsts(shapes["len"].to_numpy()),
        "shape_lat": points["shape_pt_lat"].to_numpy(),
        "shape_lon": points["shape_pt_lon"].to_numpy(),
    }

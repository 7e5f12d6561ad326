"""Whether a source holds hospitals, visits, pings or a series."""

from carecast.readers.columns import HOSPITALS, KINDS, PINGS, SERIES, VISITS
from carecast.readers.event_table import is_event_table
from carecast.readers.geojson import is_geojson
from carecast.tabular.formats import header_of, holds_events, is_pbf
from carecast.tabular.names import Kind
from carecast.tabular.options import ReadOptions
from carecast.tabular.sources import File, Origin


def kind_of(origin: Origin, options: ReadOptions) -> str | None:
    """By the columns' names. None leaves it open: a series need not have any name that we know."""
    if isinstance(origin, File) and (is_pbf(origin) or is_geojson(origin)):
        return "hospitals"
    if isinstance(origin, File) and holds_events(origin, options):
        return "visits"
    header = header_of(origin, options, KINDS)

    def has(kind: Kind, *any_of: str) -> bool:
        return any(kind.matches(ours, [*header, *options.columns]) for ours in any_of)

    if has(SERIES, "value") and "value" in options.columns:
        return "series"
    if (
        is_event_table(header, options)
        or (has(VISITS, "arrived_at") and has(VISITS, "started_at", "wait_min", "ended_at", "left_at"))
        or (has(VISITS, "scheduled_at") and has(VISITS, "started_at"))
    ):
        return "visits"
    placed, named, valued = (
        has(PINGS, "lat") and has(PINGS, "lon"),
        has(HOSPITALS, "name"),
        has(SERIES, "value"),
    )
    timed = has(SERIES, "time") or has(PINGS, "timestamp", "date")
    if placed and timed and not valued and (has(PINGS, "uid") or not named):
        return "pings"
    if placed and not timed:
        return "pings" if has(PINGS, "uid") and not (named or has(HOSPITALS, "id")) else "hospitals"
    if named and not valued and (placed or has(HOSPITALS, "outline")):
        return "hospitals"
    return "series" if timed or has(SERIES, "arrived_at") else None

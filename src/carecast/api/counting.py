"""The Python call that counts outpatients."""

from typing import Any, Literal

from carecast.api.frames import Frame, Table, like, warn_of
from carecast.api.hospitals import read_hospitals
from carecast.api.ping_counts import count
from carecast.crowd.rules import CountingRules
from carecast.hospitals import Hospitals
from carecast.spark.engines import use_engine
from carecast.tabular.options import ReadOptions


def count_outpatients(
    pings: Table[Frame],
    hospitals: Hospitals | Table[Any],
    timezone: str,
    *,
    method: Literal["presence", "paper"] = "presence",
    engine: str | None = None,
    master: str | None = None,
    **options: Any,
) -> Frame:
    """The outpatients' phones at each hospital on each hour mark: a pandas frame for pandas, otherwise Polars.

    `outpatients` is settled, with the benefit of later pings, and `outpatients_live` uses only earlier ones.
    `over_2h`, `over_4h` and `over_6h` are the settled numbers who had been there that long. Values are missing
    where the feed was silent. `method` is "presence" or "paper". `options` are the counting thresholds, such as
    `max_stay_h=48`, and those of every reader, such as `columns={"uid": "device"}`. `engine` and `master`
    are those of `use_engine`.
    """
    rules = CountingRules.parse(
        {name: options.pop(name) for name in CountingRules.__struct_fields__ if name in options}
    )
    reading = ReadOptions.parse({**options, "timezone": timezone})
    if not isinstance(hospitals, Hospitals):
        hospitals = read_hospitals(hospitals, timezone=timezone)
    with use_engine(engine, master):
        counted = count(pings, hospitals, reading, method, rules)
    warn_of(counted.report)
    return like(counted.counts, pings)

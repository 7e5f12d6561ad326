"""Count outpatients from a whole log, with no workspace."""

from dataclasses import dataclass

import polars as pl

from carecast.crowd.paper import paper_counts
from carecast.crowd.presence import Presence
from carecast.crowd.rules import CountingRules
from carecast.errors import InputError
from carecast.hospitals import Hospitals
from carecast.pipeline.ping_scan import Progress, sight
from carecast.readers.options import ReadOptions, Report
from carecast.readers.sources import Source

METHODS = ("presence", "paper")


@dataclass
class Counted:
    counts: pl.DataFrame
    report: Report


def count(
    pings: Source,
    hospitals: Hospitals,
    options: ReadOptions,
    method: str,
    rules: CountingRules,
    on_progress: Progress | None = None,
) -> Counted:
    if method not in METHODS:
        raise InputError(f'There is no method "{method}". Choose {" or ".join(METHODS)}.')
    if options.timezone is None:
        raise InputError(
            "Counting needs the hospitals' time zone, such as Asia/Shanghai, to tell the days apart."
        )
    paper = method == "paper"
    # Nothing is kept, so a fast hash with no key will do.
    found = sight(pings, options, hospitals, rules, pl.Series.hash, paper=paper, on_progress=on_progress)
    inputs = found.sightings, found.feed, hospitals, options.timezone, rules
    return Counted(paper_counts(*inputs) if paper else Presence(*inputs).counts(), found.report)

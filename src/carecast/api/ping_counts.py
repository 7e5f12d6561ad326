"""Count outpatients from a whole log, with no workspace."""

from dataclasses import dataclass

import polars as pl

from carecast.crowd.paper import paper_counts
from carecast.crowd.presence import judged, presence_counts
from carecast.crowd.rules import CountingRules
from carecast.crowd.window import Window
from carecast.errors import InputError
from carecast.hospitals import Hospitals
from carecast.readers.pings.sightings import Progress, sight
from carecast.tabular.options import ReadOptions, Report
from carecast.tabular.sources import Source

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
    window = Window.of(found.feed, options.timezone, rules)
    if paper:
        return Counted(paper_counts(found.tracks, window, hospitals), found.report)
    found.tracks = judged(found.tracks, window)
    return Counted(presence_counts(found.tracks, window, hospitals), found.report)

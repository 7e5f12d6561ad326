"""Put a hospital's priorities in order. They are free text, and the log says what they mean."""

import re
from typing import NamedTuple

import numpy as np

from carecast.arrays import Flags, Ints
from carecast.visits.log import VisitLog

_COMMON_SHARE = 0.02
_LEAST_URGENT_SHARE = 0.2
_FEWEST_WAITS = 10


class PriorityWaits(NamedTuple):
    label: str
    waits: int
    median_ms: float


def priorities(log: VisitLog, rows: Ints) -> list[PriorityWaits]:
    """The priorities in one hospital's `rows`, the most urgent first.

    Numbered ones keep their order, since a fast track may see priority 4 before priority 3, and only which end is
    urgent is learned. Of any others, the one that usually waits less is the more urgent.
    """
    found = []
    for label in sorted({log.kinds[code].priority or "" for code in np.unique(log.kind[rows])} - {""}):
        seen = rows[log.seen[rows] & of_priorities(log, rows, [label])]
        waits = log.started[seen] - log.arrived[seen]
        found.append(PriorityWaits(label, len(seen), float(np.median(waits)) if len(seen) else np.inf))
    numbers = {each.label: int(number[0]) for each in found if (number := re.search(r"\d{1,6}", each.label))}
    numbered = sorted((each for each in found if each.label in numbers), key=lambda each: numbers[each.label])
    usual = [each for each in numbered if each.waits >= _FEWEST_WAITS]
    if usual and usual[0].median_ms > usual[-1].median_ms:
        numbered.reverse()
    return numbered + sorted(
        (each for each in found if each.label not in numbers), key=lambda each: each.median_ms
    )


def common(ordered: list[PriorityWaits]) -> list[PriorityWaits]:
    least = max(_FEWEST_WAITS, _COMMON_SHARE * sum(each.waits for each in ordered))
    return [each for each in ordered if each.waits >= least]


def least_urgent(ordered: list[PriorityWaits]) -> list[str]:
    """The common ones from the least urgent up, until they cover a fifth of the patients.

    >>> least_urgent([PriorityWaits(str(n), waits, n) for n, waits in enumerate([10, 140, 500, 260, 40], start=1)])
    ['4', '5']
    """
    chosen: list[PriorityWaits] = []
    for each in reversed(common(ordered)):
        if sum(taken.waits for taken in chosen) < _LEAST_URGENT_SHARE * sum(other.waits for other in ordered):
            chosen.insert(0, each)
    return [each.label for each in chosen]


def of_priorities(log: VisitLog, rows: Ints, labels: list[str]) -> Flags:
    return np.array([kind.priority in labels for kind in log.kinds], dtype=bool)[log.kind[rows]]

"""The state of a queue at any moment, from strictly earlier events. Training and live use both ask here."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from carecast.arrays import Flags, Ints
from carecast.times import DAY_MS, MINUTE_MS, NEVER_MS
from carecast.visits.log import BAND_MS, VisitKind, VisitLog, with_lineage
from carecast.waits import kernels
from carecast.waits.profile import WaitProfile

MEMORY = 4 * DAY_MS
"""Starts and arrivals longer ago than this say nothing of the queue."""

Columns = dict[str, NDArray[np.floating]]


@dataclass(frozen=True)
class Cases:
    """Questions of the form: at `now`, how long will this visit wait once it is there?"""

    kind: Ints
    """Positions in `QueueHistory.kinds`."""
    now: Ints
    arrival: Ints
    """Past or planned."""
    due: Ints
    booked: Flags
    ordered: Ints
    visit: Ints
    """Rows of the log, whose features are then known, or -1 for someone who is not in it."""

    def __len__(self) -> int:
        return len(self.kind)

    def __getitem__(self, rows: Ints | Flags | slice) -> "Cases":
        return Cases(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def anchor(self) -> Ints:
        """The time that the answer counts from."""
        return np.maximum(self.now, self.arrival)


class QueueHistory:
    """A log's events, sorted once so that any moment is found by binary search.

    Each visit is filed under its hospital, its service and its own kind, as far as the profile tells
    those apart. `also` names kinds that will be asked about and may have no visit in the log.
    """

    def __init__(
        self,
        log: VisitLog,
        profile: WaitProfile,
        also: Iterable[VisitKind] = (),
        features: Columns | None = None,
    ) -> None:
        self.features = features or {}
        """For each, a number for every row of the log, and last the usual one."""
        self.kinds = with_lineage([*log.kinds, *also])
        self.position = {kind: index for index, kind in enumerate(self.kinds)}
        moved = np.array([self.position[kind] for kind in log.kinds], dtype=np.int64)
        self.log = log = replace(log, kinds=self.kinds, kind=moved[log.kind])
        self.profile = profile
        self.timezone = log.timezone and (profile.timezone or log.timezone)
        """Of the clock that the model learned its hours on."""
        self.levels = [log.level(depth) for depth in range(3)]
        usual = [profile.usual(kind) for kind in self.kinds]
        self.median_min = np.array([each.median_min for each in usual])
        self.mean_min = np.array([each.mean_min for each in usual])
        self.delay_min = np.array([each.delay_min for each in usual])
        self.by_hour_min = np.array([each.by_hour_min for each in usual]).reshape(-1, 24)
        self.mostly_booked = np.array([each.booked > 0.95 for each in usual], dtype=bool)
        self._usual_wait = (self.mean_min * MINUTE_MS).astype(np.int64) + 1
        # Priorities are free text, so their order is learned: who usually waits less goes first.
        self._urgency = self._usual_wait * (2 in profile.depths)
        self._slot = np.clip(self._usual_wait, 15 * MINUTE_MS, 60 * MINUTE_MS)
        self._file_arrivals(np.array([each.patience_ms for each in usual], dtype=np.int64))
        self._file_starts(np.array([each.care_ms for each in usual], dtype=np.int64))
        if profile.has_orders:
            self._file_bookings()

    def state(self, cases: Cases, depth: int) -> Columns:
        """`kernels.MEASURES` and a few more, of each case's hospital (0), service (1) or own kind (2)."""
        band = self.levels[depth][cases.kind] * BAND_MS
        now = band + cases.now
        recent = np.array([now - MEMORY, now])
        starts = self._start_keys.searchsorted(recent)
        asked = np.column_stack(
            [
                cases.now,
                cases.due,
                cases.arrival,
                self._urgency[cases.kind],
                self._usual_wait[cases.kind],
                self._left_by.searchsorted(now),
                *self._arrival_keys.searchsorted(recent),
                *starts,
            ]
        )
        measured = np.zeros((len(cases), len(kernels.MEASURES)), dtype=np.float32)
        kernels.measure(asked, self._line, self._starts, measured)
        state: Columns = dict(zip(kernels.MEASURES, measured.T, strict=True))
        state["work_ahead"] = (state["ahead"] + 1) * state["pace_30"]
        state["load"] = state["waiting"] + state["called_lately"]
        state["load_ahead"] = state["ahead"] + state["called_lately"]
        most_in_care = state.pop("most_in_care")
        if self.profile.has_ends:
            state["in_care"] = (starts[1] - self._end_keys.searchsorted(now)).astype(np.float32)
            state["spare"] = most_in_care - state["in_care"]
        if self.profile.has_orders:
            slot, due = self._slot[cases.kind], band + cases.due
            edges = self._booking_keys.searchsorted(
                np.array([due - 3 * slot, due - slot, due + 1, due + slot])
            )
            for index, name in enumerate(("booked_earlier", "booked_before", "booked_after")):
                found = np.zeros(len(cases), dtype=np.int64)
                kernels.count_expected(
                    cases.now.copy(), edges[index], edges[index + 1], self._bookings, found
                )
                state[name] = found.astype(np.float32)
        return state

    def last_start(self, kind: Ints, before: Ints) -> Ints:
        """The latest start at each kind's hospital strictly before a time, or `MEMORY` before if none is later."""
        band = self.levels[0][kind] * BAND_MS
        found = np.append(-BAND_MS, self._start_keys)[self._start_keys.searchsorted(band + before)] - band
        return np.maximum(found, before - MEMORY)

    def _filed(self, which: Flags, *by: Ints) -> tuple[Ints, Ints]:
        """The chosen rows, once for each queue that they are in, and each one's band. Sorted by band and `by`."""
        chosen = np.flatnonzero(which)
        rows, queues = [chosen], [self.levels[0][self.log.kind[chosen]]]
        for depth in range(1, max(self.profile.depths) + 1):
            own, parent = (self.levels[at][self.log.kind[chosen]] for at in (depth, depth - 1))
            rows.append(chosen[own != parent])
            queues.append(own[own != parent])
        row, band = np.concatenate(rows), np.concatenate(queues) * BAND_MS
        # Ties are settled by what was known then, so the order of the file cannot matter.
        order = np.lexsort([*(times[row] for times in reversed(by[1:])), band + by[0][row]])
        return row[order], band[order]

    def _file_arrivals(self, patience: Ints) -> None:
        log, due = self.log, self.log.due
        # The model's inputs presume walk-outs in any log, so that a stray open row cannot skew them for days.
        stopped = np.minimum(log.outcome, log.presumed_walked_out(patience[log.kind]))
        self.stopped = stopped = np.maximum(stopped, log.arrived)
        row, band = self._filed(log.queued, log.arrived, due)
        self._arrival_keys = band + log.arrived[row]
        self._left_by = np.maximum.accumulate(band + stopped[row])
        self._line = np.column_stack([log.arrived[row], due[row], self._urgency[log.kind[row]], stopped[row]])

    def _file_starts(self, longest_care: Ints) -> None:
        log, due = self.log, self.log.due
        row, band = self._filed(log.seen, log.started, log.arrived, due)
        self._start_keys = keys = band + log.started[row]
        in_care = np.zeros(len(row), dtype=np.int64)
        if self.profile.has_ends:
            self._end_keys = np.sort(
                band + np.minimum(log.finished, log.started + longest_care[log.kind])[row]
            )
            in_care = keys.searchsorted(keys, "right") - self._end_keys.searchsorted(keys, "right")
        self._starts = np.column_stack([log.started[row], log.arrived[row], due[row], in_care])

    def _file_bookings(self) -> None:
        log = self.log
        row, band = self._filed((log.ordered != NEVER_MS) & (log.scheduled != NEVER_MS), log.scheduled)
        self._booking_keys = band + log.scheduled[row]
        closed = np.minimum(log.arrived, np.minimum(log.started, log.left))
        self._bookings = np.column_stack([log.ordered[row], closed[row]])

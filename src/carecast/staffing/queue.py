"""The queue for a doctor. Times are minutes from the start of a run, in which one roster repeats.

A free doctor takes the most urgent patient who is waiting, and of those the earliest. Of several free doctors, the one
who has been free longest goes first. Nobody is interrupted, and nobody gives up.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from carecast.arrays import Floats, Ints
from carecast.compiling import kernel
from carecast.staffing.demand import Patients
from carecast.staffing.roster import Duties

DRAIN_HOURS = 48
"""A run goes on this long after its last arrivals, to see them."""


class _Checkpoints(NamedTuple):
    """The queue at the start of each hour."""

    heads: Ints
    """Hours by priorities: the first patient who has not been called."""
    doctors: NDArray[np.float32]
    """Hours by doctors by 2: when each is free and their last call, from that hour's start."""
    on_duty: Ints


def start_times(patients: Patients, duties: Duties) -> Floats:
    """When each patient is called. Infinite for one who is still waiting when the run ends.

    >>> three = Patients(np.array([0.0, 5, 10]), np.full(3, 40.0), np.array([0, 3]), 1)
    >>> start_times(three, Duties(np.array([0.0, 120]), np.array([60.0, 180]), 24))
    array([  0.,  40., 120.])
    """
    return Rerun(patients, duties, np.zeros(len(patients.bounds) - 1), most_doctors=0).started


class Rerun:
    """A run that can be tried with another roster. Only the hours that the change reaches are simulated again."""

    def __init__(self, patients: Patients, duties: Duties, within_min: Floats, most_doctors: int) -> None:
        """`most_doctors` bounds those on duty at once, in this roster and in any that is tried."""
        self._patients, self._within_min = patients, within_min
        hours = (patients.hours + DRAIN_HOURS) * (most_doctors > 0)
        self._kept = _Checkpoints(
            np.zeros((hours, len(within_min)), np.int64),
            np.zeros((hours, most_doctors, 2), np.float32),
            np.zeros(hours, np.int64),
        )
        self.started = np.full(len(patients.arrived), np.inf)
        self.simulated = 0
        """How many patients have been called, in all: a measure of work that is the same on every machine."""
        self._call(duties, -1, 0, keep=True)

    def tried(self, duties: Duties, first_hour: int, hours: int, keep: bool = False) -> Ints:
        """How many more are seen late, by priority and hour of the period, with a roster that differs in `hours`.

        After each repeat of those hours it runs until nobody waits under either roster, and takes the two as alike
        from there. That is close, and not exact. With `keep`, the roster becomes this run's.
        """
        return self._call(duties, first_hour, hours, keep)

    def _call(self, duties: Duties, first_hour: int, hours: int, keep: bool) -> Ints:
        later = np.zeros((len(self._within_min), duties.period_hours), np.int64)
        if len(duties.start):
            arrived, needed, bounds, run_hours = self._patients
            self.simulated += _run(
                arrived, needed, bounds, run_hours + DRAIN_HOURS, *duties, *self._kept,
                first_hour, hours, keep, self._within_min, self.started, later,
            )  # fmt: skip
        return later


@kernel(error_model="numpy")
def _run(
    arrived: Floats,
    needed: Floats,
    bounds: Ints,
    run_hours: int,
    starts: Floats,
    last_calls: Floats,
    period_hours: int,
    kept_heads: Ints,
    kept_doctors: NDArray[np.float32],
    kept_on_duty: Ints,
    first_hour: int,
    changed_hours: int,
    keep: bool,
    within_min: Floats,
    started: Floats,
    later: Ints,
) -> int:
    """The whole run if `first_hour` is negative, and otherwise as `Rerun.tried`. Returns how many were called.

    `free[:active]` and `last[:active]` are the doctors whose shift starts before the hour ends and who may still
    take a patient. Within a priority patients are called in order, so `heads` is the whole queue.
    """
    priorities, period, whole = len(bounds) - 1, period_hours * 60.0, first_hour < 0
    heads = bounds[:-1].copy()
    coming = np.empty(priorities)
    free, last = np.empty(3 * len(starts)), np.empty(3 * len(starts))
    active, duty, offset = 0, 0, -period
    hour, called, resume = max(first_hour, 0), 0, not whole
    while hour < run_hours:
        now, until = hour * 60.0, hour * 60.0 + 60
        if resume:
            active, resume = kept_on_duty[hour], False
            for p in range(priorities):  # Assigning an array to a slice takes Numba seconds to compile.
                heads[p] = kept_heads[hour, p]
            for d in range(active):
                free[d], last[d] = now + kept_doctors[hour, d, 0], now + kept_doctors[hour, d, 1]
            offset = hour // period_hours * period
            duty = int(np.searchsorted(starts, now - offset))
        earliest = np.inf
        for p in range(priorities):
            coming[p] = arrived[heads[p]] if heads[p] < bounds[p + 1] else np.inf
            earliest = min(earliest, coming[p])
        if not whole and earliest >= now:
            into = (hour - first_hour) % period_hours
            alike = into >= changed_hours
            for p in range(priorities):
                alike &= heads[p] == kept_heads[hour, p]
            if alike:
                hour, resume = hour + period_hours - into, True
                continue

        staying = 0
        for d in range(active):
            free[staying], last[staying] = free[d], last[d]
            staying += last[d] > max(now, free[d])
        active = staying
        if keep and len(kept_on_duty):
            kept_on_duty[hour] = min(active, kept_doctors.shape[1])
            for p in range(priorities):
                kept_heads[hour, p] = heads[p]
            for d in range(kept_on_duty[hour]):
                kept_doctors[hour, d, 0], kept_doctors[hour, d, 1] = free[d] - now, last[d] - now
        while True:
            if duty == len(starts):
                duty, offset = 0, offset + period
            if starts[duty] + offset >= until:
                break
            if last_calls[duty] + offset > now:
                free[active], last[active] = max(starts[duty] + offset, now), last_calls[duty] + offset
                active += 1
            duty += 1

        while active and earliest < until:
            doctor, soonest = 0, free[0]
            for d in range(1, active):
                sooner = free[d] < soonest
                doctor, soonest = d if sooner else doctor, free[d] if sooner else soonest
            time = max(soonest, earliest)
            if time >= until:
                break
            if time >= last[doctor]:
                active -= 1
                for d in range(doctor, active):  # In order, so that a tie goes to the earlier duty.
                    free[d], last[d] = free[d + 1], last[d + 1]
                continue
            p = 0
            while coming[p] > time:
                p += 1
            patient = heads[p]
            free[doctor] = time + needed[patient]
            if not whole:
                due = coming[p] + within_min[p]
                if (time > due) != (started[patient] > due):
                    later[p, int(coming[p] / 60) % period_hours] += 1 if time > due else -1
            if keep:
                started[patient] = time
            called += 1
            heads[p] = patient + 1
            coming[p] = arrived[patient + 1] if patient + 1 < bounds[p + 1] else np.inf
            earliest = coming[0]
            for p in range(1, priorities):
                earliest = min(earliest, coming[p])
        hour += 1
    return called

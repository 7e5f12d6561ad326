"""What the planner is told: the doctor's time, the target, and which shifts are allowed."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from carecast.arrays import Floats
from carecast.errors import InputError, Option, Part, Private

MOST_DAYS = 91
MOST_DOCTORS = 500
MOST_PRIORITIES = 10
_MOST_KINDS_OF_SHIFT = 150


def checked(name: str, value: Any, least: float, most: float, whole: bool = False, of: Part = "") -> float:
    """`value`, if it is a number in the range. `name` is its option, or with `of` its field in that."""
    if not (isinstance(value, Real) and least <= float(value) <= most and not (whole and float(value) % 1)):
        kind = "a whole number" if whole else "a share" if most <= 1 else "a number"
        subject = (f"The {name} of ", of) if of else (Option(name),)
        raise InputError(*subject, f" must be {kind} from {least:g} to {most:,g}, not {value!r}.")
    return float(value)


@dataclass(frozen=True)
class PriorityTarget:
    """Patients who share a place in the queue, and a target: `share` of them seen within `within_min`."""

    name: str
    mix: float
    """Their share of the arrivals."""
    minutes_per_patient: float
    within_min: float
    share: float

    def __post_init__(self) -> None:
        of = Private(f'priority "{self.name}"', "a priority") if self.name else ""
        checked("mix", self.mix, 0, 1, of=of)
        checked("minutes_per_patient", self.minutes_per_patient, 1, 480, of=of)
        checked("within_min", self.within_min, 0, 1440, of=of)
        if self.share == 1:
            raise InputError(
                "No roster can see every patient in time, since arrivals and consultations vary by chance. "
                "Ask for less, such as 0.95, with ",
                Option("share"),
                ".",
            )
        checked("share", self.share, 0.05, 0.999, of=of)

    @property
    def target(self) -> str:
        who = f" of {self.name}" if self.name else ""
        return f"{self.share * 100:.4g}%{who} seen within {self.within_min:g} min"


@dataclass(frozen=True)
class Care:
    """How patients are seen, and how soon they should be."""

    priorities: tuple[PriorityTarget, ...]
    """The most urgent first."""
    variation: float = 0.8
    """The standard deviation of the doctor's time, which is log-normal, over its mean."""
    wind_down_min: float = 0
    """The last part of each shift, in which no new patient is taken."""

    def __post_init__(self) -> None:
        checked("variation", self.variation, 0, 3)
        checked("wind_down_min", self.wind_down_min, 0, 480)

    def each(self, field: str) -> Floats:
        return np.array([getattr(priority, field) for priority in self.priorities], float)

    @property
    def minutes_per_patient(self) -> float:
        return float(self.each("mix") @ self.each("minutes_per_patient"))

    @property
    def target(self) -> str:
        return " and ".join(priority.target for priority in self.priorities)

    def relative_times(self, count: int, rng: np.random.Generator) -> Floats:
        """Doctor's times whose mean is 1."""
        variance = math.log1p(self.variation**2)
        return np.exp(
            rng.standard_normal(count, np.float32) * math.sqrt(variance) - variance / 2, dtype=float
        )


def check_priorities(given: Any) -> None:
    fields = ("mix", "within_min", "share", "minutes_per_patient")
    if given and not (
        isinstance(given, Mapping)
        and len(given) <= MOST_PRIORITIES
        and all(isinstance(own, Mapping) and set(own) <= set(fields) for own in given.values())
    ):
        raise InputError(
            Option("priorities"),
            f" takes up to {MOST_PRIORITIES} names, each with any of: {', '.join(fields)}.",
        )


def priorities_of(
    given: Mapping[str, Mapping[str, float]] | None, logged_mix: Mapping[str, float], everyone: PriorityTarget
) -> tuple[PriorityTarget, ...]:
    """Those `given`, in their order. A mix that is left out is the log's, or for one priority, the rest.

    >>> given = {"urgent": {"mix": 0.25, "within_min": 10}, "others": {}}
    >>> [(each.mix, each.within_min) for each in priorities_of(given, {}, PriorityTarget("", 1, 30, 60, 0.8))]
    [(0.25, 10), (0.75, 60)]
    """
    if not given:
        return (everyone,)
    mix = {str(name): own.get("mix", logged_mix.get(str(name))) for name, own in given.items()}
    known = sum(checked("mix", share, 0, 1, of="a priority") for share in mix.values() if share is not None)
    unknown = [name for name, share in mix.items() if share is None]
    if len(unknown) > 1:
        raise InputError(
            "Give the mix, which is the share of all arrivals, of ",
            Private(" and ".join(f'"{name}"' for name in unknown), "each priority"),
            ". Only one priority can take the rest.",
        )
    if known > 1.011 or (not unknown and known < 0.989):
        raise InputError(
            f"The priorities make up {known:.0%} of the arrivals. Make their mixes add up to 1, "
            "or add a last one with no mix, which takes the rest."
        )
    total = max(known, 1) if unknown else known
    shares = [max(1 - known, 0) if share is None else share / total for share in mix.values()]
    return tuple(
        replace(everyone, name=str(name), **{**own, "mix": share})
        for (name, own), share in zip(given.items(), shares, strict=True)
    )


@dataclass(frozen=True)
class ShiftRules:
    """Any of the lengths may start at any of the hours of the clock, on any day."""

    shift_hours: Sequence[float] = (8,)
    start_hours: Sequence[float] = (7, 15, 23)
    min_on_duty: int | None = None
    """None for one doctor whenever patients are expected."""
    max_on_duty: int | None = None
    budget_hours: float | None = None
    only: Sequence[tuple[float, float]] = ()
    """Starts and lengths in minutes, to allow in place of every length at every start."""

    @property
    def kinds(self) -> Sequence[tuple[float, float]]:
        return self.only or [
            (start * 60, hours * 60) for start in self.start_hours for hours in self.shift_hours
        ]

    def __post_init__(self) -> None:
        for name, least in (("shift_hours", 1), ("start_hours", 0)):
            given = getattr(self, name)
            listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
            hours = {checked(name, hour, least, 24) for hour in listed}
            if not hours:
                raise InputError(Option(name), " is empty. Give at least one number of hours.")
            object.__setattr__(self, name, sorted(hours if least else {hour % 24 for hour in hours}))
        if len(self.shift_hours) * len(self.start_hours) > _MOST_KINDS_OF_SHIFT:
            raise InputError(
                f"The lengths times the starts are over {_MOST_KINDS_OF_SHIFT}. Allow fewer shifts."
            )
        if self.min_on_duty is not None:
            checked("min_on_duty", self.min_on_duty, 0, MOST_DOCTORS, whole=True)
        if self.max_on_duty is not None:
            checked("max_on_duty", self.max_on_duty, self.min_on_duty or 1, MOST_DOCTORS, whole=True)
        if self.budget_hours is not None:
            checked("budget_hours", self.budget_hours, min(self.shift_hours), 999_999)

"""What a series can measure. Code asks this table about a metric, and does not compare its name."""

from typing import Literal, NamedTuple

Metric = Literal["present", "waiting", "arrivals", "wait_min", "outpatients"]


class MetricTraits(NamedTuple):
    unit: Literal["people", "phones", "minutes"]
    adds_up: bool = False
    """Whether a longer step's value is the sum of its parts. Otherwise it is the latest reading."""
    ingested: bool = True
    """Whether a user can bring it as a series. Otherwise only carecast works it out."""
    whole_crowd: bool = False
    """Whether it counts everyone who is there, so that it cannot stay at zero in a working hospital."""

    @property
    def counts_people(self) -> bool:
        """Such values are whole, and small ones could single a person out."""
        return self.unit != "minutes"


METRICS: dict[Metric, MetricTraits] = {
    "present": MetricTraits("people", whole_crowd=True),
    "waiting": MetricTraits("people"),
    "arrivals": MetricTraits("people", adds_up=True),
    "wait_min": MetricTraits("minutes"),
    "outpatients": MetricTraits("phones", ingested=False, whole_crowd=True),
}

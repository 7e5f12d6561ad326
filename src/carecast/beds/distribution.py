"""The distribution of a count of admissions."""

from typing import Self

import numpy as np

from carecast.arrays import Floats


class AdmissionDistribution:
    """`at_most[k]` is the chance of `k` admissions or fewer."""

    def __init__(self, at_most: Floats) -> None:
        self.at_most = at_most

    @classmethod
    def of(cls, chances: Floats, from_arrivals: float, stretch: float = 1.0) -> Self:
        """A Bernoulli trial for each patient present, and a Poisson count of the others, `stretch` times as wide.

        Patients are not independent: they share doctors and bad days. The stretch makes up for that.

        >>> AdmissionDistribution.of(np.array([0.5, 0.5]), 0.0).at_most[:3].round(3).tolist()
        [0.25, 0.75, 1.0]
        """
        mean = chances.sum() + from_arrivals
        size = int(mean + 8 * max(stretch, 1) * np.sqrt(mean) + 12) // 2 * 2
        # The generating function, at the roots of unity.
        turn = np.exp(-2j * np.pi / size * np.arange(size // 2 + 1)) - 1
        exact = np.fft.irfft(np.exp(from_arrivals * turn) * (1 + chances[:, None] * turn).prod(axis=0), size)
        edges = np.arange(-1, size) + 0.5
        at_most = np.append(0, np.maximum(exact, 0).cumsum())
        # A count that is nearly always zero has no width to change.
        stretch = 1 + (stretch - 1) * min(mean / 3, 1)
        return cls(np.interp(mean + (edges[1:] - mean) / stretch, edges, at_most / at_most[-1]))

    def quantiles(self) -> tuple[int, int, int]:
        """The median, between the ends that leave nearest to a tenth of the chance below and above them.

        The usual quantiles of a count leave less than a tenth, so that an "80%" range would hold 85% or more.

        >>> AdmissionDistribution.of(np.array([]), 20.0).quantiles()
        (15, 20, 25)
        """
        median = int(self.at_most.searchsorted(0.5))
        low = int(np.abs(np.append(0, self.at_most) - 0.1).argmin())
        high = int(np.abs(self.at_most - 0.9).argmin())
        return min(low, median), median, max(high, median)

    def chance_over(self, beds: int) -> float:
        """That more than so many are needed."""
        return 1.0 if beds < 0 else float(1 - self.at_most[min(beds, len(self.at_most) - 1)])

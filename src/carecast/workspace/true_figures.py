"""What `Published` gives, but for staff: true counts, small ones too, and of every metric."""

from datetime import datetime
from typing import Self

import numpy as np

from carecast.metrics import Metric
from carecast.recommend.snapshot import known
from carecast.store.store import Store
from carecast.travel import Travel
from carecast.workspace.public import Curves, Published, long_stays_of
from carecast.workspace.snapshots import load_snapshot


class TrueFigures(Published):
    @classmethod
    def load(cls, store: Store, now: datetime, travel: Travel | None = None) -> Self:
        with store.read() as session:
            long_stays = long_stays_of(session, now, 0)
        return cls(load_snapshot(store, now, travel=travel), long_stays)

    def latest(self, position: int, now: datetime) -> dict[Metric, tuple[float | None, datetime]]:
        """For each metric that the hospital has, its value if that is fresh, and the time of its last reading."""
        return {
            metric: (
                known(float(own.latest[position]))
                if own.fresh_until_s[position] >= now.timestamp()
                else None,
                self.snapshot.time(float(own.as_of_s[position])),
            )
            for metric, own in self.snapshot.outlooks.items()
            if not np.isnan(own.as_of_s[position])
        }

    def curves(self, metric: Metric, position: int, now: datetime) -> Curves | None:
        outlook = self.snapshot.outlooks.get(metric)
        return None if outlook is None else self._curves(outlook, position, self.minute(now))

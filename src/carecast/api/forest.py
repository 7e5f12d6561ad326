"""Use, from Python, a model that `carecast forest train` saved."""

from typing import Any

import numpy as np

from carecast.api.frames import Table, warn_of
from carecast.forest.model import TableModel
from carecast.tabular.options import ReadOptions


class TableForest(TableModel):
    """A forest with the recipe for its features. `options` are the reading options."""

    def predict(self, table: Table[Any], **options: Any) -> np.ndarray:
        """A number or a label for each record of a file or frame."""
        reading, X = self.read(table, ReadOptions.parse(options))
        warn_of(reading.report)
        return self.forest.predict(X)

    def predict_proba(self, table: Table[Any], **options: Any) -> np.ndarray:
        """For each record, the probability of each of `forest.classes_`."""
        reading, X = self.read(table, ReadOptions.parse(options))
        warn_of(reading.report)
        return self.forest.predict_proba(X)

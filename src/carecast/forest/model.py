"""A forest that reads tables: what `carecast forest train` saves. Using one needs no scikit-learn."""

from dataclasses import dataclass, field
from typing import Any, Self

import msgspec
import numpy as np
import polars as pl

from carecast import model_files
from carecast.errors import InputError
from carecast.files import FilePath, source_name
from carecast.forest.columns import FeatureColumn, encode
from carecast.learn.engine import CompiledForest
from carecast.model_files import ModelSource, Packed, Saveable
from carecast.tabular.names import key, listing, naming
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import ParsedTable
from carecast.tabular.sources import Source
from carecast.tabular.table import read_table


@dataclass(frozen=True)
class TableModel(Saveable):
    kind = "table-forest"

    forest: CompiledForest
    columns: list[FeatureColumn]
    """Empty for a forest that was fitted to an array: it takes all of a table's columns, in order."""
    target: str | None = None
    timezone: str | None = None
    training: dict[str, Any] = field(default_factory=dict)
    """How it was made, and its errors on held-out rows."""

    @classmethod
    def open(cls, source: ModelSource) -> "TableModel":
        """Any saved forest, also one that was fitted in Python."""
        packed = model_files.read(source)
        packed = packed.parts.get("forest", packed) if packed.kind.startswith("compact-forest-") else packed
        if packed.kind != CompiledForest.kind:
            return cls.restore(packed, source)
        forest = CompiledForest.restore(packed, source)
        if forest.signature.categories:
            raise InputError("This model reads pandas category columns. Use it from Python.")
        return cls(forest, [FeatureColumn(name) for name in forest.signature.feature_names or ()])

    def read(self, table: Source, options: ReadOptions) -> tuple[ParsedTable, np.ndarray]:
        """The table, and its features. Columns are found by name, and others are ignored."""
        reading = read_table(table, options.over(ReadOptions(timezone=self.timezone)))
        frame, source = reading.frame, source_name(table)
        columns = self.columns or [FeatureColumn(name) for name in frame.columns]
        if not self.columns and frame.width != self.forest.n_features_in_:
            raise InputError(
                f"The model's {self.forest.n_features_in_} features have no names, so the table must have "
                f"just those columns, in order. It has {frame.width}.",
                source=source,
            )
        # Another spelling will do, unless it is that of a different column which the model knows.
        known = {self.target, *(column.name for column in columns)}
        spare = {key(name): name for name in frame.columns if name not in known and key(name)}
        found = {c.name: c.name if c.name in frame else spare.pop(key(c.name), None) for c in columns}
        if lacking := [ours for ours, theirs in found.items() if theirs is None]:
            raise InputError(
                "The model needs ",
                listing(lacking),
                ". If a column has another name, pass ",
                naming("NAME"),
                ".",
                source=source,
            )
        chosen = pl.DataFrame([frame[name] for name in found.values() if name is not None])
        return reading, encode(columns, chosen, reading.report, source)

    def answers(self, X: np.ndarray) -> pl.DataFrame:
        """`prediction`, and for a classifier `probability_LABEL`."""
        predicted, labels = self.forest.predict(X), self.forest.signature.classes
        if predicted.ndim == 2:
            return pl.DataFrame({f"prediction_{k}": values for k, values in enumerate(predicted.T, 1)})
        shares = zip(labels, self.forest.predict_proba(X).T, strict=True) if labels else ()
        return pl.DataFrame(
            {"prediction": predicted} | {f"probability_{label}": own for label, own in shares}
        )

    def export_onnx(self, path: FilePath) -> None:
        """The graph takes the features, which its metadata describes under `columns` and `features`."""
        features = [name for column in self.columns for name in column.feature_names()]
        self.forest.export_onnx(path, columns=msgspec.to_builtins(self.columns), features=features)

    def pack(self) -> Packed:
        meta = {name: msgspec.to_builtins(value) for name, value in vars(self).items() if name != "forest"}
        return Packed(self.kind, meta, parts={"forest": self.forest.pack()})

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        meta: dict[str, Any] = packed.meta | {
            "columns": msgspec.convert(packed.meta["columns"], list[FeatureColumn])
        }
        return cls(CompiledForest.restore(packed.parts["forest"]), **meta)

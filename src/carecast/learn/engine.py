"""Fast predictions from any forest. Importing and using this needs neither scikit-learn nor LightGBM."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, Self

import msgspec
import numpy as np

from carecast.compiling import read_only
from carecast.errors import InputError
from carecast.files import FilePath
from carecast.learn import inputs
from carecast.learn.layout import N_SLOTS, NARROW, TILE, lay_out
from carecast.learn.onnx_export import write_onnx
from carecast.learn.signature import LINKS, Signature
from carecast.learn.sweep import ROWS, plan_sweep, sweep_rows
from carecast.learn.trees import Trees
from carecast.learn.walk import fill_keys, one_row_kernel, walk_rows
from carecast.model_files import Packed, Saveable
from carecast.parallel import cores

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_KEY_BYTES = 2**18
"""A block's keys share a core's second-level cache with one tree."""
_WALKS_PER_THREAD, _ROWS_PER_THREAD = 12_000, 128
"""Fewer take less time than waking a thread is worth."""
_FEW_ROWS = 16
"""So few are quicker one by one than as a batch."""


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """Kept, since starting threads takes as long as a few thousand rows. A forked process needs its own."""
    return ThreadPoolExecutor(cores())


class CompiledForest(Saveable):
    """A forest that predicts as its source does, faster. Make one with `compile_forest`.

    It may be shared between threads. `threads` is how many a large batch may use, 0 for all cores.
    """

    kind = "compiled-forest"
    name = "the forest"
    """What errors call it."""

    def __init__(self, trees: Trees, signature: Signature, threads: int = 0) -> None:
        self.trees, self.signature, self.threads = trees, signature, threads
        self.classes_ = None if signature.classes is None else np.array(signature.classes)
        self._nodes, self._values, self._plan = lay_out(
            trees, signature.n_features, refuses_infinity=not signature.lightgbm_input
        )
        self._sweep = plan_sweep(trees, self._nodes, self._plan)
        # Narrow keys round to float32 by themselves. Wide ones need the input rounded for them.
        rounds = trees.single_precision and self._nodes.dtype != NARROW
        self._exact_dtypes = (_FLOAT32,) if rounds else (_FLOAT64, _FLOAT32)
        self._divisor = signature.divisor
        self._plain = signature.link == "identity" and signature.n_outputs == 1 and self.classes_ is None
        # For each type of row met so far, its kernel.
        self._shortcuts: dict[np.dtype, Callable[..., float]] = {}
        # Whether the class with the greatest sum is the likeliest.
        self._votes = signature.link != "sigmoid" and len(signature.classes or ()) == signature.n_outputs

    @property
    def n_trees(self) -> int:
        return len(self.trees)

    @property
    def n_nodes(self) -> int:
        return len(self.trees.features)

    @property
    def n_features_in_(self) -> int:
        return self.signature.n_features

    def predict(self, X: Any) -> np.ndarray:
        """For each row a number, a label, or a row of outputs, as the source's `predict` gives."""
        if type(X) is np.ndarray and X.ndim == 2 and len(X) == 1 and self._shortcuts:
            return np.array([self.predict_one(X[0])], None if self.classes_ is None else self.classes_.dtype)
        outputs = self.outputs(X)
        if self.classes_ is not None:
            return self.classes_[self._probabilities(outputs).argmax(axis=1)]
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def predict_proba(self, X: Any) -> np.ndarray:
        """For each row, the probability of each of `classes_`."""
        if self.classes_ is None:
            raise InputError("Only a classifier gives probabilities. Call predict.")
        return self._probabilities(self.outputs(X))

    def predict_one(self, row: Any) -> Any:
        """`predict` for one row: an array, a list, a pandas Series, or a dict by feature name."""
        # The kernel checks the row's length and values. The general path below explains a refusal.
        if type(row) is np.ndarray and row.ndim == 1 and (walk := self._shortcuts.get(row.dtype)):
            if self._plain:
                total = walk(self._nodes, self._values, self._plan, row, None)
                if total == total:
                    return total / self._divisor
            elif self.classes_ is not None:
                sums = np.zeros(len(self.classes_))
                if walk(self._nodes, self._values, self._plan, row, sums) == 0:
                    return self.classes_[sums.argmax()]
        elif type(row) in (list, tuple):
            return self.predict_one(inputs.as_numbers(row))
        outputs = self.outputs(self._as_one_row(row))
        if self.classes_ is not None:
            return self.classes_[self._probabilities(outputs).argmax()]
        return float(outputs[0, 0]) if outputs.shape[1] == 1 else outputs[0]

    def outputs(self, X: Any) -> np.ndarray:
        """For each row, all of the model's outputs."""
        X = self._checked(X)
        sums = np.zeros((len(X), self.signature.n_outputs))
        if len(X) <= _FEW_ROWS:
            self._walk_singly(X, sums)
        else:
            self._walk(X, sums, None)
        sums /= self._divisor
        return LINKS[self.signature.link](sums)

    def leaves(self, X: Any) -> np.ndarray:
        """For each tree and row, the leaf reached, as a row number of `trees.values`."""
        X = self._checked(X)
        leaves = np.empty((self.n_trees, len(X)), np.int32 if self.n_nodes < 2**31 else np.int64)
        self._walk(X, None, leaves)
        return leaves

    def export_onnx(self, path: FilePath, **notes: Any) -> None:
        """Write the forest for ONNX Runtime, with `notes` in its metadata. Needs the extra `onnx`."""
        write_onnx(self.trees, self.signature, path, notes)

    def pack(self) -> Packed:
        return Packed(self.kind, msgspec.structs.asdict(self.signature), self.trees.arrays())

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        signature = msgspec.convert(packed.meta, Signature)
        names, classes = signature.feature_names, signature.classes
        if not (
            signature.n_features > 0
            and 0 < signature.divisor < np.inf
            and (names is None or len(names) == signature.n_features)
            and (
                classes is None
                or len(classes) == signature.n_outputs
                or len(classes) == 2 * signature.n_outputs == 2
            )
        ):
            raise ValueError("its description contradicts itself")
        return cls(Trees.unpack(packed, signature.n_features, signature.n_outputs), signature)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.trees, self.signature, self.threads), {"name": self.name}

    def __repr__(self) -> str:
        return f"<CompiledForest: {self.n_trees} trees, {self.n_nodes} nodes, {self.n_features_in_} features>"

    def _probabilities(self, outputs: np.ndarray) -> np.ndarray:
        only_second = outputs.shape[1] < len(self.signature.classes or ())
        return np.hstack([1 - outputs, outputs]) if only_second else outputs

    def _walk_singly(self, X: np.ndarray, sums: np.ndarray) -> None:
        walk = one_row_kernel(self._nodes.dtype, X.dtype, not self._plain)
        for row in range(len(X)):
            total = walk(self._nodes, self._values, self._plan, X[row], None if self._plain else sums[row])
            if total != total:
                self._refuse_infinity(X)
            if self._plain:
                sums[row, 0] = total
        if self._plain or self._votes:
            self._shortcuts[X.dtype] = walk

    def _walk(self, X: np.ndarray, sums: np.ndarray | None, leaves: np.ndarray | None) -> None:
        key_dtype, n_slots = self._nodes.dtype["threshold"], int(self._plan[N_SLOTS])
        shares = len(X) // max(_WALKS_PER_THREAD // self.n_trees, _ROWS_PER_THREAD)
        threads = min(shares, self.threads or cores()) if shares > 1 else 1
        # A forest that outgrows the caches is worth fetching only for more rows at a time.
        most = _KEY_BYTES * (2 if self.n_nodes > 10**6 else 1) // (n_slots * key_dtype.itemsize) + 1
        n_blocks = (len(X) // (most * threads) + 1) * threads
        block = (len(X) // n_blocks // TILE + 1) * TILE
        together = block if self.n_nodes > 1000 * self.n_trees else 4 * TILE
        X = read_only(X if X.flags.forc and X.flags.aligned else X.copy())
        sweep = None if sums is None else self._sweep
        starts = iter(range(0, len(X), block))

        def take_blocks() -> None:
            keys, column = np.zeros(block * n_slots, key_dtype), np.empty(TILE, X.dtype)
            shape = (0, 0) if sums is None else (block, sums.shape[1])
            block_sums = np.empty(shape, order="F" if sweep else "C")
            block_leaves = np.empty((self.n_trees, 0 if leaves is None else block), np.int64)
            for start in starts:
                rows = min(block, len(X) - start)
                if not fill_keys(X, start, start + rows, self._plan, keys, column):
                    self._refuse_infinity(X)
                block_sums.fill(0)
                if sweep:
                    ranks = np.empty((n_slots, min(block, ROWS)), np.int16)
                    sweep_rows(*sweep, keys, ranks, block_sums.T, rows)
                else:
                    walk_rows(
                        self._nodes, self._values, self._plan, keys, rows, together, block_sums, block_leaves
                    )
                if sums is not None:
                    sums[start : start + rows] = block_sums[:rows]
                if leaves is not None:
                    leaves[:, start : start + rows] = block_leaves[:, :rows]

        helpers = [_pool(os.getpid()).submit(take_blocks) for _ in range(threads - 1)]
        take_blocks()
        for helper in helpers:
            # One that other callers have kept busy until now has nothing left to do.
            if not helper.cancel():
                helper.result()

    def _refuse_infinity(self, X: np.ndarray) -> None:
        with np.errstate(over="ignore"):
            refused = np.isinf(X.astype(np.float32))
        message = "The value is infinity, or too large for float32. Use NaN for what is missing."
        inputs.refuse_values(refused, self.signature.feature_names, message)

    def _as_one_row(self, row: Any) -> Any:
        if hasattr(row, "columns"):
            rows = row
        elif self.signature.categories and hasattr(row, "keys"):
            raise InputError("This model has category columns. Pass a pandas frame of one row.")
        elif hasattr(row, "keys"):
            given = [self._own_spelling(name) for name in row.keys()]  # noqa: SIM118 (a Series yields values)
            by_name = dict(zip(given, (value for _, value in row.items()), strict=True))
            fitted = self.signature.feature_names
            if fitted and any(isinstance(name, str) for name in given):
                inputs.check_names(sorted(map(str, given)), sorted(fitted))
                given = fitted
            elif isinstance(row, dict):
                raise InputError("A dict needs feature names, in it and in the model. Pass a list.")
            rows = inputs.as_numbers([[by_name[name] for name in given]])
        else:
            rows = np.atleast_2d(inputs.as_numbers(row))
        if len(rows) != 1:
            raise InputError(f"predict_one takes one row, not {len(rows)}. Call predict.")
        return rows

    def _own_spelling(self, name: Any) -> Any:
        return name.replace(" ", "_") if self.signature.lightgbm_input and isinstance(name, str) else name

    def _checked(self, X: Any) -> np.ndarray:
        is_array = type(X) is np.ndarray
        if not is_array:
            if names := inputs.column_names(X):
                inputs.check_names([self._own_spelling(name) for name in names], self.signature.feature_names)
            if self.signature.lightgbm_input and hasattr(X, "columns"):
                X = self._with_category_codes(X)
        array = inputs.as_matrix(X, self.signature.n_features, self.name)
        if array.dtype in self._exact_dtypes:
            return array
        # Both sources round an array of whole numbers to float32; LightGBM keeps a frame's as they are.
        single = self.trees.single_precision or (array.dtype.kind != "f" and not hasattr(X, "columns"))
        with np.errstate(over="ignore"):
            return array.astype(np.float32 if single else np.float64)

    def _with_category_codes(self, frame: Any) -> Any:
        categories = self.signature.categories
        names = list(frame.select_dtypes("category")) if hasattr(frame, "select_dtypes") else []
        if len(names) != len(categories):
            raise InputError(
                f"The model was fitted to {len(categories)} pandas category columns, and this frame has "
                f"{len(names)}. Give it the types that it was fitted to."
            )
        frame = frame.copy(deep=False) if names else frame
        for name, known in zip(names, categories, strict=True):
            codes = frame[name].cat.set_categories(known).cat.codes
            frame[name] = codes.where(codes >= 0)
        return frame

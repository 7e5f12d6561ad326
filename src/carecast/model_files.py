"""Model files: safetensors arrays with a JSON description. Opening one runs no code.

A model turns itself into a `Packed`, which may hold other models' as parts. In the file, a part's arrays
are named `part/array`, and the metadata holds the tree of descriptions and a SHA-256 of it all.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import safetensors
import safetensors.numpy

from carecast.errors import InputError, Private
from carecast.files import FilePath, replacing, source_name

FORMAT = 1
ModelSource = FilePath | bytes
_METADATA_KEY = "carecast"


@dataclass(frozen=True)
class Packed:
    """A model as plain data. `meta` holds what JSON can; arrays hold numbers or booleans."""

    kind: str
    meta: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    parts: dict[str, "Packed"] = field(default_factory=dict)
    version: int = 1

    def array(self, name: str, dtype: Any, *shape: int | None, finite: bool = False) -> np.ndarray:
        """An array, checked before a kernel trusts it. `None` in the shape allows any length."""
        found = self.arrays[name]
        fits = found.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, found.shape, strict=True)
        )
        if found.dtype != dtype or not fits:
            raise ValueError(f'the array "{name}" has the wrong type or shape')
        if finite and not np.isfinite(found).all():
            raise ValueError(f'the array "{name}" is not finite')
        return found


class Saveable:
    """Gives `save`, `to_bytes` and `load` to a class that sets `kind` and writes `pack` and `unpack`.

    `unpack` may simply index and raise `ValueError`: `load` reports either as a damaged file.
    """

    kind: ClassVar[str]
    version: ClassVar[int] = 1
    """The latest layout of this kind that `unpack` can read."""

    def pack(self) -> Packed:
        raise NotImplementedError

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        raise NotImplementedError

    def save(self, path: FilePath) -> None:
        """Write the model to a file that `carecast.load_model` reads."""
        write(self.pack(), path)

    def to_bytes(self) -> bytes:
        """What `save` would write."""
        return to_bytes(self.pack())

    @classmethod
    def load(cls, source: ModelSource) -> Self:
        """The model in a file or in bytes, which must be of this kind."""
        return cls.restore(read(source), source)

    @classmethod
    def restore(cls, packed: Packed, source: ModelSource | None = None) -> Self:
        """`unpack` with the kind and version checked. Use it for the parts of a model too."""
        with _blaming(source):
            if packed.kind != cls.kind:
                raise InputError(f'This is a "{packed.kind}" model, where a "{cls.kind}" model is needed.')
            if packed.version > cls.version:
                raise InputError("This model was saved by a later release. Upgrade carecast to use it.")
            return cls.unpack(packed)


def to_bytes(packed: Packed) -> bytes:
    arrays: dict[str, np.ndarray] = {}
    description = _flatten(packed, "", arrays)
    # safetensors orders several metadata entries at random, and equal models should give equal files.
    entry = {"format": FORMAT, "model": description, "sha256": _checksum(description, arrays)}
    return safetensors.numpy.save(arrays, metadata={_METADATA_KEY: json.dumps(entry)})


def write(packed: Packed, path: FilePath) -> None:
    content = to_bytes(packed)
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def read(source: ModelSource) -> Packed:
    """The model in a file or in bytes, once its checksum holds."""
    content = source if isinstance(source, bytes) else Path(source).read_bytes()
    with _blaming(source):
        try:
            arrays = safetensors.numpy.load(content)
        except safetensors.SafetensorError:
            raise InputError(
                "This is not a carecast model file, or it was cut short. Copy it again, or train again."
            ) from None
        # safetensors gives the metadata of files only, not of bytes.
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        if _METADATA_KEY not in (header.get("__metadata__") or {}):
            raise InputError("This safetensors file does not hold a carecast model.")
        entry = json.loads(header["__metadata__"][_METADATA_KEY])
        if entry["format"] != FORMAT:
            raise InputError("This model file is in a format that this release lacks. Upgrade carecast.")
        if entry["sha256"] != _checksum(entry["model"], arrays):
            raise ValueError("its checksum does not match")
        return _nest(entry["model"], "", arrays)


@contextmanager
def _blaming(source: ModelSource | None) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if error.source is not None:
            raise
        raise InputError(error.message, source=source_name(source)) from None
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(
            "The model file is damaged",
            Private(f": {reason}"),
            ". Copy it again, or train again.",
            source=source_name(source),
        ) from error


def _flatten(packed: Packed, prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    for name, array in packed.arrays.items():
        if prefix + name in arrays:
            raise ValueError(f'Two arrays would both be saved as "{prefix + name}".')
        # safetensors copies an array's memory as it lies, whatever its strides.
        arrays[prefix + name] = np.asarray(array, order="C")
    return {
        "kind": packed.kind,
        "version": packed.version,
        "meta": json.loads(json.dumps(packed.meta, default=_plain)),
        "arrays": list(packed.arrays),
        "parts": {name: _flatten(part, f"{prefix}{name}/", arrays) for name, part in packed.parts.items()},
    }


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"A model file cannot hold a {type(value).__name__}.")


def _nest(description: dict[str, Any], prefix: str, arrays: dict[str, np.ndarray]) -> Packed:
    return Packed(
        str(description["kind"]),
        description["meta"],
        {name: arrays[prefix + name] for name in description["arrays"]},
        {name: _nest(part, f"{prefix}{name}/", arrays) for name, part in description["parts"].items()},
        description["version"],
    )


def _checksum(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(description).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()

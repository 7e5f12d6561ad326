"""Named arrays in one file that opens by memory mapping, so that only what is used is ever read.

The file holds raw numbers, then a JSON index of them, the index's length and a signature. Nothing in it is
executed. It can be written a part at a time, which safetensors cannot, so it may be larger than memory.
"""

import math
import mmap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from hashlib import blake2b
from pathlib import Path
from typing import BinaryIO, Self

import msgspec
import numpy as np
from numpy.typing import DTypeLike

from carecast.errors import WorkspaceError
from carecast.files import replacing
from carecast.ragged import Array

Arrays = Mapping[str, Array]

SIGNATURE = b"carecast travel 1"
"""Raise the number when an array changes its meaning."""
_ALIGNMENT = 64
_Index = dict[str, tuple[str, tuple[int, ...], int]]


@dataclass(eq=False)
class ArrayBundle:
    """A dataclass whose fields are all arrays."""

    @classmethod
    def of(cls, arrays: Arrays, prefix: str = "") -> Self:
        return cls(**{field.name: arrays[prefix + field.name] for field in fields(cls)})

    def arrays(self, prefix: str = "") -> dict[str, Array]:
        return {prefix + field.name: getattr(self, field.name) for field in fields(self)}

    def digest(self) -> Array:
        """Equal for equal content."""
        state = blake2b(digest_size=16)
        for array in self.arrays().values():
            state.update(repr(array.shape).encode())
            state.update(np.ascontiguousarray(array).reshape(-1).data)
        return np.frombuffer(state.digest(), np.uint8)


class ArrayWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._index: _Index = {}
        self._end = 0

    def reserve(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        kind = np.dtype(dtype)
        self._index[name] = (kind.str, shape, self._end)
        self._end += -(-math.prod(shape) * kind.itemsize // _ALIGNMENT) * _ALIGNMENT

    def fill(self, name: str, row: int, rows: Array) -> None:
        """Write into a reserved array, from `row` of its first axis onwards."""
        dtype, shape, offset = self._index[name]
        self._file.seek(offset + row * math.prod(shape[1:]) * np.dtype(dtype).itemsize)
        self._file.write(np.ascontiguousarray(rows, dtype).reshape(-1).data)

    def put(self, arrays: Arrays) -> None:
        for name, array in arrays.items():
            self.reserve(name, array.shape, array.dtype)
            self.fill(name, 0, array)

    def finish(self) -> None:
        index = msgspec.json.encode(self._index)
        self._file.seek(self._end)
        self._file.write(index + len(index).to_bytes(8, "little") + SIGNATURE)


@contextmanager
def writing_arrays(path: Path) -> Iterator[ArrayWriter]:
    with replacing(path) as scratch, scratch.open("wb") as file:
        writer = ArrayWriter(file)
        yield writer
        writer.finish()


def open_arrays(path: Path) -> Arrays:
    """Read-only views, which stay valid when the file is later replaced."""
    try:
        with path.open("rb") as file:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        end = len(content) - len(SIGNATURE) - 8
        if content[end + 8 :] != SIGNATURE:
            raise ValueError
        length = int.from_bytes(content[end : end + 8], "little")
        index = msgspec.json.decode(content[end - length : end], type=_Index)
        return {
            name: np.frombuffer(content, dtype, math.prod(shape), offset).reshape(shape)
            for name, (dtype, shape, offset) in index.items()
        }
    except (ValueError, TypeError, OverflowError, msgspec.DecodeError):
        raise WorkspaceError("This is damaged, or another release wrote it.", source=path) from None


def packed(texts: list[str]) -> Array:
    """Texts as one array, each tidied to a single line."""
    return np.frombuffer("\n".join(" ".join(text.split()) for text in texts).encode(), np.uint8)


def unpacked(array: Array) -> list[str]:
    return array.tobytes().decode().split("\n")

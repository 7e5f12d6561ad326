"""Keyed hashes, which stand in for device and visit ids wherever those are kept."""

from hashlib import blake2b

import numpy as np
import polars as pl


def keyed_hashes(ids: pl.Series, key: bytes) -> pl.Series:
    """64 bits of keyed BLAKE2b for each id. Without the key, an id cannot be tested against a hash."""
    distinct = ids.drop_nulls().unique()
    keyed = blake2b(key=key, digest_size=8)

    def digest(text: bytes) -> bytes:
        state = keyed.copy()
        state.update(text)
        return state.digest()

    digests = b"".join(map(digest, distinct.cast(pl.String).cast(pl.Binary).to_list()))
    hashes = pl.Series(np.frombuffer(digests, "<u8"))
    return ids.replace_strict(distinct, hashes, default=None, return_dtype=pl.UInt64)


def keyed_hash(id_: str, key: bytes) -> str:
    """One id's hash, as `hash_text` writes it.

    >>> keyed_hash("a", b"key") == hash_text(keyed_hashes(pl.Series(["a"]), b"key")).item()
    True
    """
    return blake2b(id_.encode(errors="replace"), key=key, digest_size=8).digest()[::-1].hex()


def hash_text(hashes: pl.Series) -> pl.Series:
    """As 16 hexadecimal digits, which is how a table or an export shows them.

    >>> hash_text(pl.Series([255, None], dtype=pl.UInt64)).to_list()
    ['00000000000000ff', None]
    """
    return pl.Series(hashes.name, [None if n is None else f"{n:016x}" for n in hashes.to_list()], pl.String)

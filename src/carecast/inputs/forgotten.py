"""Keep what `forget` erased from coming back with an overlapping file.

A mark is a keyed hash of the erased hash. It has no hospital and none of the person's own times, and it is kept only
for as long as the erased rows could be stored again.
"""

import polars as pl

from carecast.privacy import keyed_hashes
from carecast.store.store import Session
from carecast.tabular.report import Harmless

REASON = Harmless("erased with carecast forget")


def marks_of(session: Session, hashes: pl.Series) -> pl.Series:
    return keyed_hashes(hashes, session.store.key).alias("mark")

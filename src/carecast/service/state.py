"""What the service remembers between runs. It is kept in the inbox, where it can be read in a database outage."""

from pathlib import Path
from typing import Self

import msgspec

from carecast.files import replacing


class State(msgspec.Struct, kw_only=True):
    updated_s: float | None = None
    """When the last update began."""
    version: int | None = None
    """The workspace's, as that update left it. Any other means that there is new data."""
    crashes: dict[str, int] = {}
    """For a digest of each job, how often the service saw it die."""

    @classmethod
    def load(cls, path: Path) -> Self:
        """Losing it costs one more update."""
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls)
        except (FileNotFoundError, msgspec.DecodeError):
            return cls()

    def save(self, path: Path) -> None:
        with replacing(path) as scratch:
            scratch.write_bytes(msgspec.json.encode(self))

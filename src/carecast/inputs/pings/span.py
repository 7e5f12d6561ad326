"""How far a workspace's pings reach."""

from typing import ClassVar

import msgspec


class PingSpan(msgspec.Struct, frozen=True):
    """The pings that a workspace has taken, in epoch seconds."""

    record: ClassVar[str] = "presence/span"

    first_s: int
    last_s: int
    """Strays that are days ahead aside."""
    closed_before_s: int
    summed_before_s: int = 0
    """The stays that closed before this midnight are in the days' sums. Release 0.1.0 kept none."""

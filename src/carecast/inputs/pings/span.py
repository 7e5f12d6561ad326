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
    resumed_s: int = 0
    """The end of the last silence that was long enough for the staff to be forgotten."""
    summed_with_s: tuple[int, int] = (0, 0)
    """The shortest and longest visit by the rules that the sums were made under."""
    final_before_s: int = 0
    """Earlier counts rest on stays that have expired, so no change of rules can revise them."""

    @property
    def began_s(self) -> int:
        """When the warm-up began."""
        return max(self.first_s, self.resumed_s)

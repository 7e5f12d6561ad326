"""Location logs, streamed. Only the pings near a hospital are kept."""

from carecast.readers.pings.scan import PingScan, scan_pings

__all__ = ["PingScan", "scan_pings"]

"""The registry of hospitals, and which campus a position is in."""

from carecast.hospitals.hospital import Hospital
from carecast.hospitals.registry import Hospitals

__all__ = ["Hospital", "Hospitals"]

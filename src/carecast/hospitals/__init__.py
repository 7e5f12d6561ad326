"""The registry of hospitals, and which campus a position is in."""

from carecast.hospitals.registry import Hospital, Hospitals

__all__ = ["Hospital", "Hospitals"]

"""What is known of one hospital."""

from math import nan

import msgspec


class Hospital(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One hospital. What the user did not give is None."""

    id: str
    name: str
    lat: float | None = None
    lon: float | None = None
    """Both are None for one that is registered only for its own reports, board and beds."""
    outline: bytes | None = None
    """A valid Polygon or MultiPolygon as WKB, in WGS 84 longitude and latitude. (`lat`, `lon`) is inside."""
    radius_m: float | None = None
    """The size of the campus where there is no outline."""
    area_m2: float | None = None
    """Of the outline."""
    level: float | None = None
    """Higher is more capable."""
    doctors: float | None = None
    capacity: float | None = None
    services: tuple[str, ...] = ("general",)
    emergency: bool | None = None
    opening_hours: str | None = None
    phone: str | None = None
    address: str | None = None
    region: str | None = None
    retired: bool = False
    """It keeps its place in the list and its history, but is never offered to a patient."""

    @property
    def placed(self) -> bool:
        return self.lat is not None

    @property
    def offered(self) -> bool:
        """Whether patients may be shown it, and sent there."""
        return self.placed and not self.retired

    @property
    def point(self) -> tuple[float, float]:
        """Its latitude and longitude to calculate with, which are NaN if it has none."""
        return (nan, nan) if self.lat is None or self.lon is None else (self.lat, self.lon)

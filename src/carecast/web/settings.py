"""What a workspace can set about its site, and the fixed limits on requests."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

import msgspec

from carecast.errors import InputError
from carecast.settings import Section

BODY_BYTES = 16 << 10
UPLOAD_BYTES = 256 << 20

Only = Literal["console", "patients"] | None
"""The half of the site that a server is kept to."""


class WebSettings(Section, frozen=True, kw_only=True):
    table = "web"

    title: str = "carecast"
    """The site's name."""
    credit: str | None = None
    """Where the data comes from, for the foot of every public page."""
    tile_url: str | None = None
    """Map tiles, such as `https://tiles.example.org/{z}/{x}/{y}.png`. Their host learns which part of the map a
    patient looks at."""
    tile_credit: str | None = None
    """The tiles' credit, shown on the map."""
    burst: Annotated[int, msgspec.Meta(ge=1)] = 500
    """The requests that one address, or one IPv6 /64, may send at once."""
    requests_per_s: Annotated[float, msgspec.Meta(gt=0)] = 50
    """What it may send after that. More gets 429, with `Retry-After`."""
    upload_memory_mb: Annotated[int, msgspec.Meta(ge=256)] = 2048
    """For the process that reads an upload. One that needs more gets 413."""

    def __post_init__(self) -> None:
        url = self.tile_url
        if url and not (self.tile_origin and all(f"{{{name}}}" in url for name in "zxy")):
            raise InputError("Write tile_url like https://tiles.example.org/{z}/{x}/{y}.png.")

    @property
    def tile_origin(self) -> str | None:
        parts = urlsplit(self.tile_url or "")
        plain = all(letter.isascii() and (letter.isalnum() or letter in ".-:[]") for letter in parts.netloc)
        valid = parts.scheme in ("http", "https") and parts.netloc and plain
        return f"{parts.scheme}://{parts.netloc}" if valid else None

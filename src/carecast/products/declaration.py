"""What a product declares, and what an update says of itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from carecast.inputs.declaration import Export
from carecast.products.failures import Failures
from carecast.settings import Section
from carecast.store.store import Store
from carecast.store.tables import Table


@dataclass
class Updated:
    made: dict[str, Any] = field(default_factory=dict)
    """How much of each product was made, as the service logs it."""
    summary: list[str] = field(default_factory=list)
    """The same in sentences."""
    notes: list[str] = field(default_factory=list)
    """Further sentences that the user should see."""
    failures: Failures = field(default_factory=Failures)
    """What went wrong. The rest was stored."""


@dataclass(frozen=True, kw_only=True)
class Product:
    stage: str
    """Its part of an update, as in "The scoring failed"."""
    update: Callable[[Store, datetime, Updated], None]
    """It works from a snapshot, and then stores its part in one short transaction. Run again, it changes nothing."""
    before_expiry: bool = False
    """It keeps something of rows that are about to be erased."""
    tables: tuple[Table, ...] = ()
    settings: tuple[type[Section], ...] = ()
    exports: Mapping[str, Export] = field(default_factory=dict)

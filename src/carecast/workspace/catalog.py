"""Everything that the inputs and the products declare, gathered."""

from datetime import datetime

import polars as pl

from carecast.boards.board import BoardSettings
from carecast.inputs import INPUTS
from carecast.inputs.declaration import Export
from carecast.inputs.ledger import INGESTS
from carecast.products import PRODUCTS
from carecast.recommend.settings import RankingSettings
from carecast.series.disclosure import Disclosure
from carecast.series.tables import READINGS
from carecast.settings import Section
from carecast.store.registry import HOSPITALS
from carecast.store.store import Session


def _hospitals(session: Session, _since: datetime | None) -> pl.DataFrame:
    return session.table(HOSPITALS).read().drop("position")


TABLES = (HOSPITALS, INGESTS, READINGS, *(table for part in INPUTS + PRODUCTS for table in part.tables))
SETTINGS: tuple[type[Section], ...] = (
    *(section for part in INPUTS + PRODUCTS for section in part.settings),
    RankingSettings,
    BoardSettings,
    Disclosure,
)
EXPORTS = {"hospitals": Export(_hospitals, "Add one first")} | {
    name: export for part in INPUTS + PRODUCTS for name, export in part.exports.items()
}

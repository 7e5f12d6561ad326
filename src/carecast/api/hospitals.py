"""The Python call that reads hospitals."""

from typing import Any

from carecast.api.frames import Table, warn_of
from carecast.hospitals import Hospitals
from carecast.readers import hospitals
from carecast.tabular.options import ReadOptions


def read_hospitals(source: Table[Any], **options: Any) -> Hospitals:
    """Hospitals from GeoJSON, a table with `lat` and `lon`, or an OpenStreetMap .pbf, in the source's order.

    `options` are those of every reader, such as `columns={"name": "Nom"}` or `datum="gcj02"`.
    """
    found, report = hospitals.read_hospitals(source, ReadOptions.parse(options))
    warn_of(report)
    return found

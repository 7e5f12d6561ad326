"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from carecast.errors import InputError
from carecast.metrics import METRICS

INGESTED_METRICS = tuple(name for name, traits in METRICS.items() if traits.ingested)

WorkspaceDir = Annotated[
    Path,
    typer.Option(
        "--workspace", "-w", metavar="DIR", envvar="CARECAST_WORKSPACE", help="The workspace's folder."
    ),
]
Only = Annotated[
    Literal["console", "patients"] | None,
    typer.Option(
        help="Serve only the console and the keyed API, or only the patients' pages and the public API."
    ),
]
Now = Annotated[
    str | None,
    typer.Option(
        metavar="TIME",
        help="Replay this ISO time, with only what was known then. It is local, unless it has an offset.",
    ),
]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Write the table: .csv, .parquet, .json or .xlsx."),
]
Sources = Annotated[
    list[str],
    typer.Argument(
        metavar="PATH", help="Files, folders, globs, - for standard input, a web address or a database URL."
    ),
]
HospitalsFile = Annotated[
    str,
    typer.Option(
        "--hospitals", metavar="FILE", help="GeoJSON, a table with lat and lon, or an OpenStreetMap .pbf."
    ),
]
HospitalsDatum = Annotated[
    Literal["wgs84", "gcj02", "bd09"], typer.Option(help="The datum of the hospitals' coordinates.")
]
Timezone = Annotated[
    str, typer.Option(metavar="ZONE", help="The hospitals' time zone, such as America/Toronto.")
]
Engine = Annotated[
    Literal["local", "spark"], typer.Option(help="Where to compute. Spark pays only on several machines.")
]
Master = Annotated[
    str | None,
    typer.Option(metavar="URL", help="Spark's master, such as spark://host:7077. [default: this machine]"),
]


def numbers(text: str, flag: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise InputError(f'{flag} takes numbers with commas between them, not "{text}".') from None

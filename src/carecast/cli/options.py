"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

WorkspaceDir = Annotated[
    Path,
    typer.Option(
        "--workspace", "-w", metavar="DIR", envvar="CARECAST_WORKSPACE", help="The workspace's folder."
    ),
]
Now = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Replay history as of this ISO time; local, unless it has an offset."),
]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Write the table: .csv, .parquet, .json or .xlsx."),
]

"""carecast serve"""

import signal
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from carecast.cli.console import say
from carecast.cli.opening import open_workspace
from carecast.cli.options import Now, Only, WorkspaceDir

if TYPE_CHECKING:
    from datetime import datetime
    from socket import socket

    from carecast.workspace import Workspace

app = typer.Typer()

HOST, PORT = "127.0.0.1", 8000


@app.command()
def serve(
    workspace: WorkspaceDir = Path(),
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 for any free port.")] = PORT,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="By default only this machine can connect.")
    ] = HOST,
    now: Now = None,
    only: Only = None,
) -> None:
    """Serve the patients' pages, the operations console and the API. New data shows without a restart.

    \b
    Example:
      carecast serve -w quebec --port 8080
    """
    from carecast.web.sockets import listen

    place = open_workspace(workspace)
    with listen(host, port) as listener:
        serve_until_stopped(place, listener, now, only)


def serve_until_stopped(
    workspace: "Workspace", listener: "socket", now: "str | datetime | None", only: Only = None
) -> None:
    from carecast import logs
    from carecast.web import server

    def announce(address: str, sign_in: str) -> None:
        if only != "console":
            say(f"Patients    {address}/")
        say(f"API         {address}/docs")
        if only == "patients":
            say("Ctrl+C stops.")
            return
        say(f"Operations  {sign_in}")
        say(
            "That link signs you in for the next 15 minutes; carecast keys add makes a lasting key. Ctrl+C stops."
        )

    logs.configure()
    # Stop as for Ctrl+C. Ended by the signal itself, it would leave an upload's body behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        server.serve(workspace, listener, now, announce, only)

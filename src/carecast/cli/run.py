"""carecast run"""

import logging
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from carecast.cli.options import Engine, Master, Now, Only, WorkspaceDir
from carecast.errors import CarecastError, InputError

app = typer.Typer()

_log = logging.getLogger(__name__)
_SET_ASIDE, _TRY_AGAIN = 65, 75
"""EX_DATAERR and EX_TEMPFAIL."""


@contextmanager
def _migrating(label: str) -> Iterator[None]:
    _log.info("migrating", extra={"what": label})
    yield


@app.command()
def run(
    workspace: WorkspaceDir = Path(),
    inbox: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            envvar="CARECAST_INBOX",
            help="Holds pings/, visits/ and series/METRIC/, and cannot be inside the workspace. [default: "
            "beside it, as WORKSPACE-inbox]",
        ),
    ] = None,
    serve: Annotated[bool, typer.Option(help="Serve the site and the API.")] = True,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="The port to listen on.")] = 8000,
    only: Only = None,
    mllp_port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="N", help="Take HL7 v2 messages over MLLP on this port."),
    ] = None,
    mllp_host: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS",
            help="The address to take them on. Beyond loopback, see [mllp] in the settings.",
        ),
    ] = "127.0.0.1",
    once: Annotated[
        bool,
        typer.Option(
            "--once",
            help="Ingest, update if due, and exit: 0 if all went well, 65 if a file was set aside, 75 if "
            "something failed that the next run will try again.",
        ),
    ] = False,
    now: Now = None,
    engine: Engine = "local",
    master: Master = None,
) -> None:
    """Ingest from an inbox, polled feeds and HL7 senders, update every hour, and serve. Logs are JSON lines.

    \b
    Examples:
      carecast run -w quebec --inbox /srv/carecast/inbox
      carecast run -w quebec --once
      carecast run -w city --mllp-port 2575
    """
    from carecast import logs
    from carecast.parallel import take_turns_quickly
    from carecast.service.loop import open_service
    from carecast.workspace import Workspace

    if now and not once:
        raise InputError("--now replays one moment, so it needs --once.")
    if once and mllp_port is not None:
        raise InputError("--mllp-port keeps listening, so it cannot go with --once.")
    if master and engine != "spark":
        raise InputError("--master needs --engine spark.")
    logs.configure()
    take_turns_quickly()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with ExitStack() as stack:
            place = Workspace(workspace, _migrating)
            service = stack.enter_context(open_service(place, inbox, now, engine, master))
            if once:
                done = service.once()
                raise typer.Exit(_TRY_AGAIN if done.failed else _SET_ASIDE if done.set_aside else 0)
            url = mllp = None
            if mllp_port is not None:
                from carecast.service.listener import listening
                from carecast.web.sockets import listen

                taken = stack.enter_context(listen(mllp_host, mllp_port, option="mllp_port"))
                mllp = stack.enter_context(listening(place, taken))
            if serve:
                from carecast.web.server import serving

                url = stack.enter_context(serving(place, host, port, only=only))
            _log.info("started", extra={"inbox": service.inbox.root, "url": url, "mllp": mllp})
            service.forever()
    except KeyboardInterrupt:
        _log.info("stopped")
        raise typer.Exit(_TRY_AGAIN if once else 0) from None
    except (CarecastError, OSError) as error:
        _log.error("could not start", extra={"path": getattr(error, "filename", None)}, exc_info=error)
        raise typer.Exit(1) from None

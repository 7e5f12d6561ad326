"""carecast backup, restore, forget and test-warning"""

import sys
from getpass import getpass
from pathlib import Path
from typing import Annotated, Literal

import typer

from carecast.cli.console import say
from carecast.cli.opening import migrating, open_workspace
from carecast.cli.options import WorkspaceDir
from carecast.cli.workspace import DatabaseUrl
from carecast.errors import CarecastError, InputError, WorkspaceError, plural

app = typer.Typer()


@app.command()
def backup(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The zip file to write.")],
    workspace: WorkspaceDir = Path(),
) -> None:
    """Copy a workspace into one file, as it is at this moment. Other commands can keep running.

    \b
    Example:
      carecast backup -w quebec -o quebec.zip
    """

    open_workspace(workspace).backup(output)
    say(f"Wrote {output} ({output.stat().st_size / 1e6:,.1f} MB).")
    say("It holds the hashes and their key, and nothing in it expires: guard it, and delete old backups.")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What carecast backup wrote.")],
    workspace: WorkspaceDir = Path(),
    replace: Annotated[
        bool, typer.Option("--replace", help="Put a workspace back to its backup, losing everything since.")
    ] = False,
    database: DatabaseUrl = None,
) -> None:
    """Make a workspace from a backup, or put one back to its backup while it is being served.

    \b
    Examples:
      carecast restore quebec.zip -w new-folder
      carecast restore quebec.zip -w quebec --replace
    """

    from carecast.workspace import Workspace

    existed = Workspace.exists(workspace)
    Workspace.restore(file, workspace, replace=replace, database=database, progress=migrating)
    if existed:
        say(f"Put {workspace} back to {file}. If its settings had changed since, restart its server.")
    else:
        say(
            f"Restored {file} to {workspace}. Access keys are not backed up: make them with carecast keys add."
        )
    say("Ingest again what came after the backup, and forget again whoever was forgotten after it.")


@app.command()
def forget(
    kind: Annotated[Literal["device", "visit"], typer.Argument(help="What the id is of.")],
    ids: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="ID",
            help="Leave it out, to keep it from the shell's history: it is then asked for, "
            "or read from standard input.",
        ),
    ] = None,
    workspace: WorkspaceDir = Path(),
    hospital: Annotated[str | None, typer.Option(metavar="ID", help="The visit's hospital.")] = None,
) -> None:
    """Erase one device or visit from a workspace. This does not reach backups or source files.

    \b
    Examples:
      carecast forget device -w city
      carecast forget visit --hospital north -w city < ids.txt
    """

    place = open_workspace(workspace)
    ids = ids or _ask_for_ids(kind)
    done = place.forget(kind, ids, hospital)
    say(f"Forgot {plural(done.found, kind)}.")
    if unknown := len(set(ids)) - done.found:
        say(
            f"Found nothing for {plural(unknown, 'id')}: never stored, gone already, or not spelled as in the source."
        )
    if done.found:
        newer = " Its newer pings are stored as any others are." * (kind == "device")
        say(f"Files that overlap will not bring the {kind} back.{newer}")
    for sentence in ("This does not reach backups or source files.", *place.raw_files()):
        say(sentence)
    if not done.erased:
        raise WorkspaceError(
            "The deleted rows are still in the workspace's files, because a long read, a full disk, a lack of rights "
            "or storage out of reach kept them there. Put that right, and run this again."
        )


@app.command("test-warning")
def send_test_warning(workspace: WorkspaceDir = Path()) -> None:
    """Send a test message to each address that surge warnings go to.

    \b
    Example:
      carecast test-warning -w quebec
    """
    tries = open_workspace(workspace).send_test_warning()
    for each in tries:
        say(f"{each.to}: " + (f"not delivered: {each.problem}." if each.problem else "accepted."))
    if any(each.problem for each in tries):
        raise CarecastError("Check webhook_url under [surges] in the settings, and run this again.")
    say("Look for the message: a service may accept one and then not show it.")


def _ask_for_ids(kind: str) -> list[str]:
    if sys.stdin.isatty():
        return [getpass(f"The {kind}'s id (not shown): ")]
    try:
        return [line for line in sys.stdin.buffer.read().decode("utf-8-sig").splitlines() if line.strip()]
    except UnicodeError:
        raise InputError("The ids are not UTF-8 text. Save them as that, one a line.") from None

"""carecast keys"""

from pathlib import Path
from typing import Annotated

import typer

from carecast.cli.console import say, show_table
from carecast.cli.opening import open_workspace
from carecast.cli.options import WorkspaceDir

app = typer.Typer()
keys = typer.Typer(
    help="Manage the keys to the operations console and to uploads. Changes need no restart.",
    no_args_is_help=True,
)
app.add_typer(keys, name="keys")

Name = Annotated[str, typer.Argument(metavar="NAME", help="Who or what holds the key, such as night-desk.")]


@keys.command()
def add(name: Name, workspace: WorkspaceDir = Path()) -> None:
    """Make a key, and print it once.

    \b
    Example:
      carecast keys add night-desk -w quebec
    """

    _show_secret(open_workspace(workspace).keys.add(name))


@keys.command("list")
def list_(workspace: WorkspaceDir = Path()) -> None:
    """Show each key's name and when it was made."""

    place = open_workspace(workspace)
    if found := place.keys.all():
        show_table(["Name", "Made"], [(key.name, key.made.astimezone(place.zone)) for key in found])
    else:
        say("There are no keys. Make one with carecast keys add NAME.")


@keys.command()
def rotate(name: Name, workspace: WorkspaceDir = Path()) -> None:
    """Replace a key with a new one. Whoever signed in with the old one is signed out."""

    _show_secret(open_workspace(workspace).keys.rotate(name))


@keys.command()
def revoke(name: Name, workspace: WorkspaceDir = Path()) -> None:
    """Delete a key. Whoever signed in with it is signed out."""

    open_workspace(workspace).keys.revoke(name)
    say(f"Revoked {name}.")


def _show_secret(secret: str) -> None:
    """Alone on standard output, for a script to take."""
    say(secret)
    typer.echo("Keep this key now. Only its hash is stored, so it cannot be shown again.", err=True)

"""carecast keys, and carecast audit"""

from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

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

Name = Annotated[
    str,
    typer.Argument(metavar="NAME", help="The one person or program that holds the key, such as night-desk."),
]
Role = Literal["view", "upload"]
_ROLE = typer.Option(
    help="view opens the console and the API's true counts. upload stores series and visits."
)
KeyHospitals = Annotated[
    list[str] | None,
    typer.Option("--hospital", metavar="ID", help="Only this hospital. Repeat it for several."),
]


@keys.command()
def add(
    name: Name, role: Annotated[Role, _ROLE], hospitals: KeyHospitals = None, workspace: WorkspaceDir = Path()
) -> None:
    """Make a key, and print it once.

    \b
    Examples:
      carecast keys add night-desk --role view -w quebec
      carecast keys add north-feed --role upload --hospital north -w quebec
    """

    _show_secret(open_workspace(workspace).keys.add(name, role, hospitals or None))


@keys.command("list")
def list_(workspace: WorkspaceDir = Path()) -> None:
    """Show each key's name, role and hospitals, and when it was made."""

    place = open_workspace(workspace)
    if not (found := place.keys.all()):
        say("There are no keys. Make one with carecast keys add NAME --role view, or --role upload.")
        return
    rows = [
        (
            key.name,
            " and ".join(key.roles),
            ", ".join(key.hospitals or ["all"]),
            key.made.astimezone(place.zone),
        )
        for key in found
    ]
    show_table(["Name", "Role", "Hospitals", "Made"], rows)
    if any(len(key.roles) > 1 for key in found):
        say("A key of release 0.1.0 has both roles. Leave it one with carecast keys narrow NAME --role ROLE.")


@keys.command()
def narrow(
    name: Name,
    role: Annotated[Role | None, _ROLE] = None,
    hospitals: KeyHospitals = None,
    workspace: WorkspaceDir = Path(),
) -> None:
    """Leave a key one role, or fewer hospitals. Its holder is signed out, but needs no new key.

    \b
    Example:
      carecast keys narrow north-feed --role upload --hospital north -w quebec
    """

    say(f"{name} may now {open_workspace(workspace).keys.narrow(name, role, hospitals or None).rights}.")


@keys.command()
def rotate(name: Name, workspace: WorkspaceDir = Path()) -> None:
    """Replace a key with a new one. Whoever signed in with the old one is signed out."""

    _show_secret(open_workspace(workspace).keys.rotate(name))


@keys.command()
def revoke(name: Name, workspace: WorkspaceDir = Path()) -> None:
    """Delete a key. Whoever signed in with it is signed out."""

    open_workspace(workspace).keys.revoke(name)
    say(f"Revoked {name}.")


@app.command()
def audit(
    workspace: WorkspaceDir = Path(),
    who: Annotated[str | None, typer.Option(metavar="NAME", help="Only this key or account.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list of them all.")] = False,
    limit: Annotated[int, typer.Option(min=1, help="How many of the latest to show in the table.")] = 50,
) -> None:
    """Show who signed in, uploaded, downloaded, undid or forgot, oldest first."""
    import msgspec

    place = open_workspace(workspace)
    events = list(islice(place.audit.events(who=who), None if as_json else limit))[::-1]
    if as_json:
        typer.echo(msgspec.json.format(msgspec.json.encode(events)))
    elif events:
        rows = [
            (
                each.time.astimezone(place.zone),
                each.who,
                each.via,
                each.action,
                each.what,
                ", ".join(each.hospitals),
            )
            for each in events
        ]
        show_table(["When", "Who", "Through", "Action", "What", "Hospitals"], rows)
    else:
        say("Nothing is recorded.")


def _show_secret(secret: str) -> None:
    """Alone on standard output, for a script to take."""
    say(secret)
    typer.echo("Keep this key now. Only its hash is stored, so it cannot be shown again.", err=True)

"""carecast hospitals"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from carecast.cli.console import say, show_table
from carecast.cli.opening import open_workspace
from carecast.cli.options import Output, WorkspaceDir
from carecast.cli.reading import with_read_options
from carecast.errors import InputError, plural

if TYPE_CHECKING:
    from carecast.hospitals import Hospital
    from carecast.workspace.registry import Changes

app = typer.Typer()
hospitals = typer.Typer(
    help="List, add, edit and retire a workspace's hospitals. No history is lost.", no_args_is_help=True
)
app.add_typer(hospitals, name="hospitals")

FieldValues = Annotated[
    list[str],
    typer.Argument(
        metavar="FIELD=VALUE",
        help="Columns of a hospitals table: id, name, lat, lon, outline, radius_m, level, doctors, capacity, "
        "services, emergency, opening_hours, phone, address, region.",
    ),
]
Ids = Annotated[list[str], typer.Argument(metavar="ID", help="As carecast hospitals list shows them.")]


@hospitals.command("list")
def show(workspace: WorkspaceDir = Path(), output: Output = None) -> None:
    """List the hospitals. With -o, write those in service as a table to edit and sync."""

    registry = open_workspace(workspace).hospitals
    if output:
        from carecast.readers.hospitals import as_table
        from carecast.reports.tables import write_table

        table = as_table([hospital for hospital in registry if not hospital.retired])
        write_table(table, output)
        say(f"Wrote {plural(table.height, 'hospital')} to {output}.")
        return
    show_table(
        ["Id", "Name", "Position", "Emergency", "Capacity", "Services", "State"],
        (
            (
                h.id,
                h.name,
                f"{h.lat:.5f},{h.lon:.5f}" if h.placed else None,
                *map(_value, (h.emergency, h.capacity, h.services)),
                "retired" if h.retired else "in service",
            )
            for h in registry
        ),
    )


@hospitals.command()
def add(values: FieldValues, workspace: WorkspaceDir = Path()) -> None:
    """Add one hospital. To add from a file, use sync.

    \b
    Example:
      carecast hospitals add id=north name="North General" lat=45.534 lon=-73.714 emergency=yes -w quebec
    """

    _show_changes(open_workspace(workspace).registry.add(_cells(values)))


@hospitals.command()
def edit(
    hospital: Annotated[str, typer.Argument(metavar="ID")],
    values: FieldValues,
    workspace: WorkspaceDir = Path(),
) -> None:
    """Change a hospital's fields. An empty value clears one.

    \b
    Example:
      carecast hospitals edit north capacity=40 opening_hours="Mo-Su 07:00-22:00" phone= -w quebec
    """

    _show_changes(open_workspace(workspace).registry.edit(hospital, _cells(values)))


@hospitals.command()
def retire(ids: Ids, workspace: WorkspaceDir = Path()) -> None:
    """Stop offering hospitals to patients, and stop counting at them. Their history stays."""

    _show_changes(open_workspace(workspace).registry.set_retired(ids, True))


@hospitals.command()
def reinstate(ids: Ids, workspace: WorkspaceDir = Path()) -> None:
    """Bring retired hospitals back."""

    _show_changes(open_workspace(workspace).registry.set_retired(ids, False))


@hospitals.command()
@with_read_options(without=("timezone", "date_order", "ignore_offset"))
def sync(
    source: Annotated[
        str,
        typer.Argument(metavar="FILE", help="GeoJSON, a table with lat and lon, or an OpenStreetMap .pbf."),
    ],
    options: Any,
    workspace: WorkspaceDir = Path(),
    retire_missing: Annotated[
        bool, typer.Option("--retire-missing", help="Retire the hospitals that the file does not list.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the changes, and make none.")] = False,
) -> None:
    """Add and edit hospitals from a file, matching by id.

    \b
    Example:
      carecast hospitals list -w quebec -o hospitals.xlsx
      carecast hospitals sync hospitals.xlsx -w quebec --dry-run
    """

    place = open_workspace(workspace)
    _show_changes(place.registry.sync(source, options, retire_missing=retire_missing, dry_run=dry_run))
    if dry_run:
        say("That was a dry run: nothing was stored.")


def _cells(values: list[str]) -> dict[str, str]:
    pairs = [value.partition("=") for value in values]
    if not all(equals for _, equals, _ in pairs):
        raise InputError('Write each field as FIELD=VALUE, with quotes round spaces: name="North General".')
    return {name.strip().lower().replace("-", "_"): text.strip() for name, _, text in pairs}


def _show_changes(changes: "Changes") -> None:
    for old, new in changes.hospitals:
        if old is None:
            where = f"at {new.lat:.5f},{new.lon:.5f}" if new.placed else "with no position"
            say(f"Added {new.id}: {new.name}, {where}.")
        elif old.retired != new.retired:
            say(f"{'Retired' if new.retired else 'Reinstated'} {new.id}: {new.name}.")
        else:
            say(f"Changed {new.id}: {'; '.join(_edits(old, new))}.")
    if not changes.hospitals:
        say("Nothing changed.")
    for note in changes.notes:
        say(note)


def _edits(old: "Hospital", new: "Hospital") -> list[str]:
    return [
        ("new outline" if now else "no outline")
        if name == "outline"
        else f"{name} from {_value(was)} to {_value(now)}"
        for name in old.__struct_fields__
        if (was := getattr(old, name)) != (now := getattr(new, name))
    ]


def _value(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, tuple):
        return ";".join(value)
    return "-" if value is None else f"{value:.8g}" if isinstance(value, float) else str(value)

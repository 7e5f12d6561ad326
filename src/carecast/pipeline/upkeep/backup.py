"""A backup is one zip file of a SQLite workspace, whichever database it was taken from."""

import shutil
import zipfile
from pathlib import Path

from carecast.errors import CarecastError, InputError, WorkspaceError
from carecast.files import replacing
from carecast.pipeline import travel
from carecast.store.copying import built_aside, replace_content, scratch_folder, write_snapshot
from carecast.store.workspace import DATABASE_FILE, KEY_FILE, SETTINGS_FILE, Workspace
from carecast.travel.storage import FOLDER, SOURCE_FILES

_MARK = b"carecast backup 1"
_NEEDED = (SETTINGS_FILE, KEY_FILE, DATABASE_FILE)


def back_up(workspace: Workspace, path: Path) -> None:
    """Waits for no writer. An earlier backup at `path` is replaced only by a whole new one."""
    if path.exists() and not _is_backup(path):
        raise InputError("This is not a backup, so it was not overwritten. Choose another name.", source=path)
    key = workspace.key
    with scratch_folder(path.parent) as scratch:
        write_snapshot(workspace, scratch / DATABASE_FILE)
        with replacing(path) as written:
            written.touch(mode=0o600)
            with zipfile.ZipFile(written, "w", strict_timestamps=False) as archive:
                archive.comment = _MARK
                for name in (*SOURCE_FILES, SETTINGS_FILE):
                    if (workspace.folder / name).exists():
                        archive.write(workspace.folder / name, name)
                archive.writestr(KEY_FILE, key.hex())
                archive.write(scratch / DATABASE_FILE, DATABASE_FILE)


def restore(path: Path, folder: Path, database_url: str | None = None) -> None:
    """Make a new workspace from a backup."""
    with built_aside(folder, database_url) as scratch:
        _unpack(path, scratch)


def roll_back(path: Path, folder: Path) -> None:
    """Put a workspace back as it was at one of its own backups. Commands and servers may be using it."""
    with scratch_folder(folder) as scratch:
        earlier, workspace = _unpack(path, scratch), Workspace(folder)
        if earlier.key != _key_if_sound(workspace, earlier.key):
            raise InputError(
                f"This is a backup of another workspace than {folder}. Restore it into a new folder.",
                source=path,
            )
        replace_content(workspace, earlier)
        # Routes first, so that a server finds them ready when the map changes.
        routes = [file.relative_to(scratch).as_posix() for file in scratch.glob(f"{FOLDER}/tables-*")]
        for name in (KEY_FILE, SETTINGS_FILE, *routes, *SOURCE_FILES):
            if (scratch / name).exists():
                (folder / name).parent.mkdir(exist_ok=True)
                (scratch / name).replace(folder / name)
            else:
                (folder / name).unlink(missing_ok=True)
    travel.refresh_travel(workspace)
    workspace.erase()


def _key_if_sound(workspace: Workspace, otherwise: bytes) -> bytes:
    try:
        return workspace.key
    except WorkspaceError:
        return otherwise


def _is_backup(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == _MARK
    except (zipfile.BadZipFile, IsADirectoryError):
        return False


def _unpack(path: Path, scratch: Path) -> Workspace:
    """Checks all of it. Only our own names are ever written to, and only as plain files."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if archive.comment != _MARK or not {*_NEEDED} <= {*archive.namelist()} <= {
                    *_NEEDED,
                    *SOURCE_FILES,
                }:
                    raise zipfile.BadZipFile
                for name in set(archive.namelist()):
                    # Uncompressed, no member can be larger than the file.
                    entry = archive.getinfo(name)
                    if entry.compress_type != zipfile.ZIP_STORED or entry.header_offset < 0:
                        raise zipfile.BadZipFile
                    (scratch / name).parent.mkdir(exist_ok=True)
                    (scratch / name).touch(mode=0o600)
                    with archive.open(name) as member, (scratch / name).open("wb") as copy:
                        shutil.copyfileobj(member, copy)  # Reading to the end checks its CRC.
        except (zipfile.BadZipFile, EOFError, RuntimeError, ValueError):
            raise InputError(
                "This is damaged, cut short, or no backup that this release knows. Nothing was changed.",
                source=path,
            ) from None
    try:
        workspace = Workspace(scratch)
        _ = workspace.key, sum(1 for _ in workspace.database.rows())
    except CarecastError as error:
        problem = str(error).replace(str(scratch), path.name)
        raise InputError(
            f"This backup cannot be used, and nothing was changed. {problem}", source=path
        ) from None
    travel.refresh_travel(workspace)
    return workspace

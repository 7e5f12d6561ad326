"""A backup is one zip file of a SQLite workspace, whichever database it was taken from."""

import os
import re
import shutil
import zipfile
from pathlib import Path

from carecast.errors import CarecastError, InputError, Option, WorkspaceError
from carecast.scratch import scratch_folder
from carecast.store.blocks import FILE_NAME
from carecast.store.copying import built_aside, replace_content, write_snapshot
from carecast.store.manifest import FOLDER as PINGS
from carecast.store.store import DATABASE_FILE, KEY_FILE, SETTINGS_FILE, Store
from carecast.travel.storage import FOLDER, SOURCE_FILES
from carecast.workspace.catalog import TABLES
from carecast.workspace.migration import Progress, open_store
from carecast.workspace.travel import refresh_travel

_MARK = b"carecast backup 1"
"""The layout of the zip file. The database in it has a format number of its own."""
_NEEDED = (SETTINGS_FILE, KEY_FILE, DATABASE_FILE)


def back_up(store: Store, path: Path) -> None:
    """Waits for no writer. Only an earlier backup of the same workspace is replaced, and only by a whole new one."""
    _require_own(store, path)
    with scratch_folder(path.parent, noted_in=store.folder) as scratch:
        snapshot = write_snapshot(store, TABLES, scratch)
        (written := scratch / "backup.zip").touch(mode=0o600)
        with written.open("wb") as file:
            with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
                archive.comment = _MARK
                for name in (*SOURCE_FILES, SETTINGS_FILE):
                    if (store.folder / name).exists():
                        archive.write(store.folder / name, name)
                archive.writestr(KEY_FILE, store.key.hex())
                for name in snapshot:
                    archive.write(scratch / name, name)
                    (scratch / name).unlink()
            file.flush()
            os.fsync(file.fileno())
        _require_own(store, path)  # Two workspaces' nightly jobs may have begun together.
        path.parent.mkdir(parents=True, exist_ok=True)
        written.replace(path)


def restore(path: Path, folder: Path, replace: bool, database_url: str | None, progress: Progress) -> None:
    if not (folder / SETTINGS_FILE).exists():
        with built_aside(folder, TABLES, database_url) as scratch:
            _unpack(path, scratch, progress)
    elif database_url is not None:
        raise InputError(f"{folder} already has a database. To change it, restore into a new folder.")
    elif not replace:
        raise WorkspaceError(
            f"{folder} already holds a workspace. Choose another folder, or pass ",
            Option("replace", True),
            " to lose everything that it has stored since the backup.",
        )
    else:
        _roll_back(path, folder, progress)


def _roll_back(path: Path, folder: Path, progress: Progress) -> None:
    """Put a workspace back as it was at one of its own backups. Commands and servers may be using it."""
    with scratch_folder(folder) as scratch:
        earlier, store = _unpack(path, scratch, progress), open_store(folder, progress)
        if earlier.key != _key_if_sound(store, earlier.key):
            raise InputError(
                f"This is a backup of another workspace than {folder}. Restore it into a new folder.",
                source=path,
            )
        replace_content(store, TABLES, earlier)
        # Routes first, so that a server finds them ready when the map changes.
        routes = [file.relative_to(scratch).as_posix() for file in scratch.glob(f"{FOLDER}/tables-*")]
        for name in (KEY_FILE, SETTINGS_FILE, *routes, *SOURCE_FILES):
            if (scratch / name).exists():
                (folder / name).parent.mkdir(exist_ok=True)
                (scratch / name).replace(folder / name)
            else:
                (folder / name).unlink(missing_ok=True)
    refresh_travel(store)
    store.erase([table for table in TABLES if table.personal])


def _key_if_sound(store: Store, otherwise: bytes) -> bytes:
    try:
        return store.key
    except WorkspaceError:
        return otherwise


def _require_own(store: Store, path: Path) -> None:
    """A workspace is known by its key."""
    own = store.key.hex().encode()
    try:
        with zipfile.ZipFile(path) as archive, archive.open(KEY_FILE) as member:
            key = member.read(len(own)) if archive.comment == _MARK else None
    except FileNotFoundError:
        return
    except (zipfile.BadZipFile, IsADirectoryError, KeyError, EOFError, RuntimeError):
        key = None
    if key != own:
        what = "not a backup" if key is None else "a backup of another workspace"
        raise InputError(f"This is {what}, so it was not overwritten. Choose another name.", source=path)


def _unpack(path: Path, scratch: Path, progress: Progress) -> Store:
    """Checks all of it. Only our own names are ever written to, and only as plain files."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                names = set(archive.namelist())
                others = {name for name in names if not re.fullmatch(f"{PINGS}/{FILE_NAME}", name)}
                if archive.comment != _MARK or not {*_NEEDED} <= others <= {*_NEEDED, *SOURCE_FILES}:
                    raise zipfile.BadZipFile
                for name in names:
                    # Uncompressed, no member can be larger than the file.
                    entry = archive.getinfo(name)
                    if entry.compress_type != zipfile.ZIP_STORED or entry.header_offset < 0:
                        raise zipfile.BadZipFile
                    (scratch / name).parent.mkdir(mode=0o700, exist_ok=True)
                    (scratch / name).touch(mode=0o600)
                    with archive.open(name) as member, (scratch / name).open("wb") as copy:
                        shutil.copyfileobj(member, copy)  # Reading to the end checks its CRC.
        except (zipfile.BadZipFile, EOFError, RuntimeError, ValueError):
            raise InputError(
                "This is damaged, cut short, or no backup that this release knows. Nothing was changed.",
                source=path,
            ) from None
    try:
        store = open_store(scratch, lambda doing: progress(doing.replace(str(scratch), path.name)))
        with store.read() as session:
            if not store.key or session.transaction.scalar("PRAGMA quick_check") != "ok":
                raise WorkspaceError("Its database is damaged.")
            manifest = session.manifest()
            if manifest.address or not manifest.files() <= store.folders.at("").names():
                raise WorkspaceError("It lacks part of the state of ping counting.")
    except CarecastError as error:
        problem = str(error).replace(str(scratch), path.name)
        raise InputError(
            f"This backup cannot be used, and nothing was changed. {problem}", source=path
        ) from None
    refresh_travel(store)
    return store

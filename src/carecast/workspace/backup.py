"""A backup is one zip file of a SQLite workspace, whichever database it was taken from."""

import shutil
import zipfile
from pathlib import Path

from carecast.errors import CarecastError, InputError, Option, WorkspaceError
from carecast.files import replacing
from carecast.store.copying import built_aside, replace_content, scratch_folder, write_snapshot
from carecast.store.store import DATABASE_FILE, KEY_FILE, SETTINGS_FILE, Store
from carecast.travel.storage import FOLDER, SOURCE_FILES
from carecast.workspace.catalog import TABLES
from carecast.workspace.migration import Progress, open_store
from carecast.workspace.travel import refresh_travel

_MARK = b"carecast backup 1"
"""The layout of the zip file. The database in it has a format number of its own."""
_NEEDED = (SETTINGS_FILE, KEY_FILE, DATABASE_FILE)


def back_up(store: Store, path: Path) -> None:
    """Waits for no writer. An earlier backup at `path` is replaced only by a whole new one."""
    if path.exists() and not _is_backup(path):
        raise InputError("This is not a backup, so it was not overwritten. Choose another name.", source=path)
    key = store.key
    with scratch_folder(path.parent) as scratch:
        write_snapshot(store, TABLES, scratch / DATABASE_FILE)
        with replacing(path) as written:
            written.touch(mode=0o600)
            with zipfile.ZipFile(written, "w", strict_timestamps=False) as archive:
                archive.comment = _MARK
                for name in (*SOURCE_FILES, SETTINGS_FILE):
                    if (store.folder / name).exists():
                        archive.write(store.folder / name, name)
                archive.writestr(KEY_FILE, key.hex())
                archive.write(scratch / DATABASE_FILE, DATABASE_FILE)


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


def _is_backup(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == _MARK
    except (zipfile.BadZipFile, IsADirectoryError):
        return False


def _unpack(path: Path, scratch: Path, progress: Progress) -> Store:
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
        store = open_store(scratch, lambda doing: progress(doing.replace(str(scratch), path.name)))
        with store.read() as session:
            if not store.key or session.transaction.scalar("PRAGMA quick_check") != "ok":
                raise WorkspaceError("Its database is damaged.")
    except CarecastError as error:
        problem = str(error).replace(str(scratch), path.name)
        raise InputError(
            f"This backup cannot be used, and nothing was changed. {problem}", source=path
        ) from None
    refresh_travel(store)
    return store

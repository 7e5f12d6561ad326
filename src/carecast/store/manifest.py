"""Which files hold the state of ping counting.

The list is a record in the database, so a transaction changes all of the state or none. Only a writer reads the files,
and those that the list no longer has are deleted under the writer's lock.
"""

from collections.abc import Callable
from hashlib import blake2b
from pathlib import Path
from typing import ClassVar

import msgspec
import polars as pl

from carecast.errors import InputError, WorkspaceError
from carecast.settings import Section
from carecast.store.blocks import Folder, Listing
from carecast.tabular.remote import RemotePath, is_remote

FOLDER = "ping-shards"
_OWNER = "owner"


class Storage(Section, frozen=True, kw_only=True):
    table = "storage"

    ping_shards: str | None = None
    """Where devices' hashes are kept between ingests, in place of the workspace's `ping-shards/`: an `s3://` or `hdfs://`
    address, or a folder's full path. The next ingest of pings moves them there."""

    def __post_init__(self) -> None:
        if self.ping_shards and is_remote(self.ping_shards):
            RemotePath.of(self.ping_shards)
        elif self.ping_shards and not Path(self.ping_shards).is_absolute():
            raise InputError("ping_shards must start with s3:// or hdfs://, or be a folder's full path.")


class Manifest(msgspec.Struct):
    record: ClassVar[str] = "presence/manifest"

    address: str = ""
    """Of the files. Empty for the workspace's own folder, so that the workspace can be moved."""
    moved_from: list[str] = []
    """Addresses that may still have to be emptied."""
    sums: Listing = {}
    """What names no device."""
    shards: list[Listing] = []
    """By the leading bits of a device's hash."""

    def files(self) -> set[str]:
        listings = (self.sums, *self.shards)
        return {block.file for own in listings for blocks in own.values() for block in blocks.values()}


class Folders:
    """Where one workspace may keep the files. No two workspaces share a folder, or each would delete the other's."""

    def __init__(self, settings_file: Path, key: Callable[[], bytes]) -> None:
        self._workspace, self._settings_name = settings_file.parent.resolve(), settings_file.name
        self._key = key

    @property
    def _owner(self) -> str:
        return blake2b(bytes(self._workspace), key=self._key(), digest_size=16).hexdigest()

    def at(self, address: str) -> Folder:
        return Folder(address or str(self._workspace / FOLDER))

    def address_of(self, setting: str | None) -> str:
        """Empty for the workspace's own folder, however that is named."""
        address = (setting or "").rstrip("/")
        return "" if Path(address).resolve() == self._workspace / FOLDER else address

    def is_own(self, address: str) -> bool:
        if not self._is_outside(address):
            return True
        folder = self.at(address)
        return _OWNER in folder.names() and folder.read(_OWNER).item() == self._owner

    def claim(self, address: str) -> Folder:
        (folder := self.at(address)).make()
        if (path := Path(address).resolve()).name == FOLDER and path.with_name(self._settings_name).exists():
            raise WorkspaceError(f"{address} is part of another workspace. Give each its own ping_shards.")
        if self._is_outside(address) and _OWNER not in folder.names():
            folder.write(pl.DataFrame({_OWNER: self._owner}), _OWNER)
        if not self.is_own(address):
            raise WorkspaceError(
                f"{folder.address} holds the shards of another workspace, or of this one before it was copied or "
                "moved. Give each workspace its own ping_shards. If the other is gone for good, delete the file "
                f"{_OWNER} there."
            )
        return folder

    def _is_outside(self, address: str) -> bool:
        """A copy of the workspace would use the same one."""
        return bool(address) or (self._workspace / FOLDER).is_symlink()

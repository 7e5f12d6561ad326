"""Access keys, for the console and for uploads.

Each key is one file in the workspace's `keys` folder, which holds its hash. So no change to one key can undo a
change to another, and revoking never waits for the database's writer.
"""

import re
import secrets
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

import msgspec

from carecast.errors import InputError
from carecast.files import replacing

KEYS_FOLDER = "keys"
_NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,63}")


class Key(msgspec.Struct, frozen=True):
    name: str
    sha256: str
    made: datetime


def fingerprint(secret: str) -> str:
    """Our secrets are 256 random bits, which nobody can guess, so a slow hash would add nothing."""
    return sha256(secret.encode(errors="replace")).hexdigest()


class Keys:
    def __init__(self, workspace_folder: Path) -> None:
        self._folder = workspace_folder / KEYS_FOLDER

    def all(self) -> list[Key]:
        """Read afresh each time, so that a change needs no restart. A damaged file opens nothing."""
        found = []
        for path in sorted(self._folder.glob("[!.]*.json")):
            try:
                key = msgspec.json.decode(path.read_bytes(), type=Key)
            except (OSError, ValueError):
                continue
            if key.name == path.stem:  # A copy would outlive the key's revocation.
                found.append(key)
        return found

    def find(self, secret: str) -> Key | None:
        given = fingerprint(secret).encode()
        return next((key for key in self.all() if secrets.compare_digest(key.sha256.encode(), given)), None)

    def add(self, name: str) -> str:
        """Returns the secret, which cannot be recovered later."""
        if self._path(name).exists():
            raise InputError(f'There is already a key named "{name}". Rotate it, or choose another name.')
        return _issue(self._path(name))

    def rotate(self, name: str) -> str:
        """Returns the new secret. The old one stops working at once."""
        return _issue(self._existing(name))

    def revoke(self, name: str) -> None:
        self._existing(name).unlink()

    def _path(self, name: str) -> Path:
        if not _NAME.fullmatch(name):
            raise InputError(
                f'"{name}" cannot name a key. Start with a small letter or a digit, and use up to 64 of those, '
                "dots, dashes and underscores."
            )
        return self._folder / f"{name}.json"

    def _existing(self, name: str) -> Path:
        if not (path := self._path(name)).exists():
            raise InputError(f'There is no key named "{name}". List them with carecast keys list.')
        return path


def _issue(path: Path) -> str:
    secret = f"carecast_{secrets.token_hex(32)}"
    key = Key(path.stem, fingerprint(secret), datetime.now(UTC).replace(microsecond=0))
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with replacing(path) as scratch:
        scratch.touch(mode=0o600)
        scratch.write_bytes(msgspec.json.encode(key))
    return secret

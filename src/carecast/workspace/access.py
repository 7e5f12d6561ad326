"""Access keys, for the console and for uploads.

Each key is one file in the workspace's `keys` folder, which holds its hash. So no change to one key can undo a
change to another, and revoking never waits for the database's writer.
"""

import re
import secrets
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Literal, get_args

import msgspec

from carecast.errors import InputError, NotAllowedError, Option, some_of
from carecast.files import replacing
from carecast.workspace.audit import Audit
from carecast.workspace.hospital_ids import check_known

KEYS_FOLDER = "keys"
_NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,63}")

Role = Literal["view", "upload"]
ROLES: tuple[Role, ...] = get_args(Role)


class Key(msgspec.Struct, frozen=True):
    name: str
    sha256: str
    made: datetime
    roles: tuple[Role, ...] = ROLES
    """Only a key of release 0.1.0, whose file has no such field, has both."""
    hospitals: tuple[str, ...] | None = None
    """None for all, those added later too."""

    @property
    def rights(self) -> str:
        return (
            f"{' and '.join(self.roles)}, at {some_of(self.hospitals) if self.hospitals else 'all hospitals'}"
        )

    def covers(self, hospital_id: str) -> bool:
        return self.hospitals is None or hospital_id in self.hospitals

    def require(self, role: Role) -> None:
        if role not in self.roles:
            raise NotAllowedError(
                f'This needs a key with the role "{role}". This one may only {self.rights}.'
            )

    def require_hospitals(self, ids: Iterable[str]) -> None:
        if not all(map(self.covers, ids)):
            raise NotAllowedError(f"This key is only for {some_of(self.hospitals or ())}.")


def fingerprint(secret: str) -> str:
    """Our secrets are 256 random bits, which nobody can guess, so a slow hash would add nothing."""
    return sha256(secret.encode(errors="replace")).hexdigest()


class Keys:
    def __init__(self, workspace_folder: Path, hospital_ids: Callable[[], Collection[str]]) -> None:
        self._folder, self._hospital_ids = workspace_folder / KEYS_FOLDER, hospital_ids
        self._audit = Audit(workspace_folder)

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

    def add(self, name: str, role: Role, hospitals: Collection[str] | None = None) -> str:
        """Returns the secret, which cannot be recovered later. Without `hospitals` the key is for all."""
        if self._path(name).exists():
            raise InputError(f'There is already a key named "{name}". Rotate it, or choose another name.')
        return self._issue("added", name, (_checked(role),), self._registered(hospitals))

    def rotate(self, name: str) -> str:
        """Returns the new secret, which has the same rights. The old one stops working at once."""
        old = self._read(name)
        return self._issue("rotated", name, old.roles, old.hospitals)

    def narrow(self, name: str, role: Role | None = None, hospitals: Collection[str] | None = None) -> Key:
        """Take rights away, and keep the secret. None is ever added, since the secret may have spread."""
        old, ids = self._read(name), self._registered(hospitals)
        if role is None and ids is None:
            raise InputError(
                "Say what the key is to keep, with ", Option("role"), " or ", Option("hospital"), "."
            )
        roles = old.roles if role is None else (_checked(role),)
        if not (set(roles) <= set(old.roles) and all(map(old.covers, ids or ()))):
            raise InputError(f'"{name}" may only {old.rights}. For more than that, make a new key.')
        return self._save(
            "narrowed", msgspec.structs.replace(old, roles=roles, hospitals=ids or old.hospitals)
        )

    def revoke(self, name: str) -> None:
        self._existing(name).unlink()
        self._audit.note("key", f"revoked {name}")

    def _issue(self, done: str, name: str, roles: tuple[Role, ...], hospitals: tuple[str, ...] | None) -> str:
        secret = f"carecast_{secrets.token_hex(32)}"
        self._save(
            done, Key(name, fingerprint(secret), datetime.now(UTC).replace(microsecond=0), roles, hospitals)
        )
        return secret

    def _save(self, done: str, key: Key) -> Key:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        with replacing(self._path(key.name)) as scratch:
            scratch.touch(mode=0o600)
            scratch.write_bytes(msgspec.json.encode(key))
        self._audit.note("key", f"{done} {key.name}: {' and '.join(key.roles)}", key.hospitals)
        return key

    def _read(self, name: str) -> Key:
        self._existing(name)
        if key := next((key for key in self.all() if key.name == name), None):
            return key
        raise InputError(
            f'The file of "{name}" is damaged, so its rights are not known. Revoke it, and add it anew.'
        )

    def _registered(self, hospitals: Collection[str] | None) -> tuple[str, ...] | None:
        if hospitals is None:
            return None
        given, known = {hospitals} if isinstance(hospitals, str) else set(hospitals), self._hospital_ids()
        if not given:
            raise InputError("The list of hospitals is empty. Name one, or leave the list out for all.")
        check_known(given, known)
        return tuple(sorted(given))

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


def _checked(role: Role) -> Role:
    if role not in ROLES:
        raise InputError(Option("role"), f" must be one of: {', '.join(ROLES)}.")
    return role

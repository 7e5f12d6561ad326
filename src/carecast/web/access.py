"""The rule for roles and hospitals. Every route of the console, and of the API but the public ones, is under it.

In the console a key needs the role `view`. In the API it needs `view` to read, and `upload` for any other method.
A key that is limited to some hospitals reaches a route in two cases only:

- The route or a dependency has a parameter `hospital_id` or `hospital`, and it names one of the key's hospitals.
- The route takes a `Holder`, and so undertakes to keep to `holder.hospitals`.

So a new route that gives no thought to this is closed to such a key.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPBearer

from carecast.actors import Via, acting
from carecast.errors import NotAllowedError
from carecast.workspace.access import Key, Role

CHALLENGE = {"WWW-Authenticate": "Bearer"}
SCHEME = HTTPBearer(scheme_name="key", description="From `carecast keys add`.", auto_error=False)

_HOSPITAL_PARAMETERS = {"hospital_id", "hospital"}
_NOTE_READS_S = 3600
"""A program that polls goes into the audit record this often."""


def bearer(request: Request) -> Key | None:
    """The key in the Authorization header. A wrong one is refused, so that its holder learns of it."""
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        return None
    if key := request.app.state.live.workspace.keys.find(secret.strip()):
        return key
    raise HTTPException(401, "That key is not valid. It may have been rotated or revoked.", CHALLENGE)


async def _holder(request: Request) -> Key:
    return request.state.key


KEEPS_TO_HOSPITALS = Depends(_holder)
Holder = Annotated[Key, KEEPS_TO_HOSPITALS]


@contextmanager
def admitted(request: Request, key: Key, role: Role, via: Via) -> Iterator[None]:
    """Applies the rule. What is done inside goes into the audit record under the key's name, as does a refusal."""
    request.state.key = key
    with acting(via, key.name):
        try:
            key.require(role)
            if key.hospitals is not None:
                _check_hospitals(request, key)
            if role == "view" and "Authorization" in request.headers:
                _note_reading(request, key)
            yield
        except NotAllowedError:
            # The route's pattern, since the address itself is the sender's own text.
            asked = f"{request.method} {request.scope['route'].path_format}"
            request.app.state.live.workspace.audit.note("refused", asked, key.hospitals)
            raise


async def keyed(request: Request, _scheme: Annotated[object, Depends(SCHEME)]) -> AsyncIterator[None]:
    """The API's dependency. It takes no cookie, so another site cannot act through a browser."""
    if not (key := bearer(request)):
        raise HTTPException(401, "Send a key in the header Authorization: Bearer KEY.", CHALLENGE)
    with admitted(request, key, "view" if request.method in ("GET", "HEAD") else "upload", "API"):
        yield


async def _viewer(request: Request) -> AsyncIterator[Key | None]:
    key = bearer(request) if request.app.state.only != "patients" else None
    if key and "view" in key.roles:
        with admitted(request, key, "view", "API"):
            yield key
    else:
        yield None


_MAY_BE_VIEWER = Depends(_viewer, scope="function")
Viewer = Annotated[Key | None, _MAY_BE_VIEWER]
"""For a public route that tells more to a `view` key. Like a `Holder`, it undertakes to keep to the key's hospitals."""


def _check_hospitals(request: Request, key: Key) -> None:
    needs, named = [request.scope["route"].dependant], []
    for need in needs:  # The route, and then all that it depends on.
        needs += need.dependencies
        for name in _HOSPITAL_PARAMETERS & {each.alias for each in need.path_params}:
            named.append(request.path_params[name])
        for name in _HOSPITAL_PARAMETERS & {each.alias for each in need.query_params}:
            named += request.query_params.getlist(name)
    if not named and not any(need.call in (_holder, _viewer) for need in needs):
        raise NotAllowedError("This covers every hospital, and the key is limited to some.")
    key.require_hospitals(named)


def _note_reading(request: Request, key: Key) -> None:
    noted_s, now_s = request.app.state.reads_noted_s, monotonic()
    if key not in noted_s or now_s - noted_s[key] >= _NOTE_READS_S:
        noted_s[key] = now_s
        request.app.state.live.workspace.audit.note("read", "true figures", key.hospitals)

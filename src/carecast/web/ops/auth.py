"""Who is using the console.

A program sends a key in the Authorization header. A browser trades a key, or the link that `serve` prints, for a
session cookie. Sessions live in memory, so a restart ends them.
"""

import secrets
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from datetime import UTC, datetime
from time import time
from typing import Any

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute

from carecast.actors import acting
from carecast.errors import CarecastError, NotAllowedError
from carecast.web.access import CHALLENGE, admitted, bearer
from carecast.web.ops.problems import problem_page
from carecast.web.pages import render
from carecast.workspace import Workspace
from carecast.workspace.access import Key, fingerprint
from carecast.workspace.audit import Action

HOME = "/ops"
COOKIE = "carecast_ops"
LINK_LIFE_S = 15 * 60
SESSION_LIFE_S = 12 * 3600
_MOST_PASSES = 10_000
_DOWNLOADS = f"{HOME}/downloads/"
_LINK = Key("the printed link", "", datetime.fromtimestamp(0, UTC), ("view",))
"""No real key's name has a space."""


@dataclass(frozen=True)
class Pass:
    key: Key
    expires_s: float
    form_token: str = field(default_factory=secrets.token_urlsafe)
    """Another site can make a browser send its cookie, but cannot read this from our pages."""


class Passes:
    """Secrets that expire. They are looked up by hash, so timing says nothing about them."""

    def __init__(self, life_s: float) -> None:
        self._life_s = life_s
        self._issued: dict[str, Pass] = {}

    def issue(self, key: Key) -> str:
        if len(self._issued) >= _MOST_PASSES:
            del self._issued[next(iter(self._issued))]
        secret = secrets.token_urlsafe()
        self._issued[fingerprint(secret)] = Pass(key, time() + self._life_s)
        return secret

    def find(self, secret: str) -> Pass | None:
        found = self._issued.get(fingerprint(secret))
        return found if found and time() < found.expires_s else None

    def end(self, secret: str) -> None:
        self._issued.pop(fingerprint(secret), None)


@dataclass(frozen=True)
class _Door:
    links: Passes = field(default_factory=lambda: Passes(LINK_LIFE_S))
    sessions: Passes = field(default_factory=lambda: Passes(SESSION_LIFE_S))


def sign_in_link(app: FastAPI) -> str:
    """A path and query that sign a browser in for the next 15 minutes, whether or not any key exists."""
    return f"{HOME}/sign-in?token={_door(app).links.issue(_LINK)}"


class GuardedRoute(APIRoute):
    """Checks who is asking before anything else of the request is looked at."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            request.state.visitor = session = _session(request)
            sent = _bearer(request)
            if not (key := sent or (session and session.key)):
                return _sign_in_page(request)
            try:
                with admitted(request, key, "view", "console"):
                    if session and not sent and not await _is_own(request, session):
                        raise HTTPException(
                            403, "That form is out of date, so nothing was done. Open its page again."
                        )
                    response = await handle(request)
            except CarecastError as error:
                # Unlike the public, whoever holds a key is told what is wrong, so that it gets mended.
                return problem_page(request, 403 if isinstance(error, NotAllowedError) else 503, str(error))
            response.headers["Cache-Control"] = "no-store"
            return response

        return guarded


router = APIRouter()


@router.get("/sign-in")
async def follow_link(request: Request, token: str = "") -> Response:
    if _door(request.app).links.find(token):
        return _open_session(request, _LINK, HOME)
    if _session(request):
        return RedirectResponse(HOME, 303)
    return _sign_in_page(request, HOME, "That link has expired." if token else None)


@router.post("/sign-in")
async def present_key(request: Request) -> Response:
    form = await request.form(max_files=0)
    page = str(form.get("page", ""))
    page = page if page.startswith((f"{HOME}/", f"{HOME}?")) else HOME
    if not (key := _workspace(request).keys.find(str(form.get("key", "")).strip())):
        return _sign_in_page(request, page, "That key is not valid. It may have been rotated or revoked.")
    if "view" not in key.roles:
        _note(request, key, "refused", "sign-in")
        return _sign_in_page(
            request, page, "That key is for uploads. The console needs one with the role view.", 403
        )
    return _open_session(request, key, page)


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    """It asks for no form token: an older tab has an earlier session's, and must still sign the browser out.

    A browser leaves the cookie off another site's form, so that signs nobody out.
    """
    if not (session := _session(request)):
        return _sign_in_page(request, HOME)
    _door(request.app).sessions.end(request.cookies[COOKIE])
    _note(request, session.key, "sign-out")
    response = RedirectResponse(HOME, 303)
    response.delete_cookie(COOKIE, path=HOME)
    return response


def _door(app: FastAPI) -> _Door:
    if not hasattr(app.state, "door"):
        app.state.door = _Door()
    return app.state.door


def _workspace(request: Request) -> Workspace:
    return request.app.state.live.workspace


def _note(request: Request, key: Key, action: Action, what: str = "") -> None:
    with acting("console", key.name):
        _workspace(request).audit.note(action, what, key.hospitals)


def _bearer(request: Request) -> Key | None:
    try:
        return bearer(request)
    except HTTPException:
        return None


def _session(request: Request) -> Pass | None:
    """A key that has since been rotated, narrowed or revoked is no longer among the workspace's."""
    found = _door(request.app).sessions.find(request.cookies.get(COOKIE, ""))
    return found if found and (found.key is _LINK or found.key in _workspace(request).keys.all()) else None


async def _is_own(request: Request, session: Pass) -> bool:
    """Whether the request only reads, or comes from one of our forms."""
    if request.method in ("GET", "HEAD"):
        return True
    form = await request.form(max_files=0)
    return fingerprint(str(form.get("form_token", ""))) == fingerprint(session.form_token)


def _open_session(request: Request, key: Key, page: str) -> Response:
    sessions = _door(request.app).sessions
    sessions.end(request.cookies.get(COOKIE, ""))  # Or it would outlive the browser's signing out.
    secret = sessions.issue(key)
    _note(request, key, "sign-in")
    response: Response = RedirectResponse(page, 303)
    if page.startswith(
        _DOWNLOADS
    ):  # Sent straight to a file, a browser would go on showing the sign-in page.
        request.state.visitor, address = sessions.find(secret), response.headers["Location"]
        response = render(request, "ops/downloading.html", page=address)
        response.headers["Refresh"] = f"0; url={address}"
    response.headers["Cache-Control"] = "no-store"
    # Any proxy's word will do: a false claim of HTTPS only makes the cookie stricter.
    secure = request.url.scheme == "https" or "https" in request.headers.get("X-Forwarded-Proto", "")
    response.set_cookie(COOKIE, secret, SESSION_LIFE_S, path=HOME, secure=secure, httponly=True)
    return response


def _sign_in_page(
    request: Request, page: str | None = None, problem: str | None = None, status: int = 401
) -> Response:
    """`page` is where to go afterwards: by default, the one that was asked for."""
    if page is None and request.method == "GET":
        page = request.scope["raw_path"].decode("latin-1") + f"?{request.url.query}" * bool(request.url.query)
    if problem is None and (page or "").startswith(_DOWNLOADS):
        problem = (
            "You are no longer signed in, so nothing was downloaded. Sign in, and the download will start."
        )
    response = render(request, "ops/sign_in.html", status, page=page or HOME, problem=problem)
    response.headers.update({**CHALLENGE, "Cache-Control": "no-store"})
    return response

"""Who may use the console and the uploads.

A program sends a key in the Authorization header. A browser trades a key, or the link that `serve` prints, for a
session cookie. Sessions live in memory, so a restart ends them.
"""

import secrets
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from time import time
from typing import Any

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute

from carecast.errors import CarecastError
from carecast.web.pages import render
from carecast.workspace import Workspace
from carecast.workspace.access import Key, fingerprint

HOME = "/ops"
COOKIE = "carecast_ops"
LINK_LIFE_S = 15 * 60
SESSION_LIFE_S = 12 * 3600
_MOST_PASSES = 10_000
_CHALLENGE = {"WWW-Authenticate": "Bearer"}


@dataclass(frozen=True)
class Pass:
    key: Key | None
    """None if it came from the printed link."""
    expires_s: float
    form_token: str = field(default_factory=secrets.token_urlsafe)
    """Another site can make a browser send its cookie, but cannot read this from our pages."""


class Passes:
    """Secrets that expire. They are looked up by hash, so timing says nothing about them."""

    def __init__(self, life_s: float) -> None:
        self._life_s = life_s
        self._issued: dict[str, Pass] = {}

    def issue(self, key: Key | None) -> str:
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
    return f"{HOME}/sign-in?token={_door(app).links.issue(None)}"


async def require_key(request: Request) -> Key:
    """A dependency for routes that write. It takes no cookie, so another site cannot act through a browser."""
    if key := _bearer(request):
        return key
    raise HTTPException(401, "Send a key in the header Authorization: Bearer KEY.", _CHALLENGE)


class GuardedRoute(APIRoute):
    """Checks who is asking before anything else of the request is looked at."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def explained(request: Request) -> Response:
            """Unlike the public, whoever holds a key is told what is wrong, so that it gets mended."""
            try:
                return await handle(request)
            except CarecastError as error:
                return render(request, "ops/problem.html", 503, title="This needs mending", problem=error)
            except HTTPException as error:
                return render(
                    request, "ops/problem.html", error.status_code, title="Not found", problem=error.detail
                )

        async def guarded(request: Request) -> Response:
            request.state.visitor = session = _session(request)
            allowed = _bearer(request) or (session and await _is_own(request, session))
            response = await explained(request) if allowed else _sign_in_page(request)
            response.headers["Cache-Control"] = "no-store"
            return response

        return guarded


router = APIRouter()


@router.get("/sign-in")
async def follow_link(request: Request, token: str = "") -> Response:
    if _door(request.app).links.find(token):
        return _open_session(request, None, HOME)
    if _session(request):
        return RedirectResponse(HOME, 303)
    return _sign_in_page(request, HOME, "That link has expired." if token else None)


@router.post("/sign-in")
async def present_key(request: Request) -> Response:
    form = await request.form(max_files=0)
    page = str(form.get("page", ""))
    page = page if page.startswith((f"{HOME}/", f"{HOME}?")) else HOME
    if key := _workspace(request).keys.find(str(form.get("key", "")).strip()):
        return _open_session(request, key, page)
    return _sign_in_page(request, page, "That key is not valid. It may have been rotated or revoked.")


async def sign_out(request: Request) -> Response:
    _door(request.app).sessions.end(request.cookies.get(COOKIE, ""))
    response = RedirectResponse(HOME, 303)
    response.delete_cookie(COOKIE, path=HOME)
    return response


def _door(app: FastAPI) -> _Door:
    if not hasattr(app.state, "door"):
        app.state.door = _Door()
    return app.state.door


def _workspace(request: Request) -> Workspace:
    return request.app.state.live.workspace


def _bearer(request: Request) -> Key | None:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return _workspace(request).keys.find(secret.strip()) if scheme.lower() == "bearer" else None


def _session(request: Request) -> Pass | None:
    found = _door(request.app).sessions.find(request.cookies.get(COOKIE, ""))
    return found if found and (found.key is None or found.key in _workspace(request).keys.all()) else None


async def _is_own(request: Request, session: Pass) -> bool:
    """Whether the request only reads, or comes from one of our forms."""
    if request.method in ("GET", "HEAD"):
        return True
    form = await request.form(max_files=0)
    return fingerprint(str(form.get("form_token", ""))) == fingerprint(session.form_token)


def _open_session(request: Request, key: Key | None, page: str) -> Response:
    response = RedirectResponse(page, 303, {"Cache-Control": "no-store"})
    # Any proxy's word will do: a false claim of HTTPS only makes the cookie stricter.
    secure = request.url.scheme == "https" or "https" in request.headers.get("X-Forwarded-Proto", "")
    secret = _door(request.app).sessions.issue(key)
    response.set_cookie(COOKIE, secret, SESSION_LIFE_S, path=HOME, secure=secure, httponly=True)
    return response


def _sign_in_page(request: Request, page: str | None = None, problem: str | None = None) -> Response:
    """`page` is where to go afterwards: by default, the one that was asked for."""
    if page is None and request.method == "GET":
        page = request.scope["raw_path"].decode("latin-1") + f"?{request.url.query}" * bool(request.url.query)
    response = render(request, "ops/sign_in.html", 401, page=page or HOME, problem=problem)
    response.headers.update({**_CHALLENGE, "Cache-Control": "no-store"})
    return response

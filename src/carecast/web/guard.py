"""What every request passes through: the rate limit, the security headers, the metrics and the last catch."""

import logging
import math
from functools import lru_cache
from time import monotonic
from typing import Literal

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from carecast.web.api import CROSS_ORIGIN
from carecast.web.errors import refusal
from carecast.web.limits import RateLimit, client_of
from carecast.web.live import Live
from carecast.web.monitoring import Meters
from carecast.web.patients import embed
from carecast.web.settings import WebSettings

_POLICY = "default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'self'"
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "strict-origin",
    "Permissions-Policy": "geolocation=(self), camera=(), microphone=()",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}
_UNFRAMED = {"X-Frame-Options": "DENY"}
_Audience = Literal["own site", "keyed", "any script", "any frame"]
_FOR: dict[_Audience, dict[str, str]] = {
    "own site": _UNFRAMED,
    "keyed": _UNFRAMED | {"Cache-Control": "no-store"},
    "any script": _UNFRAMED
    | {"Access-Control-Allow-Origin": "*", "Access-Control-Expose-Headers": "Retry-After"},
    "any frame": {},
}
# Authorization is left out, so that nobody is tempted to put a key in a web page.
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Content-Type",
    "Access-Control-Max-Age": "86400",
}

_log = logging.getLogger(__name__)


class Guard:
    def __init__(self, app: ASGIApp, live: Live, meters: Meters, public: bool) -> None:
        self._app, self._live, self._meters, self._public = app, live, meters, public
        self._rate = RateLimit()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started_s, status, audience = monotonic(), 0, self._audience(scope)

        async def secured(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                own = dict(message["headers"])
                message["headers"] = [
                    *message["headers"],
                    *(h for h in _headers(self._live.settings, audience) if h[0] not in own),
                ]
            await send(message)

        try:
            self._check_rate(scope, started_s)
            preflight = scope["method"] == "OPTIONS" and audience == "any script"
            await (Response(None, 204, _PREFLIGHT) if preflight else self._app)(scope, receive, secured)
        except ClientDisconnect:
            return None
        except Exception as error:
            if not isinstance(error, HTTPException):
                # Its own words may hold a patient's position, and the server would log them.
                _log.exception("A request failed", extra={"route": _route(scope)})
                error = HTTPException(500, "Something went wrong on our side. Try again.")
            if not status:
                await (await refusal(Request(scope), error))(scope, receive, secured)
        self._meters.note(_route(scope), status, monotonic() - started_s)
        return None

    def _audience(self, scope: Scope) -> _Audience:
        if self._public and scope["path"].startswith(embed.PREFIX):
            return "any frame"
        if any(name == b"authorization" for name, _ in scope["headers"]):
            return "keyed"
        return "any script" if self._public and scope["path"].startswith(CROSS_ORIGIN) else "own site"

    def _check_rate(self, scope: Scope, now_s: float) -> None:
        if scope["path"].startswith("/static/"):
            return
        settings, client = self._live.settings, client_of(scope)
        if wait_s := self._rate.wait_s(client, now_s, settings.burst, settings.requests_per_s):
            limit = f"{settings.burst:,} requests at once, then {settings.requests_per_s:g} a second"
            raise HTTPException(429, f"The limit is {limit}.", {"Retry-After": str(math.ceil(wait_s))})


@lru_cache(maxsize=16)
def _headers(settings: WebSettings, audience: _Audience) -> list[tuple[bytes, bytes]]:
    policy = _POLICY + ("; frame-ancestors *" if audience == "any frame" else "; frame-ancestors 'none'")
    policy += f"; img-src 'self' {settings.tile_origin}" if settings.tile_origin else ""
    return Headers({"Content-Security-Policy": policy, **_HEADERS, **_FOR[audience]}).raw


def _route(scope: Scope) -> str:
    """The route's pattern. The path itself can tell which hospital someone looked at."""
    return getattr(scope.get("route"), "path", "other")

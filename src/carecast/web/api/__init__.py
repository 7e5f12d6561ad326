"""The JSON API. A new module goes into `private`, under the rule of `web/access.py`, unless anyone may call it."""

from fastapi import APIRouter, Depends

from carecast.web.access import keyed
from carecast.web.api import advice, beds, boards, hospitals, performance, readings, uploads

PREFIX = "/api/v1"


def _router(*parts: APIRouter, needs_key: bool = True) -> APIRouter:
    router = APIRouter(prefix=PREFIX, dependencies=[Depends(keyed, scope="function")] * needs_key)
    for part in parts:
        router.include_router(part)
    return router


private = _router(uploads.router, readings.router, boards.router, beds.router, performance.router)
public = _router(advice.router, hospitals.router, needs_key=False)
keyed_figures = _router(hospitals.router)
"""Takes the place of `public` where the console is served alone."""

CROSS_ORIGIN = tuple(
    f"{PREFIX}/{name}"
    for name in (
        "recommendations",
        "routes",
        "places",
        "hospitals",
        "crowding",
        "forecasts",
        "waits",
        "openapi.json",
    )
)
"""How the paths start that any website's script may call, without a key."""

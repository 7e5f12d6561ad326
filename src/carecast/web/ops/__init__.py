"""The operations console. It shows true counts, so all of it is behind a key: see `web/access.py`."""

from http import HTTPMethod

from fastapi import APIRouter, HTTPException
from fastapi.responses import RedirectResponse

from carecast.web.access import KEEPS_TO_HOSPITALS, Holder
from carecast.web.ops import audit, auth, board, hospital, overview, performance, record, staffing


async def _not_found(_holder: Holder) -> None:
    raise HTTPException(404, "The console has no such page.")


_guarded = APIRouter(prefix=auth.HOME, route_class=auth.GuardedRoute)
_OWN = [KEEPS_TO_HOSPITALS]
"""These pages get their figures through `figures.watched` or `figures.own_rows`."""
_guarded.get("", dependencies=_OWN)(overview.overview)
_guarded.get("/", dependencies=_OWN)(overview.overview)
_guarded.get("/hospitals/{hospital_id:path}")(hospital.hospital)
_guarded.get("/board")(board.boards)
_guarded.get("/board/{hospital_id:path}")(board.board)
_guarded.get("/downloads/all-scores.csv", dependencies=_OWN)(record.download_scores)
_guarded.get("/downloads/{table}.csv")(hospital.download)
_guarded.get("/scores", dependencies=_OWN)(record.scores)
_guarded.get("/feeds")(record.feeds)
_guarded.get("/audit")(audit.audit)
performance.add_routes(_guarded)
staffing.add_routes(_guarded)
# Without a key, an address that leads nowhere looks like any other.
for _path in ("", "/{rest:path}"):
    _guarded.api_route(_path, methods=[method.value for method in HTTPMethod])(_not_found)

router = APIRouter(include_in_schema=False)
router.include_router(auth.router, prefix=auth.HOME)
router.include_router(_guarded)

front_door = APIRouter(include_in_schema=False)
"""For a server that has only the console."""


@front_door.get("/")
async def _to_console() -> RedirectResponse:
    return RedirectResponse(auth.HOME, 303)

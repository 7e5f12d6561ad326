"""The application: pages, console and API on one workspace."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from datetime import datetime
from pathlib import Path
from tempfile import gettempdir

from fastapi import APIRouter, FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.staticfiles import StaticFiles

from carecast.errors import CarecastError
from carecast.scratch import sweep
from carecast.service.uploads import Uploader
from carecast.web import api, monitoring, ops, patients
from carecast.web.api import reference
from carecast.web.api.uploads import Waiting
from carecast.web.errors import refusal
from carecast.web.guard import Guard
from carecast.web.live import Live
from carecast.web.settings import BODY_BYTES, Only
from carecast.workspace import Workspace


def create_app(workspace: Workspace, now: str | datetime | None = None, only: Only = None) -> FastAPI:
    """With `now`, it replays that moment. The console alone always needs a key, and the patients' site takes none."""
    live, uploader = Live(workspace, now), Uploader()

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        sweep(Path(gettempdir()))  # For the uploads that a killed server left.
        if only != "patients" and any("upload" in key.roles for key in workspace.keys.all()):
            uploader.warm_up()
        with live.watching(), closing(uploader):
            yield

    # FastAPI's own pages load scripts from another host, and its telemetry records the text of errors.
    app = FastAPI(
        openapi_url=None, lifespan=lifespan, telemetry={"tracing": False, "metrics": False, "logs": False}
    )
    app.state.live, app.state.meters = live, monitoring.Meters(live)
    app.state.only, app.state.reads_noted_s = only, {}
    app.state.uploader, app.state.waiting = uploader, Waiting()
    for router in routers(only):
        app.include_router(router)
    app.mount("/static", StaticFiles(packages=[("carecast.web", "static")]), "static")
    for kind in (HTTPException, RequestValidationError, CarecastError):
        app.add_exception_handler(kind, refusal)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=BODY_BYTES)
    # Up to about 14 kB travels in a connection's first flight, so compressing it would save no round trip.
    app.add_middleware(GZipMiddleware, minimum_size=14_000, compresslevel=1)
    app.add_middleware(Guard, live=live, meters=app.state.meters, public=only != "console")
    return app


def routers(only: Only) -> list[APIRouter]:
    both = [monitoring.router, reference.router]
    if only == "console":
        return [api.keyed_figures, api.private, *both, ops.router, ops.front_door]
    return [api.public, patients.router, *both] + ([] if only else [api.private, ops.router])

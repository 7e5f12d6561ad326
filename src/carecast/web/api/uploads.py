"""Keyed uploads. A body is a file, in any form that `carecast ingest` reads."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from carecast.errors import CarecastError, InputError, Option, worded
from carecast.scratch import scratch_file
from carecast.service.uploads import UPLOAD_LIMIT_S
from carecast.service.worker import OUT_OF_MEMORY, OUT_OF_TIME, JobError, OutageError
from carecast.tabular.options import ReadOptions, named_pairs
from carecast.web.access import Holder
from carecast.web.api.coding import described, encoded
from carecast.web.api.schemas import Ingested
from carecast.web.settings import UPLOAD_BYTES
from carecast.workspace.access import Key

_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_DESCRIBED: dict[str, Any] = described(Ingested, None, 401, 403, 413, 503) | {
    "openapi_extra": {"requestBody": {"required": True, "content": _FILE}}
}

_PARAMETERS = {"columns": "column", "outcomes": "outcome", "hospital": "hospital_id"}
_TURN_S = 60
_WAITING_BYTES = 4 * UPLOAD_BYTES
_NOT_NOW = "The upload cannot be stored now. Send it again."
_LATER = {"Retry-After": "60"}

_log = logging.getLogger(__name__)

router = APIRouter(tags=["Uploads"], max_body_size=UPLOAD_BYTES)


def in_query_terms(text: str) -> str:
    """With each option as the query parameter that sets it here.

    >>> from carecast.errors import Message
    >>> in_query_terms(Message("Pass ", Option("columns", {"time": "DATE+HOUR"}), " or ", Option("header", False)))
    'Pass ?column=time=DATE%2BHOUR or ?header=false'
    """
    return worded(text, _as_parameter)


def _as_parameter(option: Option) -> str:
    name, value = _PARAMETERS.get(option.name, option.name), option.value
    if isinstance(value, Mapping):
        return "?" + "&".join(
            f"{name}={quote(f'{ours}={theirs}', safe='=,')}" for ours, theirs in value.items()
        )
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    return f"?{name}={quote(text, safe='=,')}"


async def _options(
    column: Annotated[list[str] | None, Query(description="NAME=THEIRS: which column is NAME.")] = None,
    where: Annotated[
        list[str] | None, Query(description="Read only these rows: COLUMN=VALUE, or != < <= > >=.")
    ] = None,
    timezone: Annotated[str | None, Query(description="Of times with no offset.")] = None,
    date_order: Literal["dmy", "mdy", "ymd"] | None = None,
    ignore_offset: bool = False,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    records: Annotated[str | None, Query(description="Where the rows are in nested JSON (JMESPath).")] = None,
    header: Annotated[bool, Query(description="Whether the first row names the columns.")] = True,
    outcome: Annotated[
        list[str] | None, Query(description="THEIRS=OURS: what a word or code for a visit's outcome means.")
    ] = None,
    afresh: Annotated[bool, Query(description="Use none of the remembered options.")] = False,
) -> ReadOptions:
    return ReadOptions(
        columns=named_pairs(column, "column=NAME=THEIRS"),
        where=where or {},
        timezone=timezone,
        date_order=date_order,
        ignore_offset=ignore_offset,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        records=records,
        header=header,
        outcomes=named_pairs(outcome, "outcome=THEIRS=OURS"),
        afresh=afresh,
    )


class Waiting:
    """Uploads that wait for the worker. They hold no thread, which patients' pages need, and only so much disk."""

    def __init__(self) -> None:
        self._turn, self._bytes = asyncio.Lock(), 0

    @asynccontextmanager
    async def turn(self, request: Request) -> AsyncIterator[Path]:
        """Gives the body as a file, once all of it has come and the uploads before it are done."""
        busy = HTTPException(503, "Other uploads are being read. Nothing was changed. Send it again.", _LATER)
        with scratch_file() as file:
            size = 0
            try:
                async for part in request.stream():
                    size, self._bytes = size + len(part), self._bytes + len(part)
                    if self._bytes > _WAITING_BYTES:
                        raise busy
                    file.write(part)
                file.flush()
                try:
                    async with asyncio.timeout(_TURN_S):
                        await self._turn.acquire()
                except TimeoutError:
                    raise busy from None
                try:
                    yield Path(file.name)
                finally:
                    self._turn.release()
            finally:
                self._bytes -= size


_Options = Annotated[ReadOptions, Depends(_options)]
_Owner = Annotated[str | None, Query(description="Whose rows they are, if the file has no hospital column.")]


@router.post("/series", **_DESCRIBED)
async def series(
    request: Request,
    holder: Holder,
    options: _Options,
    metric: Literal["present", "waiting", "arrivals", "wait_min"] | None = None,
    hospital_id: _Owner = None,
    overwrite: Annotated[bool, Query(description="Also put back values that were since corrected.")] = False,
) -> Response:
    """Add published counts or waits. Sending a file again changes nothing. It needs an `upload` key."""
    return await _ingest(
        request,
        holder,
        "series",
        metric=metric,
        hospital=hospital_id,
        overwrite=overwrite,
        **options.keywords,
    )


@router.post("/visits", **_DESCRIBED)
async def visits(request: Request, holder: Holder, options: _Options, hospital_id: _Owner = None) -> Response:
    """Add an export of visits. Exports may overlap: a later row updates the same visit. It needs an `upload` key."""
    return await _ingest(request, holder, "visits", hospital=hospital_id, **options.keywords)


async def _ingest(request: Request, key: Key, kind: str, **options: Any) -> Response:
    if request.headers.get("Content-Type", "").startswith("multipart/"):
        raise InputError("Send the file itself as the body, as curl --data-binary @FILE does.")
    state = request.app.state
    live, memory_mb = state.live, state.live.settings.upload_memory_mb
    try:
        async with state.waiting.turn(request) as body:
            stored = await run_in_threadpool(
                state.uploader.store, live.workspace.folder, key, kind, body, options, memory_mb << 20
            )
    except InputError as error:
        raise type(error)(in_query_terms(error.message)) from None
    except OSError as error:  # No room for the body.
        _log.error("upload failed", extra={"key": key.name}, exc_info=error)
        raise HTTPException(503, _NOT_NOW, _LATER) from None
    except JobError as error:
        _log.error("upload failed", extra={"key": key.name, **error.details})
        raise _failure(error, memory_mb) from None
    await run_in_threadpool(live.keep_up)
    skipped = {in_query_terms(reason): rows for reason, rows in stored.skipped.items()}
    notes = [in_query_terms(note) for note in stored.notes]
    with suppress(CarecastError):  # It is stored, so the answer must say that whatever happens now.
        notes += await run_in_threadpool(live.workspace.why_not_shown, stored.newest, live.now())
    return encoded(Ingested(stored.added, stored.updated, stored.unchanged, skipped, notes))


def _failure(error: JobError, memory_mb: int) -> HTTPException:
    limits = {OUT_OF_MEMORY: f"{memory_mb:,} MB of memory", OUT_OF_TIME: f"{UPLOAD_LIMIT_S // 60} minutes"}
    if limit := limits.get(error.details["error"]):
        return HTTPException(
            413, f"Reading the upload takes over {limit}. Split it, and send all of the parts."
        )
    if isinstance(error, OutageError):
        return HTTPException(503, _NOT_NOW, _LATER)
    return HTTPException(500, "Reading the upload failed on our side. Try carecast check on the file.")

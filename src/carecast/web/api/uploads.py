"""Keyed uploads. A body is a file, in any form that `carecast ingest` reads."""

from collections.abc import AsyncIterator, Mapping
from tempfile import NamedTemporaryFile
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.security import HTTPBearer

from carecast.errors import InputError, Option, worded
from carecast.tabular.options import ReadOptions, named_pairs
from carecast.tabular.sources import Origin, spooled
from carecast.web.api.coding import described, encoded
from carecast.web.api.schemas import Ingested
from carecast.web.live import Current, Live
from carecast.web.ops.auth import require_key
from carecast.web.settings import UPLOAD_BYTES

_KEY = HTTPBearer(scheme_name="key", description="From `carecast keys add`.", auto_error=False)
_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_DESCRIBED: dict[str, Any] = described(Ingested, None, 401, 413, 503) | {
    "openapi_extra": {"requestBody": {"required": True, "content": _FILE}}
}

_PARAMETERS = {"columns": "column", "outcomes": "outcome", "hospital": "hospital_id"}

router = APIRouter(
    tags=["Uploads"], dependencies=[Depends(_KEY), Depends(require_key)], max_body_size=UPLOAD_BYTES
)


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


async def _file(request: Request) -> AsyncIterator[list[Origin]]:
    """The body, in a private file that is gone when the request ends."""
    if request.headers.get("Content-Type", "").startswith("multipart/"):
        raise InputError("Send the file itself as the body, as curl --data-binary @FILE does.")
    with NamedTemporaryFile(prefix="carecast-") as spool:
        async for part in request.stream():
            spool.write(part)
        try:
            yield spooled(spool, "the upload")
        except InputError as error:
            raise InputError(in_query_terms(error.message)) from None


_Options = Annotated[ReadOptions, Depends(_options)]
_File = Annotated[list[Origin], Depends(_file, scope="function")]


@router.post("/series", **_DESCRIBED)
def series(
    live: Current,
    options: _Options,
    file: _File,
    metric: Literal["present", "waiting", "arrivals", "wait_min"] | None = None,
    hospital_id: Annotated[
        str | None, Query(description="The owner of a series with no such column.")
    ] = None,
    overwrite: Annotated[bool, Query(description="Also put back values that were since corrected.")] = False,
) -> Response:
    """Add published counts or waits. Sending a file again changes nothing."""
    return _ingest(
        live, "series", file, metric=metric, hospital=hospital_id, overwrite=overwrite, **options.keywords
    )


@router.post("/visits", **_DESCRIBED)
def visits(live: Current, options: _Options, file: _File) -> Response:
    """Add an export of visits. Exports may overlap: a later row updates the same visit."""
    return _ingest(live, "visits", file, **options.keywords)


def _ingest(live: Live, kind: str, file: list[Origin], **options: Any) -> Response:
    total = Ingested()
    for part in live.workspace.ingest(kind, file, warn=False, **options):
        total.added += part.added
        total.updated += part.updated
        total.unchanged += part.unchanged
        for reason, rows in part.report.rejected.items():
            total.skipped[in_query_terms(reason)] = total.skipped.get(in_query_terms(reason), 0) + rows
        total.notes += map(in_query_terms, part.report.notes)
    live.keep_up()
    return encoded(total)

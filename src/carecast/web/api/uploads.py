"""Keyed uploads. A body is a file, in any form that `carecast ingest` reads."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from tempfile import NamedTemporaryFile
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.security import HTTPBearer

from carecast.errors import InputError, Option, worded
from carecast.pipeline import ingest
from carecast.tabular.options import ReadOptions, Report, named_pairs
from carecast.tabular.sources import Origin, spooled
from carecast.times import moment
from carecast.web.api.coding import described, encoded
from carecast.web.api.schemas import Ingested
from carecast.web.live import Current
from carecast.web.ops.auth import require_key
from carecast.web.settings import UPLOAD_BYTES

_KEY = HTTPBearer(scheme_name="key", description="From `carecast keys add`.", auto_error=False)
_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_DESCRIBED: dict[str, Any] = described(Ingested, None, 401, 413, 503) | {
    "openapi_extra": {"requestBody": {"required": True, "content": _FILE}}
}

_OPTION = re.compile(
    r"--(column|where|timezone|date-order|decimal|encoding|sheet|metric|hospital|ignore-offset|no-header|overwrite)"
    r'(?: "([^"]*)"| (\w+=[\w+]+|dmy|mdy|ymd|present|arrivals)\b)?'
)
_RENAMED = {
    "hospital": "hospital_id=",
    "ignore-offset": "ignore_offset=true",
    "no-header": "header=false",
    "overwrite": "overwrite=true",
}

router = APIRouter(
    tags=["Uploads"], dependencies=[Depends(_KEY), Depends(require_key)], max_body_size=UPLOAD_BYTES
)


def in_query_terms(text: str) -> str:
    """The readers' advice names options of the command line. Here they are parameters.

    >>> in_query_terms('Add its column with --column "time=DATE+HOUR", or pass --no-header.')
    'Add its column with ?column=time=DATE%2BHOUR, or pass ?header=false.'
    """

    def parameter(found: re.Match[str]) -> str:
        name = _RENAMED.get(found[1], found[1].replace("-", "_") + "=")
        return f"?{name}{quote(found[2] or found[3] or '', safe='=,')}"

    return _OPTION.sub(parameter, worded(text, _as_parameter))


def _as_parameter(option: Option) -> str:
    name, value = "column" if option.name == "columns" else option.name, option.value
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
    total, now = Ingested(), moment(None, live.workspace.zone)
    for done in ingest.series(live.workspace, file, options, now, metric, hospital_id, overwrite=overwrite):
        _add(total, done.added, done.corrected, done.unchanged, done.report, {}, [])
    live.keep_up()
    return encoded(total)


@router.post("/visits", **_DESCRIBED)
def visits(live: Current, options: _Options, file: _File) -> Response:
    """Add an export of visits. Exports may overlap: a later row updates the same visit."""
    total = Ingested()
    for report, done in ingest.visits(live.workspace, file, options):
        _add(total, done.added, done.updated, done.unchanged, report, done.skipped, done.notes)
    live.keep_up()
    return encoded(total)


def _add(
    total: Ingested,
    added: int,
    updated: int,
    unchanged: int,
    report: Report,
    skipped: Mapping[str, int],
    notes: list[str],
) -> None:
    total.added += added
    total.updated += updated
    total.unchanged += unchanged
    for reason, rows in (report.rejected + Counter(skipped)).items():
        reason = in_query_terms(reason)
        total.skipped[reason] = total.skipped.get(reason, 0) + rows
    total.notes += map(in_query_terms, report.notes + notes)

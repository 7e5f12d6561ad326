"""Read and write JSON with msgspec, and describe the same classes to OpenAPI."""

from typing import Any, TypeVar

import msgspec
from fastapi import Request, Response

from carecast.errors import InputError
from carecast.web.api.schemas import Problem

Query = TypeVar("Query")

COMPONENTS: dict[str, Any] = {}
"""The schema of every class that a route has been described with."""

_REFUSALS = {
    401: "No valid key was sent.",
    403: "The key lacks the role, or the hospital.",
    404: "There is no such hospital.",
    413: "The body is too large, or needs too much memory or time to read.",
    422: "The request is not valid. `detail` says why.",
    429: "Too many requests. `Retry-After` says how long to wait.",
    503: "The workspace is busy or cannot be reached.",
}


async def decoded(request: Request, kind: type[Query]) -> Query:
    try:
        return msgspec.json.decode(await request.body(), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"The body is not the JSON that is expected. {error}.".replace("`$.", "`")) from None


def encoded(answer: object) -> Response:
    return Response(msgspec.json.encode(answer), media_type="application/json")


def described(answer: type, query: type | None = None, *refusals: int) -> dict[str, Any]:
    """A route's keyword arguments: what it answers, what it takes, and the statuses with which it may refuse."""
    responses = {200: {"description": "The answer.", "content": _content(answer)}}
    for status in sorted({*refusals, 422, 429, *([413] if query else [])}):
        content: dict[str, Any] = _content(Problem) | ({"text/plain": {}} if status == 413 else {})
        responses[status] = {"description": _REFUSALS[status], "content": content}
    body = {"requestBody": {"required": True, "content": _content(query)}} if query else {}
    return {"responses": responses, "openapi_extra": body}


def _content(kind: type) -> dict[str, Any]:
    (schema,), components = msgspec.json.schema_components([kind], ref_template="#/components/schemas/{name}")
    COMPONENTS.update(components)
    return {"application/json": {"schema": schema}}

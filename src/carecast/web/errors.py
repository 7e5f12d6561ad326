"""How a request is refused: in JSON for programs, and with a page for people."""

import msgspec
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from carecast.errors import InputError, NotAllowedError, WorkspaceBusyError
from carecast.recommend.safety import opening
from carecast.recommend.wording import sentences
from carecast.web.api import PREFIX
from carecast.web.api.schemas import Problem
from carecast.web.ops.auth import HOME
from carecast.web.ops.problems import problem_page
from carecast.web.patients import embed, error_page


async def refusal(request: Request, error: Exception) -> Response:
    status, detail, headers = _explain(error)
    path, only = request.scope["path"], request.app.state.only
    if path.startswith(PREFIX):
        guidance = sentences(opening(request.app.state.live.workspace.region, False))
        response = Response(msgspec.json.encode(Problem(detail, guidance)), status, None, "application/json")
    elif only == "console" or (only is None and f"{path}/".startswith(f"{HOME}/")):
        response = problem_page(request, status, detail)
    elif path.startswith(embed.PREFIX):
        response = embed.framed_page(request, status)
    else:
        response = error_page(request, status)
    response.headers.update(headers)
    return response


def _explain(error: Exception) -> tuple[int, str, dict[str, str]]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail, dict(error.headers or {})
    if isinstance(error, RequestValidationError):
        return 422, " ".join(f"{each['loc'][-1]}: {each['msg']}." for each in error.errors()), {}
    if isinstance(error, InputError):
        return 403 if isinstance(error, NotAllowedError) else 422, str(error), {}
    # These messages name files of the server.
    if isinstance(error, WorkspaceBusyError):
        return 503, "Another writer holds the workspace. Nothing was changed.", {"Retry-After": "60"}
    return 503, "The workspace cannot be used now. Nothing was changed.", {"Retry-After": "60"}

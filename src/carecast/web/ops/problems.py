"""The console's page for what went wrong."""

from fastapi import Request, Response

from carecast.web.pages import render

_TITLES = {
    403: "Not allowed",
    404: "Not found",
    429: "Too many requests",
    500: "Something went wrong",
    503: "This needs mending",
}


def problem_page(request: Request, status: int, problem: str) -> Response:
    """It needs no data, since the data may be what failed."""
    title = _TITLES.get(status, "That request could not be understood")
    response = render(request, "ops/problem.html", status, title=title, problem=problem)
    response.headers["Cache-Control"] = "no-store"
    return response

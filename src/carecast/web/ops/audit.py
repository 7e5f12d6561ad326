"""The audit record, a page at a time."""

from itertools import islice
from typing import Annotated, get_args

from fastapi import Query, Request, Response

from carecast.web.access import Holder
from carecast.web.pages import render
from carecast.workspace.audit import Action

PAGE_ROWS = 100


def audit(
    request: Request,
    holder: Holder,
    action: str = "",
    who: str = "",
    page: Annotated[int, Query(ge=1, le=1_000_000)] = 1,
) -> Response:
    workspace = request.app.state.live.workspace
    found = workspace.audit.events(action or None, who.strip() or None, holder.hospitals)
    events = list(islice(found, (page - 1) * PAGE_ROWS, page * PAGE_ROWS + 1))
    return render(
        request,
        "ops/audit.html",
        events=events[:PAGE_ROWS],
        more=len(events) > PAGE_ROWS,
        page=page,
        zone=workspace.zone,
        actions=get_args(Action),
        filters={"action": action, "who": who},
    )

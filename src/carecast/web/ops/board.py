"""The live board: every hospital in a line, and one on a page of its own."""

from typing import Annotated, Any

from fastapi import HTTPException, Query, Request, Response

from carecast.boards import wording
from carecast.boards.board import BoardSettings
from carecast.boards.tables import Board
from carecast.web.access import Holder
from carecast.web.live import Current, Live
from carecast.web.pages import render
from carecast.workspace.access import Key

_FreeBeds = Annotated[str, Query(pattern=r"^[0-9]{0,4}$")]
_Clock = Annotated[str, Query(pattern=r"^(([01][0-9]|2[0-3]):[0-5][0-9])?$")]
"""Text, since a form sends an empty box too."""


def boards(request: Request, live: Current, holder: Holder, wall: bool = False) -> Response:
    return _page(request, live, "ops/boards.html", wall, boards=boards_of(live, holder, predict=False))


def board(
    request: Request,
    live: Current,
    hospital_id: str,
    wall: bool = False,
    free_beds: _FreeBeds = "",
    by: _Clock = "",
) -> Response:
    if hospital_id not in live.published.positions:
        raise HTTPException(404, "No hospital has this id, or it is retired.")
    (own,) = live.workspace.boards([hospital_id], live.now())
    beds = live.workspace.beds(
        hospital_id, now=live.now(), by=by or None, free_beds=int(free_beds) if free_beds else None
    )
    return _page(
        request, live, "ops/board.html", wall, board=own, beds=beds.to_dicts(), free_beds=free_beds, by=by
    )


def boards_of(live: Live, key: Key, predict: bool) -> list[Board]:
    """Of the key's hospitals that have a visit log."""
    ids = None if key.hospitals is None else [id_ for id_ in live.published.positions if key.covers(id_)]
    return [each for each in live.workspace.boards(ids, live.now(), predict=predict) if each.state != "none"]


def _page(request: Request, live: Live, template: str, wall: bool, **context: Any) -> Response:
    return render(
        request,
        template,
        now=live.now(),
        wall=wall,
        names={hospital.id: hospital.name for hospital in live.published.snapshot.hospitals},
        soon_min=live.workspace.settings(BoardSettings).soon_min,
        wording=wording,
        **context,
    )

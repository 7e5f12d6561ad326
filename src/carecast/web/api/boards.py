"""Who is in each department now."""

from fastapi import APIRouter, Response

from carecast.web.access import Holder
from carecast.web.api import schemas
from carecast.web.api.coding import described, encoded
from carecast.web.api.hospitals import answered, position_of
from carecast.web.live import Current
from carecast.web.ops.board import boards_of

router = APIRouter(tags=["Hospitals"])


@router.get("/board", **described(schemas.BoardList, None, 401, 403, 404, 503))
def board(live: Current, holder: Holder, hospital_id: str | None = None) -> Response:
    """The live board of one hospital, or of each that has a visit log. It needs a `view` key."""
    if hospital_id is None:
        return encoded(schemas.BoardList(boards_of(live, holder, predict=True), **answered(live)))
    position_of(live.published, hospital_id)
    return encoded(schemas.BoardList(live.workspace.boards([hospital_id], live.now()), **answered(live)))

"""One hospital's wait, as a small page that its own website may put in a frame. It has no form, script or cookie."""

from fastapi import APIRouter, HTTPException, Request, Response

from carecast.recommend.safety import opening
from carecast.web.live import Current
from carecast.web.pages import render
from carecast.web.patients.page import words_for
from carecast.web.patients.standing import Standing, standings

PREFIX = "/embed/"
_REFRESH_S = 120

router = APIRouter()


@router.get(PREFIX + "{hospital_id:path}")
async def embed(request: Request, live: Current, hospital_id: str) -> Response:
    published = live.published
    if (position := published.offered.get(hospital_id)) is None:
        raise HTTPException(404)
    (standing,) = standings(published, live.now(), [position])
    return framed_page(request, 200, standing=standing)


def framed_page(request: Request, status: int, standing: Standing | None = None) -> Response:
    """Without `standing` it is the error page. Either says whom to call, and loads itself again."""
    live, words = request.app.state.live, words_for(request)
    response = render(
        request,
        "patients/embed.html",
        status,
        words.language,
        words=words,
        standing=standing,
        code=status,
        call=opening(live.workspace.region, False)[0],
        settings=live.settings,
    )
    response.headers.update({"Refresh": str(_REFRESH_S), "Vary": "Accept-Language, Cookie"})
    return response

"""What every public page has: the visitor's language, and whom to call."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse

from carecast.recommend.safety import danger_signs, is_emergency, opening
from carecast.recommend.services import GENERAL, service_name
from carecast.web.language import LANGUAGES, PageLanguage, choose_language
from carecast.web.pages import render
from carecast.web.patients.maps import map_app_url
from carecast.web.patients.words import Words

_YEAR_S = 365 * 86_400


def words_for(request: Request) -> Words:
    chosen = request.query_params.get("lang") or request.cookies.get("lang")
    language = choose_language(chosen, request.headers.get("accept-language", ""))
    return Words(language, request.app.state.live.now())


def need_query(need: str) -> str:
    """In the service's one spelling, so that nothing that a patient typed is remembered with a card."""
    return "" if (service := service_name(need or GENERAL)) == GENERAL else urlencode({"need": service})


def page(request: Request, name: str, status: int = 200, **context: Any) -> HTMLResponse:
    live, words = request.app.state.live, words_for(request)
    trip = context.setdefault("trip", None)
    need = context.setdefault("need", trip.need if trip else GENERAL)
    emergency = is_emergency(need, False)
    response = render(
        request,
        f"patients/{name}.html",
        status,
        words.language,
        words=words,
        languages=LANGUAGES.values(),
        emergency=emergency,
        need_query=need_query(need),
        call=opening(live.workspace.region, emergency)[0],
        signs=danger_signs(need),
        map_app_url=map_app_url,
        settings=live.settings,
        **context,
    )
    return _sent(request, response, words.language)


def kept_page(request: Request, name: str, context: Callable[[], dict[str, Any]]) -> HTMLResponse:
    """For a page that is the same for everyone who reads one language."""
    language = words_for(request).language
    body = request.app.state.live.kept((name, language), lambda: page(request, name, **context()).body)
    return as_page(request, body, language)


def as_page(request: Request, body: str | bytes, language: PageLanguage) -> HTMLResponse:
    return _sent(request, HTMLResponse(body, headers={"Content-Language": language.tag}), language)


def _sent(request: Request, response: HTMLResponse, language: PageLanguage) -> HTMLResponse:
    # Without "no-store", the back button shows the list again and does not ask to send the form again.
    response.headers["Cache-Control"] = "private, no-cache"
    # A posted page that varied by cookie would be lost to the back button once the language switch had set one.
    if request.method != "POST":
        response.headers["Vary"] = "Accept-Language, Cookie"
    if request.query_params.get("lang") in LANGUAGES:
        response.set_cookie("lang", language.code, _YEAR_S, httponly=True)
    return response


def error_page(request: Request, status: int) -> HTMLResponse:
    """It needs no data, so that it can still say whom to call when the data is what failed."""
    return page(request, "error", status, code=status)

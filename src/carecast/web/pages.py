"""Pages from templates. All text is escaped."""

from functools import cache, lru_cache
from importlib.resources import files
from typing import Any
from urllib.parse import quote
from zlib import crc32

from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.runtime import Context
from starlette.requests import Request
from starlette.responses import HTMLResponse

from carecast.times import clock_text
from carecast.web.language import ENGLISH, PageLanguage


@cache
def static_url(name: str) -> str:
    """It changes with the file, so that no browser keeps an old copy after an upgrade."""
    return f"/static/{name}?v={crc32((files('carecast.web') / 'static' / name).read_bytes()):x}"


@lru_cache(maxsize=8192)
def hospital_url(hospital_id: str) -> str:
    return f"/hospitals/{quote(hospital_id, safe='')}"


class _Context(Context):
    def call(
        self, function: Any, /, *args: Any, _loop_vars: Any = None, _block_vars: Any = None, **named: Any
    ) -> Any:
        """Jinja asks each callable whether it wants the context. None here does, and a page calls hundreds."""
        return function(*args, **named)


_templates = Environment(
    loader=PackageLoader("carecast.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.context_class = _Context
_templates.globals.update(static_url=static_url, hospital_url=hospital_url, clock_text=clock_text)


@cache
def macros(template: str, language: PageLanguage) -> Any:
    """Those of a template, as its attributes."""
    return _templates.get_template(template).make_module({"_": language.say})


def render(
    request: Request, template: str, status: int = 200, language: PageLanguage = ENGLISH, **context: Any
) -> HTMLResponse:
    """Besides `context`, a template gets `request`, `site_title`, `region`, `language` and `_` to translate.

    In the console, `visitor` is the session, and `limited` the hospitals of a key that is not for all.
    """
    live = request.app.state.live
    page = _templates.get_template(template).render(
        {"site_title": live.settings.title, "region": live.workspace.region, **context},
        request=request,
        visitor=getattr(request.state, "visitor", None),
        limited=key.hospitals if (key := getattr(request.state, "key", None)) else None,
        has_patients_site=request.app.state.only != "console",
        language=language,
        _=language.say,
    )
    return HTMLResponse(page, status, {"Content-Language": language.tag})

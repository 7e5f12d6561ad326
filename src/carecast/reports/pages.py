"""Reports as single HTML files that need nothing else.

A report's template starts with `{% extends "report.html" %}` and fills `{% block body %}`. It is given `title`
and `verdict`, the plain sentence that opens the page. `{% from "parts.html" import table, plot %}` gives
`table(header, rows)` and `plot(svg, caption)`. All text is escaped.
"""

import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from carecast.errors import InputError
from carecast.files import replacing

if TYPE_CHECKING:
    from jinja2 import Environment


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    return Environment(
        loader=PackageLoader("carecast.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def check_page_path(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError("A report's name must end in .html.", source=path)


def write_page(
    path: str | os.PathLike[str], template: str, *, title: str, verdict: str, **values: Any
) -> None:
    check_page_path(path)
    page = _environment().get_template(template).render(title=title, verdict=verdict, **values)
    with replacing(path) as scratch:
        scratch.write_text(page, "utf-8")

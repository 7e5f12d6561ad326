"""Reports as single HTML files that need nothing else.

A report's template starts with `{% extends "report.html" %}` and fills `{% block body %}`. It is given `title`
and `verdict`, the plain sentence that opens the page. `{% from "parts.html" import table, plot %}` gives
`table(header, rows)` and `plot(svg, caption)`. All text is escaped.
"""

from functools import cache
from typing import TYPE_CHECKING, Any

from carecast.files import FilePath, check_output, replacing

if TYPE_CHECKING:
    from jinja2 import Environment

PAGE_FORMATS = (".html", ".htm")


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


def rendered(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


def write_page(path: FilePath, template: str, *, title: str, verdict: str, **values: Any) -> None:
    check_output(path, endings=PAGE_FORMATS)
    page = rendered(template, title=title, verdict=verdict, **values)
    with replacing(path) as scratch:
        scratch.write_text(page, "utf-8")

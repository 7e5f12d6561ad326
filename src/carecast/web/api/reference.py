"""The OpenAPI document, and a page that is drawn from it with no script and no other host."""

from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.openapi.utils import get_openapi

from carecast.hospitals import Hospital
from carecast.web.api import PREFIX, sending
from carecast.web.api.coding import COMPONENTS, encoded
from carecast.web.pages import render
from carecast.web.settings import BODY_BYTES, UPLOAD_BYTES

_ABOUT = (
    "How crowded each hospital is, and where a patient will be seen soonest. Times are ISO 8601, and what is "
    f"unknown is null. A body may have {BODY_BYTES >> 10} KiB, and an upload {UPLOAD_BYTES >> 20} MiB."
)

router = APIRouter(include_in_schema=False)


@router.get("/openapi.json")
@router.get("/api/v1/openapi.json")
def document(request: Request) -> Response:
    return encoded(_document(request.app))


@router.get("/docs")
def page(request: Request) -> Response:
    hospital = _example(request.app)
    here = {
        "lat": hospital.lat and round(hospital.lat + 0.002, 3),
        "lon": hospital.lon and round(hospital.lon, 3),
        "mode": "car",
    }
    examples = {
        "RecommendationQuery": here | {"limit": 3},
        "RouteQuery": here | {"hospital_id": hospital.id},
        "PlaceQuery": {"query": "station"},
    }
    return render(
        request, "api.html", api=_document(request.app), examples=examples, hospital=hospital, sending=sending
    )


def _example(app: FastAPI) -> Hospital:
    """These pages are public, so they name only a hospital that is."""
    offered = (each for each in app.state.live.published.snapshot.hospitals if each.offered)
    return next(offered, Hospital(id="ID", name=""))


def _document(app: FastAPI) -> dict[str, Any]:
    if app.openapi_schema is None:
        made = get_openapi(
            title="carecast", version=version("carecast"), description=_ABOUT, routes=app.routes
        )
        made.setdefault("components", {})["schemas"] = COMPONENTS
        for kind in sending.COLUMNS:
            if upload := made["paths"].get(f"{PREFIX}/{kind}"):
                _describe_file(upload["post"]["requestBody"], kind, _example(app).id)
        app.openapi_schema = made
    return app.openapi_schema


def _describe_file(body: dict[str, Any], kind: str, hospital_id: str) -> None:
    columns = "\n".join(f"- `{name}`: {meaning}" for name, meaning in sending.COLUMNS[kind].items())
    shown = [f"In {each.title}:\n\n```\n{each.body}\n```" for each in sending.examples(hospital_id)[kind]]
    body["description"] = "\n\n".join(
        [sending.FORMATS, columns, sending.TIMES, sending.ANSWERS, sending.KEYS, *shown]
    )

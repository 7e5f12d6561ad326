"""/health and /metrics. Neither says anything of a patient or of a count."""

from collections.abc import Iterator

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Histogram,
    Metric,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from carecast.web.live import Current, Live
from carecast.workspace.feed_ages import feed_ages_s

_BUCKETS_S = (0.002, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10)

router = APIRouter(tags=["Monitoring"])


class Meters(Collector):
    def __init__(self, live: Live) -> None:
        self._live, self.registry = live, CollectorRegistry()
        self._requests = Histogram(
            "carecast_request_seconds",
            "Time to answer, by route and status",
            ["route", "status"],
            buckets=_BUCKETS_S,
            registry=self.registry,
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def note(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).observe(seconds)

    def collect(self) -> Iterator[Metric]:
        live, snapshot = self._live, self._live.published.snapshot
        yield GaugeMetricFamily("carecast_workspace_readable", "0 while it cannot be read", not live.failing)
        hospitals = GaugeMetricFamily("carecast_hospitals", "By the state of their data", labels=["data"])
        for state, count in _freshness(live).items():
            hospitals.add_metric([state], count)
        yield hospitals
        ages = feed_ages_s(snapshot, live.now())
        by_metric = GaugeMetricFamily(
            "carecast_feed_age_seconds",
            "Of one metric's readings, at the hospitals that have it",
            labels=["metric"],
        )
        for metric, age_s in ages.by_metric.items():
            by_metric.add_metric([metric], age_s)
        yield by_metric
        yield GaugeMetricFamily(
            "carecast_reading_age_seconds",
            "One hospital in ten has had no believed reading for this long, closed hours aside; NaN if none",
            ages.overall,
        )


@router.get("/health", responses={503: {"description": "The workspace cannot be read."}})
def health(live: Current) -> Response:
    """Whether the workspace can be read, and how many hospitals have fresh, stale, frozen or no data."""
    body = {"status": "failing" if live.failing else "ok", "hospitals": _freshness(live)}
    return JSONResponse(body, 503 if live.failing else 200)


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(request: Request) -> Response:
    """Request times, the state of the feeds and the process's memory, for Prometheus."""
    return Response(generate_latest(request.app.state.meters.registry), media_type=CONTENT_TYPE_LATEST)


def _freshness(live: Live) -> dict[str, int]:
    published, now = live.published, live.now()
    states = [published.conditions(position, now).freshness for position in published.positions.values()]
    return {state: states.count(state) for state in ("fresh", "stale", "frozen", "none")}

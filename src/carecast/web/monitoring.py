"""/health and /metrics. Neither says anything of a patient or of a count."""

import threading
from collections.abc import Iterator

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Histogram,
    Metric,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from carecast.times import QUARTER_S
from carecast.web.live import Current, Live
from carecast.workspace.feed_ages import feed_ages_s

_BUCKETS_S = (0.002, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10)
_PERSONAL_UPLOADS = ("/visits", "/pings")

router = APIRouter(tags=["Monitoring"])


class Meters(Collector):
    def __init__(self, live: Live) -> None:
        disable_created_metrics()  # Each would give the moment of its route's first request.
        self._live, self.registry = live, CollectorRegistry()
        self._requests = Histogram(
            "carecast_request_seconds",
            "Time to answer, by route and status",
            ["route", "status"],
            buckets=_BUCKETS_S,
            registry=self.registry,
        )
        self._process = ProcessCollector(registry=None)
        self._step, self._process_then = self._step_now(), list(self._process.collect())
        self._uploads: list[tuple[str, int, float]] = []
        self._turning = threading.Lock()
        self.registry.register(self)

    def note(self, route: str, status: int, seconds: float) -> None:
        if route.endswith(_PERSONAL_UPLOADS):
            with self._turning:
                self._turn()
                self._uploads.append((route, status, seconds))
        else:
            self._requests.labels(route, status).observe(seconds)

    def exposition(self) -> bytes:
        with self._turning:
            self._turn()
        return generate_latest(self.registry)

    def _step_now(self) -> float:
        return self._live.now().timestamp() // QUARTER_S

    def _turn(self) -> None:
        """An upload, and the work that it causes, may be one patient's event. So they show only after the next mark."""
        if (step := self._step_now()) != self._step:
            self._step, self._process_then = step, list(self._process.collect())
            for route, status, seconds in self._uploads:
                self._requests.labels(route, status).observe(seconds)
            self._uploads.clear()

    def collect(self) -> Iterator[Metric]:
        live, snapshot = self._live, self._live.published.snapshot
        yield from self._process_then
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
    return Response(request.app.state.meters.exposition(), media_type=CONTENT_TYPE_LATEST)


def _freshness(live: Live) -> dict[str, int]:
    published, now = live.published, live.now()
    states = [published.conditions(position, now).freshness for position in published.positions.values()]
    return {state: states.count(state) for state in ("fresh", "stale", "frozen", "none")}

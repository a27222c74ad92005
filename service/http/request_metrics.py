"""The service's own Prometheus metrics, summed over the workers of one server."""

import os
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class RequestMetrics:
    """The metrics of requests: their durations by route and status, and unrecorded predictions."""

    def __init__(self, model: str, version: str) -> None:
        self._labels = model, version
        self._registry = CollectorRegistry()
        own: CollectorRegistry | None = self._registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
            own = None
        self._duration = Histogram(
            "evenhand_http_request_duration_seconds",
            "Time from a request's headers to its answer. Status 503 is shed load.",
            ("model", "version", "route", "status"),
            buckets=BUCKETS,
            registry=own,
        )
        self.unrecorded = Counter(
            "evenhand_unrecorded_predictions",
            "Predictions that were answered but that the ledger could not take.",
            ("model", "version"),
            registry=own,
        ).labels(*self._labels)
        self._series: dict[tuple[str, int], Histogram] = {}

    def start_at_zero(self, routes: Iterable[str]) -> None:
        """Create these routes' series, since `rate()` misses a rise that does not start at zero."""
        for route in routes:
            for status in (200, 500, 503):
                self._duration.labels(*self._labels, route, status)

    def observe(self, route: str, status: int, seconds: float) -> None:
        series = self._series.get((route, status))
        if series is None:
            series = self._duration.labels(*self._labels, route, status)
            self._series[route, status] = series
        series.observe(seconds)

    def exposition(self) -> bytes:
        return generate_latest(self._registry)

"""The server's own metrics. A request only adds to plain numbers, which a scrape then reads."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from stream_bandit.monitoring import Report, metrics_text
from stream_bandit.serving.source import Source

_PREFIX = "stream_bandit_serve_"
_BOUNDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)


class Metrics:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._requests: Counter[tuple[str, int]] = Counter()
        self._buckets: dict[str, list[int]] = defaultdict(lambda: [0] * (len(_BOUNDS) + 1))
        self._seconds: dict[str, float] = defaultdict(float)
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def note(self, route: str, status: int, seconds: float) -> None:
        """`route` is one of a fixed few, never a caller's text."""
        self._requests[route, status] += 1
        self._buckets[route][bisect_left(_BOUNDS, seconds)] += 1
        self._seconds[route] += seconds

    def text(self) -> bytes:
        report = self._source.report() or Report("", None)
        return metrics_text(report, self._registry.collect())

    def collect(self) -> Iterator[Metric]:
        requests = CounterMetricFamily(
            _PREFIX + "requests", "Requests answered.", labels=["route", "status"]
        )
        for (route, status), count in self._requests.items():
            requests.add_metric([route, str(status)], count)
        latency = HistogramMetricFamily(
            _PREFIX + "request_seconds", "From a request's headers to its answer.", labels=["route"]
        )
        for route, counts in self._buckets.items():
            buckets = zip([*map(str, _BOUNDS), "+Inf"], accumulate(counts), strict=True)
            latency.add_metric([route], list(buckets), self._seconds[route])
        yield from (requests, latency)

        now = self._source.health()
        for name, meaning, total in (
            ("logged_decisions", "Decisions that are stored.", now.logged),
            ("unlogged_decisions", "Decisions that could not be logged.", now.unlogged),
        ):
            yield CounterMetricFamily(_PREFIX + name, meaning, total)
        up = None if now.broker == "none" else now.broker == "up"
        for name, meaning, value in (
            ("waiting_decisions", "Decisions on their way to the log.", now.waiting),
            ("broker_up", "1 if the broker answers.", up),
            ("policy_version", "The snapshot that chooses.", now.policy),
            ("policy_age_seconds", "Since the learner was last heard from.", now.age),
            ("policy_pinned", "1 if a version is pinned.", now.pinned),
            ("optimism", "From +1 to -1, with the policy's age counted.", now.optimism),
        ):
            if value is not None:
                yield GaugeMetricFamily(_PREFIX + name, meaning, value)

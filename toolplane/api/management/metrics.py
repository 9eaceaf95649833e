"""Prometheus metrics. They come from the control database, so any worker gives the figures of all."""

from collections.abc import Iterator
from itertools import accumulate

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from rest_framework.request import Request

from cachegov.models import FlushIntent, FlushJob, LatencyBucket, Rollup
from cachegov.stats import rollups
from cachegov.stats.totals import Stats
from toolplane.api.management.views import ManagementView


class MetricsView(ManagementView):
    audit_action, scope = "metrics", "metrics"

    @extend_schema(operation_id="metrics", responses={(200, "text/plain"): str})
    def get(self, request: Request) -> HttpResponse:
        """Prometheus metrics"""
        return HttpResponse(
            generate_latest(_Installation(self.runtime.operations.statistics.current())),
            content_type=CONTENT_TYPE_LATEST,
        )


class _Installation(Collector):
    def __init__(self, stats: Stats) -> None:
        self._stats = stats

    def collect(self) -> Iterator[Metric]:
        stats = self._stats
        totals = Rollup.objects.filter(span=rollups.ALL_TIME)
        calls = CounterMetricFamily("toolplane_calls", "Tool calls.", labels=["outcome"])
        for outcome, count in stats.calls.items():
            calls.add_metric([outcome], count)
        by_tool = CounterMetricFamily(
            "toolplane_tool_calls", "Calls of each tool.", labels=["module", "tool", "outcome"]
        )
        for *labels, count in totals.exclude(tool="").values_list("module", "tool", "outcome", "calls"):
            by_tool.add_metric(labels, count)
        overall = list(totals.filter(tool=""))
        saved = sum(row.saved_micros for row in overall if row.outcome in ("hit", "coalesced")) / 1e6
        yield from (calls, by_tool, _durations(overall))
        yield CounterMetricFamily("toolplane_saved_seconds", "Source time that reuse has saved.", saved)

        gauges = {
            "cache_up": ("Whether the cache's backend answers.", stats.usage is not None),
            "workers": ("Serving processes.", len(stats.workers)),
            "waiting_calls": ("Calls that wait for a source.", sum(worker.waiting for worker in stats.workers)),
            "audit_backlog_bytes": ("Spooled records not yet loaded.", sum(w.spool_bytes for w in stats.workers)),
            "flush_jobs": ("Flushes that are still deleting.", FlushJob.objects.filter(finished_at=None).count()),
            "flush_intents": ("Writes under way, or of unknown outcome.", FlushIntent.objects.count()),
        }
        if stats.usage:
            gauges["cache_entries"] = "Stored entries.", stats.usage.entries
            gauges["cache_bytes"] = "Size of the stored entries.", stats.usage.bytes
            yield CounterMetricFamily("toolplane_cache_evictions", "Entries dropped for room.", stats.usage.evictions)
        for name, (description, value) in gauges.items():
            yield GaugeMetricFamily(f"toolplane_{name}", description, float(value))


def _durations(overall: list[Rollup]) -> Metric:
    histogram = HistogramMetricFamily("toolplane_call_duration_seconds", "Time to answer a call.", labels=["outcome"])
    counts = {(row.outcome, row.bucket): row.calls for row in LatencyBucket.objects.all()}
    bounds = [str(bound / 1e6) for bound in rollups.LATENCY_BOUNDS] + ["+Inf"]
    for row in overall:
        running = accumulate(counts.get((row.outcome, bucket), 0) for bucket in range(len(bounds)))
        histogram.add_metric([row.outcome], list(zip(bounds, running, strict=True)), row.micros / 1e6)
    return histogram

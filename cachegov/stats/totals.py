"""The cache's figures, for all running servers together."""

from dataclasses import dataclass
from typing import Any

from django.conf import settings

from cachegov.backend import backend
from cachegov.models import Rollup, Worker
from cachegov.stats import rollups
from cachegov.stats.workers import live_workers, roll_call
from cachegov.store.base import StoreUnavailable, Usage


@dataclass(frozen=True, slots=True)
class Stats:
    backend: str
    # None if Redis cannot be reached.
    usage: Usage | None
    # Tool calls since the installation began, by outcome.
    calls: dict[str, int]
    workers: list[Worker]

    def document(self) -> dict[str, Any]:
        usage = self.usage or Usage(0, 0, 0, 0)
        figures = {
            "exactKeys": usage.entries,
            "redisMemory": f"{usage.backend_bytes / 2**20:.2f}M" if self.backend == "redis" and self.usage else "",
            "backend": self.backend,
            "bytes": usage.bytes,
            "hits": self.calls["hit"],
            "misses": self.calls["miss"],
            "coalesced": self.calls["coalesced"],
            "bypassed": self.calls["bypass"],
            "errors": self.calls["error"],
            "refused": self.calls["refused"],
            "evictions": usage.evictions,
            "estimated": usage.estimated,
            "workers": len(self.workers),
        }
        return {
            "apiVersion": "v1",
            "kind": "CacheStats",
            "status": "active" if self.usage else "unreachable",
            "stats": figures,
        }


def current_stats() -> Stats:
    """Up to date with every request that has been answered."""
    roll_call()
    rollups.fold()
    return reported_stats()


def reported_stats() -> Stats:
    """As of the workers' last reports and the last roll-up."""
    workers = list(live_workers().order_by("host", "pid"))
    totals = Rollup.objects.filter(span=rollups.ALL_TIME, tenant="", tool="", module="")
    calls = dict.fromkeys(rollups.OUTCOMES, 0) | dict(totals.values_list("outcome", "calls"))
    return Stats("redis" if settings.REDIS_URL else "memory", _usage(workers), calls, workers)


def _usage(workers: list[Worker]) -> Usage | None:
    if not settings.REDIS_URL:
        size = sum(worker.bytes for worker in workers)
        return Usage(sum(worker.entries for worker in workers), size, sum(worker.evictions for worker in workers), size)
    try:
        return backend().store.usage()
    except StoreUnavailable:
        return None

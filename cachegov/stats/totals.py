"""The cache's figures, for all running servers together."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cachegov.models import Rollup, Worker
from cachegov.stats import rollups
from cachegov.stats.workers import live_workers
from cachegov.store.base import Store, StoreUnavailable, Usage
from tools.concurrency import Portal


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


class Statistics:
    """Its methods block, so call them from a thread."""

    def __init__(self, portal: Portal, store: Store, roll_call: Callable[[], None]) -> None:
        self._portal, self._store, self._roll_call = portal, store, roll_call

    def current(self) -> Stats:
        """Up to date with every request that has been answered."""
        self._roll_call()
        rollups.fold()
        return self.reported()

    def reported(self) -> Stats:
        """As of the workers' last reports and the last roll-up."""
        workers = list(live_workers().order_by("host", "pid"))
        totals = Rollup.objects.filter(span=rollups.ALL_TIME, tenant="", tool="", module="")
        calls = dict.fromkeys(rollups.OUTCOMES, 0) | dict(totals.values_list("outcome", "calls"))
        return Stats(self._store.backend, self._usage(workers), calls, workers)

    def _usage(self, workers: list[Worker]) -> Usage | None:
        if self._store.backend == "memory":
            size = sum(worker.bytes for worker in workers)
            return Usage(sum(each.entries for each in workers), size, sum(each.evictions for each in workers), size)
        try:
            return self._portal.run(self._store.usage())
        except StoreUnavailable:
            return None

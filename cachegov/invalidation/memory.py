"""Sweeps a worker's own LRU of orphans and expired entries, since no other process can reach it."""

import threading
from collections import Counter
from time import monotonic

from django.db.models import F

from cachegov.invalidation.sweep import FlushTarget, Sweeper
from cachegov.keys.fingerprint import Label
from cachegov.keys.stamps import TOOL_TOPIC
from cachegov.models import FlushJob
from cachegov.stats.workers import ROLL_CALL
from cachegov.store.memory import MemoryStore
from tools.control.state import Touched

JOB_TOPIC = "flush-job:"
ANYTHING = "*"
EXPIRY_SECONDS = 5.0
# Under a stream of changes, sweeping takes about one part in this many of the worker's time.
RESTRAINT = 100


class MemorySweeper:
    def __init__(self, sweeper: Sweeper, store: MemoryStore) -> None:
        self._sweeper, self._store = sweeper, store
        sweeper.state.listeners.append(self._notice)
        # Held from a flush until its sweep, by whoever wants to know how much that flush deleted here.
        self.lock = threading.RLock()
        self._jobs: set[int] = set()
        # What has changed since the last sweep: only these tools' stamps, or else anything.
        self._tools: set[str] = set()
        self._rest_until = self._expire_at = 0.0

    def _notice(self, touched: Touched) -> None:
        self._tools.update(
            topic.removeprefix(TOOL_TOPIC) if topic.startswith(TOOL_TOPIC) else ANYTHING
            for topic in ([ANYTHING] if touched is None else touched)
            if topic != ROLL_CALL and not topic.startswith(JOB_TOPIC)
        )
        # After the tools, so that a sweep which takes a job also covers what it flushed.
        self._jobs.update(int(topic.removeprefix(JOB_TOPIC)) for topic in touched or () if topic.startswith(JOB_TOPIC))

    def sweep_if_due(self, *, now: bool = False) -> dict[int, int]:
        """Gives the number of entries deleted for each flush job."""
        with self.lock:
            began = monotonic()
            if not (now or self._jobs or began >= self._rest_until):
                return {}
            if now or began >= self._expire_at:
                self._sweeper.portal.run(self._store.drop_expired())
                self._expire_at = began + EXPIRY_SECONDS
            counts = self._sweep() if self._tools or self._jobs else {}
            self._rest_until = monotonic() + RESTRAINT * (monotonic() - began)
            return counts

    def _sweep(self) -> dict[int, int]:
        jobs, tools = set(self._jobs), set(self._tools)
        self._tools -= tools
        try:
            deleted: Counter[Label] = Counter()
            for _, labels in self._sweeper.sweep(FlushTarget(), tools=None if ANYTHING in tools else tools):
                deleted.update(labels)
        except BaseException:
            self._tools |= tools
            raise
        counts = {}
        # A job that arrived during the sweep gets its share, and stays for the next one.
        for job in FlushJob.objects.filter(pk__in=set(self._jobs)):
            selection = FlushTarget(job.tool, job.module, job.tenant)
            counts[job.pk] = sum(count for label, count in deleted.items() if selection.covers(label))
            FlushJob.objects.filter(pk=job.pk).update(deleted=F("deleted") + counts[job.pk])
        self._jobs -= jobs
        return counts

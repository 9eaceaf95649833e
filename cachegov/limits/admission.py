"""Bounds on running and waiting, so that no source or tenant can take a whole worker."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from tools.errors import Overloaded

T = TypeVar("T")
_Job = tuple[Future[Any], Callable[[], Any]]


class Seats:
    """A waiting request holds a thread. What one party may hold shrinks with what is left, so some always is."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.taken = 0
        self._lock = threading.Lock()
        self._held: Counter[str | tuple[str, str]] = Counter()

    @contextmanager
    def take(self, source: str, tenant: str) -> Iterator[None]:
        with self._lock:
            free = self.total - self.taken
            if self._held[source] >= 2 * free or self._held[source, tenant] >= 1.5 * free:
                raise Overloaded("Too many calls are waiting for this tool's source.")
            self._count(source, tenant, 1)
        try:
            yield
        finally:
            with self._lock:
                self._count(source, tenant, -1)

    def _count(self, source: str, tenant: str, step: int) -> None:
        self.taken += step
        self._held[source] += step
        self._held[source, tenant] += step


class SourcePool:
    """Runs one source's computations. Tenants take turns, and none gets more than three quarters of the places."""

    def __init__(self, name: str, limit: int) -> None:
        self.limit = limit
        self._tenant_limit = max(1, limit * 3 // 4)
        self._threads = ThreadPoolExecutor(limit, f"source-{name}")
        self._lock = threading.Lock()
        self._running: Counter[str] = Counter()
        self._busy = 0
        # A dictionary keeps its order, which is the order of turns.
        self._queues: dict[str, deque[_Job]] = {}

    def submit(self, tenant: str, work: Callable[[], T]) -> Future[T]:
        """Cancelling the future before it starts takes it out of the queue."""
        future: Future[T] = Future()
        with self._lock:
            queue = self._queues.setdefault(tenant, deque())
            while queue and queue[0][0].cancelled():
                queue.popleft()
            queue.append((future, work))
            self._dispatch()
        return future

    def _dispatch(self) -> None:
        while self._busy < self.limit:
            tenant = next((name for name in self._queues if self._running[name] < self._tenant_limit), None)
            if tenant is None:
                return
            queue = self._queues.pop(tenant)
            future, work = queue.popleft()
            if queue:
                self._queues[tenant] = queue
            if future.set_running_or_notify_cancel():
                self._busy += 1
                self._running[tenant] += 1
                self._threads.submit(self._run, tenant, future, work)

    def _run(self, tenant: str, future: Future[T], work: Callable[[], T]) -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)
        finally:
            with self._lock:
                self._busy -= 1
                self._running[tenant] -= 1
                self._dispatch()


class SourcePools:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pools: dict[str, SourcePool] = {}

    def get(self, source: str, limit: int) -> SourcePool:
        with self._lock:
            pool = self._pools.get(source)
            if pool is None or pool.limit != limit:
                pool = self._pools[source] = SourcePool(source, limit)
            return pool

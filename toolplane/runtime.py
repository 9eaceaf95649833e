"""Everything that a running gateway holds, made and ended in one place. Importing a module starts nothing."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal

from cachegov.audit.trail import AuditTrail
from cachegov.jobs.background import Background, attempt
from cachegov.operations import Operations
from cachegov.service import CacheService
from toolplane.pipeline import Pipeline
from tools.catalog.discovery import Discovery
from tools.concurrency import Portal
from tools.control.state import ControlState
from tools.execution.executor import Executor
from tools.execution.sources import Sources
from tools.http.client import HttpClient
from tools.identity.jwts import Verifier


class Runtime:
    """It belongs to the event loop on which it is made. Threads reach its coroutines through `portal`."""

    def __init__(self, *, serves: bool) -> None:
        """A runtime that `serves` is one of the installation's workers, and does its share of the background work."""
        self.portal = Portal()
        self.state = ControlState()
        self.trail = AuditTrail()
        # For plugins and identity providers. Each source has connections of its own.
        self._http = HttpClient()
        self.verifier = Verifier(self._http)
        self._sources = Sources(self.state)
        self._executor = Executor(self._sources, self._http)
        self.cache = CacheService(self.state, self._sources, self._executor)
        self.discovery = Discovery(self.state)
        self.pipeline = Pipeline(self.state, self.cache)
        self.operations = Operations(self.portal, self.state, self.trail, self.cache.store)
        self._background = Background(self.operations, self.cache.waiting) if serves else None

    async def start(self) -> None:
        if self._background:
            await asyncio.to_thread(self._background.start)

    async def close(self) -> None:
        """Sees sent writes through, and loads the audit spool. What cannot be loaded stays on disk for the next one."""
        await self.cache.finish_calls()
        if self._background:
            await asyncio.to_thread(self._background.stop)
        elif self.trail.spool.pending_bytes:
            await asyncio.to_thread(attempt, self.trail.drain)
        self.trail.spool.close()
        await self.cache.close()
        await self._sources.close()
        await self._http.close()
        self._executor.close()
        self.state.close()


@contextmanager
def running(*, serves: bool = False) -> Iterator[Runtime]:
    """For a program that has no event loop: a runtime on a loop and a thread of its own."""

    async def start() -> Runtime:
        runtime = Runtime(serves=serves)
        await runtime.start()
        return runtime

    with start_blocking_portal(name="event-loop") as loop:
        runtime = loop.call(start)
        try:
            yield runtime
        finally:
            loop.call(runtime.close)

"""Calls one PostgreSQL source. libpq blocks, so each running statement has a thread."""

import asyncio
import threading
from functools import partial

from tools.access.context import ExecutionContext
from tools.concurrency import Threads
from tools.connectors.base import Call, Finding, SourceClient, SourceResult, SourceState, Target
from tools.connectors.postgres import inspection, running
from tools.connectors.postgres.connection.pools import IDLE_SECONDS, Pools
from tools.connectors.postgres.freshness.proofs import decode_proof
from tools.connectors.postgres.freshness.versions import VersionLog
from tools.connectors.postgres.freshness.watchers import Watcher
from tools.connectors.postgres.shapes import PostgresSource
from tools.manifests.kinds import SourceSpec


class PostgresSourceClient(SourceClient):
    def __init__(self, source: PostgresSource) -> None:
        self._is_exact, self._limit = source.freshness == "exact", source.max_concurrency
        self._pools, self._versions = Pools(), VersionLog()
        # By environment, so that one that hangs takes no thread from another.
        self._threads: dict[str, Threads] = {}
        self._watchers: dict[object, Watcher] = {}
        self._tidying = asyncio.create_task(self._close_unused())

    async def run(self, call: Call) -> SourceResult:
        environment, cancelled = call.target.environment, threading.Event()
        if environment not in self._threads:
            self._threads[environment] = Threads("postgres", self._limit)
        try:
            return await self._threads[environment].run(partial(running.run, self._pools, call, cancelled))
        except asyncio.CancelledError:
            cancelled.set()
            raise

    async def source_state(self, target: Target) -> SourceState:
        assert target.tool.execution.source
        version = await self._watcher_for(target.context).schema_version(exact=self._is_exact)
        self._versions.record(target.tool.execution.source, target.environment, version)
        return SourceState(schema_version=version)

    async def still_holds(self, target: Target, proof: bytes, since: float) -> bool:
        decoded = decode_proof(proof)
        return decoded is not None and await self._watcher_for(target.context).holds(decoded, since)

    async def inspect(self, name: str, source: SourceSpec, context: ExecutionContext) -> list[Finding]:
        return await asyncio.to_thread(inspection.inspect, self._pools, name, PostgresSource.of(source), context)

    async def close(self) -> None:
        self._tidying.cancel()
        for watcher in self._watchers.values():
            watcher.close()
        for threads in self._threads.values():
            threads.close()
        self._pools.close()
        await self._versions.close()

    def _watcher_for(self, context: ExecutionContext) -> Watcher:
        key = context.target, context.credential
        if key not in self._watchers:
            self._watchers[key] = Watcher(self._pools, ExecutionContext(*key))
        return self._watchers[key]

    async def _close_unused(self) -> None:
        while True:
            await asyncio.sleep(IDLE_SECONDS / 3)
            self._pools.close_unused()

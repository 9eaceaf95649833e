"""A true LRU in one process, bounded in entries and bytes."""

import asyncio
import fnmatch
import re
import time
from collections.abc import AsyncIterator
from math import inf

from cachetools import LRUCache

from cachegov.entry import Entry
from cachegov.store.base import Batch, Handover, Lease, Usage

BATCH_SIZE = 2000


class _Entries(LRUCache[str, Entry]):
    evictions = 0

    def popitem(self) -> tuple[str, Entry]:
        self.evictions += 1
        return super().popitem()


class MemoryStore:
    """Only the event loop uses it."""

    backend = "memory"

    def __init__(self, max_entries: int, max_bytes: int) -> None:
        self._max_entries = max_entries
        self._entries = _Entries(max_bytes, getsizeof=lambda entry: entry.size)
        self._leases: dict[str, str] = {}
        # No entry expires before this.
        self._next_expiry = inf

    async def get(self, name: str) -> Entry | None:
        try:
            entry = self._entries[name]
        except KeyError:
            return None
        return entry if entry.expires_at > time.time() else None

    async def claim(self, lease: Lease, seconds: float, *, steal: bool = False) -> Lease:
        """Always won: callers in this process already share one flight, so a second claim supersedes the first."""
        self._leases[lease.name] = lease.token
        return lease

    async def renew(self, lease: Lease, seconds: float) -> bool:
        return False

    async def release(self, lease: Lease, entry: Entry | None, handover: Handover) -> bool:
        if self._leases.get(lease.name) != lease.token:
            return False
        del self._leases[lease.name]
        if entry is None or not self._max_entries or entry.size > self._entries.maxsize:
            return False
        self._entries[lease.name] = entry
        self._next_expiry = min(self._next_expiry, entry.expires_at)
        if len(self._entries) > self._max_entries:
            self._entries.popitem()
        return True

    async def follow(self, lease: Lease, seconds: float) -> Handover | None:
        return Handover()

    async def scan(self, pattern: str, cursor: int = 0) -> AsyncIterator[Batch]:
        matches = re.compile(fnmatch.translate(pattern)).match
        names = list(self._entries)
        for start in range(0, len(names), BATCH_SIZE):
            batch = names[start : start + BATCH_SIZE]
            yield Batch(batch if pattern == "*" else list(filter(matches, batch)), len(batch), 0)
            # Calls get their turn between batches.
            await asyncio.sleep(0)

    async def delete(self, names: list[str]) -> int:
        return sum(self._entries.pop(name, None) is not None for name in names)

    async def drop_expired(self) -> None:
        if time.time() < self._next_expiry:
            return
        self._next_expiry = inf
        async for batch in self.scan("*"):
            now = time.time()
            for name in filter(self._entries.__contains__, batch.names):
                # Through the base class, since an ordinary read would count as a use.
                expires_at = super(LRUCache, self._entries).__getitem__(name).expires_at
                if expires_at <= now:
                    del self._entries[name]
                else:
                    self._next_expiry = min(self._next_expiry, expires_at)

    async def key_count(self) -> int:
        return len(self._entries)

    async def usage(self) -> Usage:
        size = int(self._entries.currsize)
        return Usage(len(self._entries), size, self._entries.evictions, size)

    async def close(self) -> None:
        self._entries.clear()

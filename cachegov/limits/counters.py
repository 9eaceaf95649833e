"""Counters for `rateLimit` and `concurrency`: in Redis for all workers, or else in this one."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from cachetools import TLRUCache

from cachegov.store.base import StoreUnavailable

if TYPE_CHECKING:
    from cachegov.store.connection import RedisConnection

# The generic cell rate algorithm: the key holds the time at which the bucket will be full again.
# ARGV: microseconds for one request, burst. Gives the microseconds to wait.
_THROTTLE = """
local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]
local full_at = math.max(tonumber(redis.call('GET', KEYS[1])) or 0, now) + ARGV[1]
local wait = full_at - now - ARGV[1] * ARGV[2]
if wait >= 1 then return math.ceil(wait) end
redis.call('SET', KEYS[1], string.format('%.0f', full_at), 'PX', string.format('%.0f', (full_at - now) / 1000 + 1))
return 0
"""
# A sorted set of holders by the time at which each lapses, so that a dead worker's places come free.
# ARGV: holder, limit, milliseconds.
_OCCUPY = """
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
if redis.call('ZCARD', KEYS[1]) >= tonumber(ARGV[2]) then return 0 end
redis.call('ZADD', KEYS[1], now + ARGV[3], ARGV[1])
if redis.call('PTTL', KEYS[1]) < tonumber(ARGV[3]) then redis.call('PEXPIRE', KEYS[1], ARGV[3]) end
return 1
"""


class LocalLimits:
    def __init__(self) -> None:
        self._full_at: TLRUCache[str, float] = TLRUCache(200_000, ttu=lambda _, full_at, now: full_at)
        self._holders: dict[str, set[str]] = {}

    async def throttle(self, name: str, per_second: float, burst: int) -> float:
        """0 if the request may go ahead, and otherwise the seconds until one may."""
        now = time.monotonic()
        debt = max(self._full_at.get(name, now) - now, 0)
        wait = debt - (burst - 1) / per_second
        if wait > 0:
            return wait
        self._full_at[name] = now + debt + 1 / per_second
        return 0

    async def occupy(self, name: str, holder: str, limit: int, seconds: float) -> bool:
        holders = self._holders.setdefault(name, set())
        if len(holders) >= limit:
            return False
        holders.add(holder)
        return True

    async def vacate(self, name: str, holder: str) -> None:
        holders = self._holders.get(name, set())
        holders.discard(holder)
        if not holders:
            self._holders.pop(name, None)


class RedisLimits(LocalLimits):
    """While Redis is away, each worker enforces the limits for itself."""

    def __init__(self, connection: "RedisConnection", namespace: str) -> None:
        super().__init__()
        self._call, self._namespace = connection.call, namespace

    async def throttle(self, name: str, per_second: float, burst: int) -> float:
        key = f"{self._namespace}:rate:{name}"
        try:
            return float(await self._call("EVAL", _THROTTLE, 1, key, 1e6 / per_second, burst)) / 1e6
        except StoreUnavailable:
            return await super().throttle(name, per_second, burst)

    async def occupy(self, name: str, holder: str, limit: int, seconds: float) -> bool:
        key = f"{self._namespace}:busy:{name}"
        try:
            return bool(await self._call("EVAL", _OCCUPY, 1, key, holder, limit, int(seconds * 1000)))
        except StoreUnavailable:
            return await super().occupy(name, holder, limit, seconds)

    async def vacate(self, name: str, holder: str) -> None:
        await super().vacate(name, holder)
        with suppress(StoreUnavailable):
            await self._call("ZREM", f"{self._namespace}:busy:{name}", holder)

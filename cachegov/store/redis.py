"""Entries and leases in Redis. Every key starts with our namespace, and no other key is ever written or deleted."""

import math
import time
from collections.abc import AsyncIterator

from cachegov.entry import Entry
from cachegov.store.base import Batch, Handover, Lease, StoreUnavailable, Usage
from cachegov.store.connection import RedisConnection
from cachegov.store.envelope import Envelope

SCAN_COUNT = 2000
# Past this many keys, `usage` scales up what it has seen instead of walking the rest.
MAX_COUNTED_KEYS = 200_000
# A follower's mark outlives one wait, and is renewed before the next.
FOLLOWER_MS = 1500
HANDOVER_MS = 5000

# KEYS: lease. ARGV: token, lease ms, steal, prefix of follower marks, follower ms.
_CLAIM = """
local holder = redis.call('GET', KEYS[1])
if holder and ARGV[3] == '0' and redis.call('PTTL', KEYS[1]) > 0 then
  redis.call('SET', ARGV[4] .. holder, 1, 'PX', ARGV[5])
  return holder
end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return ARGV[1]
"""
# KEYS: lease, follower mark. ARGV: token, lease ms.
_RENEW = """
if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
return redis.call('EXISTS', KEYS[2])
"""
# KEYS: lease, entry, follower mark, handover. ARGV: token, entry, entry ms (0: none), handover, its ms.
# The entry is written first, since Redis applies maxmemory only to a script's first write.
# Gives 1 if the entry was stored, -1 if Redis refused it, and otherwise 0.
_RELEASE = """
local held, stored = redis.call('GET', KEYS[1]) == ARGV[1], 0
if held and ARGV[2] ~= '' then
  local reply = ARGV[3] == '0' and redis.pcall('SET', KEYS[2], ARGV[2])
    or redis.pcall('SET', KEYS[2], ARGV[2], 'PX', ARGV[3])
  stored = reply.err and -1 or 1
end
if held then redis.call('DEL', KEYS[1]) end
if redis.call('DEL', KEYS[3]) == 1 then
  redis.call('XADD', KEYS[4], '*', 'entry', ARGV[2], 'note', ARGV[4], 'stored', stored)
  redis.call('PEXPIRE', KEYS[4], ARGV[5])
end
return stored
"""
# KEYS: lease, follower mark, handover. ARGV: token, follower ms. True while there is something to wait for.
_STILL_LED = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return redis.call('EXISTS', KEYS[3]) end
redis.pcall('SET', KEYS[2], 1, 'PX', ARGV[2])
return 1
"""
# ARGV: cursor, count, prefix. Gives the next cursor, keys seen, our entries, and the bytes of every tenth or so.
_MEASURE = """
local page = redis.call('SCAN', ARGV[1], 'COUNT', ARGV[2])
local ours, sized, bytes, length = 0, 0, 0, #ARGV[3]
for _, key in ipairs(page[2]) do
  if string.sub(key, 1, length) == ARGV[3] then
    ours = ours + 1
    if ARGV[1] == '0' or ours % 10 == 1 then
      local size = redis.pcall('STRLEN', key)
      if type(size) == 'number' then sized, bytes = sized + 1, bytes + size end
    end
  end
end
return {page[1], #page[2], ours, sized == 0 and 0 or math.floor(bytes * ours / sized)}
"""


class RedisStore:
    backend = "redis"

    def __init__(self, connection: RedisConnection, namespace: str, secret: bytes) -> None:
        self._connection, self._call = connection, connection.call
        self._entry_prefix, self._lease_prefix = f"{namespace}:entry:", f"{namespace}:lease:"
        self._follower_prefix, self._handover_prefix = f"{namespace}:follower:", f"{namespace}:note:"
        self._entries, self._handovers = Envelope(secret, Entry), Envelope(secret, Handover)

    async def get(self, name: str) -> Entry | None:
        key = (self._entry_prefix + name).encode()
        # MGET gives nil for a key of the wrong type, where GET fails.
        (sealed,) = await self._call(b"MGET", key)
        entry = sealed and self._entries.open(key, sealed)
        return entry if entry and entry.expires_at > time.time() else None

    async def claim(self, lease: Lease, seconds: float, *, steal: bool = False) -> Lease:
        arguments = lease.token, _ms(seconds), int(steal), self._follower_prefix, FOLLOWER_MS
        holder = await self._call("EVAL", _CLAIM, 1, self._lease_prefix + lease.name, *arguments)
        return Lease(lease.name, holder.decode(errors="replace"))

    async def renew(self, lease: Lease, seconds: float) -> bool:
        keys = self._lease_prefix + lease.name, self._follower_prefix + lease.token
        return bool(await self._call("EVAL", _RENEW, 2, *keys, lease.token, _ms(seconds)))

    async def release(self, lease: Lease, entry: Entry | None, handover: Handover) -> bool:
        entry_key = self._entry_prefix + lease.name
        keys = (
            self._lease_prefix + lease.name,
            entry_key,
            self._follower_prefix + lease.token,
            self._handover_prefix + lease.token,
        )
        sealed = self._entries.seal(entry_key.encode(), entry) if entry else b""
        life = _ms(entry.expires_at - time.time()) if entry and entry.expires_at < math.inf else 0
        sealed_handover = self._handovers.seal(_handover_name(lease), handover)
        stored = await self._call("EVAL", _RELEASE, 4, *keys, lease.token, sealed, life, sealed_handover, HANDOVER_MS)
        if stored < 0:
            raise StoreUnavailable("cache_full", "Redis refused the entry")
        return bool(stored)

    async def follow(self, lease: Lease, seconds: float) -> Handover | None:
        handover_key = self._handover_prefix + lease.token
        keys = self._lease_prefix + lease.name, self._follower_prefix + lease.token, handover_key
        if not await self._call("EVAL", _STILL_LED, 3, *keys, lease.token, FOLLOWER_MS):
            return Handover()
        message = await self._connection.first_message(handover_key, _ms(seconds))
        if message is None:
            return None
        if not message.get(b"entry"):
            return self._handovers.open(_handover_name(lease), message.get(b"note", b"")) or Handover()
        entry = self._entries.open((self._entry_prefix + lease.name).encode(), message[b"entry"])
        return Handover(entry and (entry if message.get(b"stored") == b"1" else entry.unstored()))

    async def scan(self, pattern: str, cursor: int = 0) -> AsyncIterator[Batch]:
        while True:
            position, keys = await self._call(
                "SCAN", cursor, "MATCH", self._entry_prefix + pattern, "COUNT", SCAN_COUNT
            )
            cursor = int(position)
            names = [key[len(self._entry_prefix) :].decode(errors="replace") for key in keys]
            yield Batch(names, SCAN_COUNT, cursor)
            if not cursor:
                return

    async def delete(self, names: list[str]) -> int:
        return int(await self._call("UNLINK", *(self._entry_prefix + name for name in names))) if names else 0

    async def key_count(self) -> int:
        return int(await self._call("DBSIZE"))

    async def usage(self) -> Usage:
        cursor, seen, entries, size = b"0", 0, 0, 0
        while True:
            cursor, keys, ours, their_size = await self._call(
                "EVAL", _MEASURE, 0, cursor, SCAN_COUNT, self._entry_prefix
            )
            seen, entries, size = seen + keys, entries + ours, size + their_size
            if cursor == b"0" or seen >= MAX_COUNTED_KEYS:
                break
        scale = 1 if cursor == b"0" else await self.key_count() / seen
        lines = (await self._call("INFO", "memory") + await self._call("INFO", "stats")).decode().splitlines()
        info = dict(line.split(":", 1) for line in lines if ":" in line)
        evictions, used = int(info.get("evicted_keys", 0)), int(info.get("used_memory", 0))
        return Usage(round(entries * scale), round(size * scale), evictions, used, estimated=cursor != b"0")

    async def close(self) -> None:
        await self._connection.close()


def _handover_name(lease: Lease) -> bytes:
    return f"note:{lease.token}:{lease.name}".encode()


def _ms(seconds: float) -> int:
    return max(1, math.ceil(seconds * 1000))

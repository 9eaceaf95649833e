"""This process's store, chosen by the settings. Redis is never replaced by memory."""

import threading
from dataclasses import dataclass

from django.conf import settings

from cachegov.coalescing.leases import Leases
from cachegov.limits.admission import Seats
from cachegov.limits.counters import LocalLimits, RedisLimits
from cachegov.store.base import Store
from cachegov.store.memory import MemoryStore
from tools.keys import derive_key, keyed_digest


@dataclass(frozen=True, slots=True)
class Backend:
    store: Store
    limits: LocalLimits
    leases: Leases


seats = Seats(settings.MAX_WAITING_CALLS)
_backend: Backend | None = None
_building = threading.Lock()


def backend() -> Backend:
    global _backend
    if _backend is None:
        with _building:
            _backend = _backend or _build()
    return _backend


def redis_namespace() -> str:
    """Installations with different secret keys can share a Redis without touching each other's keys."""
    return f"toolplane:{keyed_digest('namespace', b'')[:8]}"


def _build() -> Backend:
    store: Store
    if settings.REDIS_URL:
        # A process without Redis is spared the time and memory of these imports.
        from django_redis import get_redis_connection

        from cachegov.store.connection import RedisConnection
        from cachegov.store.redis import RedisStore

        link = RedisConnection(get_redis_connection("entries"))
        store = RedisStore(link, redis_namespace(), derive_key("entries"))
        limits: LocalLimits = RedisLimits(link, redis_namespace())
    else:
        store = MemoryStore(settings.CACHE_MEMORY_MAX_ENTRIES, settings.CACHE_MEMORY_MAX_BYTES)
        limits = LocalLimits()
    return Backend(store, limits, Leases(store, settings.CACHE_LEASE_SECONDS, settings.CACHE_MAX_ENTRY_BYTES))

"""The store and the counters, chosen by the settings. Redis is never replaced by memory."""

from django.conf import settings

from cachegov.limits.counters import LocalLimits, RedisLimits
from cachegov.store.base import Store
from cachegov.store.memory import MemoryStore
from tools.keys import derive_key, keyed_digest


def open_backend() -> tuple[Store, LocalLimits]:
    if not settings.REDIS_URL:
        return MemoryStore(settings.CACHE_MEMORY_MAX_ENTRIES, settings.CACHE_MEMORY_MAX_BYTES), LocalLimits()
    # A process without Redis is spared the time and memory of these imports.
    from django_redis.pool import get_connection_factory

    from cachegov.store.connection import RedisConnection
    from cachegov.store.redis import RedisStore

    configured = settings.CACHES["entries"]
    # From the factory, since `get_redis_connection` would share one pool among all event loops.
    factory = get_connection_factory(options=configured["OPTIONS"])
    connection = RedisConnection(factory.get_connection_pool(factory.make_connection_params(configured["LOCATION"])))
    # Installations with different secret keys can share a Redis without touching each other's keys.
    namespace = f"toolplane:{keyed_digest('namespace', b'')[:8]}"
    return RedisStore(connection, namespace, derive_key("entries")), RedisLimits(connection, namespace)

"""The connection to Redis, with a breaker: after one failure, calls skip Redis until it answers again."""

import logging
import threading
import time
from collections import deque
from typing import Any

import hiredis
from redis import Redis, RedisError
from redis.exceptions import OutOfMemoryError, ResponseError

from cachegov.store.base import StoreUnavailable

PROBE_SECONDS = 0.25
MAX_IDLE_CONNECTIONS = 64
logger = logging.getLogger(__name__)


class RedisConnection:
    """Uses the client's connections directly: its command layer costs more than the round trip of a hit."""

    def __init__(self, client: Redis) -> None:
        self._pool = client.connection_pool
        self._idle: deque[Any] = deque()
        self._down = False
        self._tripping = threading.Lock()

    def call(self, *command: bytes | str | int | float) -> Any:
        if self._down:
            raise StoreUnavailable
        try:
            return self._exchange(command)
        except OutOfMemoryError:
            raise StoreUnavailable("cache_full") from None
        except ResponseError as error:
            raise StoreUnavailable("cache_full" if "OOM" in str(error) else "cache_refused") from None
        except (RedisError, OSError):
            self._trip()
            raise StoreUnavailable from None

    def _exchange(self, command: tuple[Any, ...]) -> Any:
        try:
            connection, idle_since = self._idle.pop()
            if time.monotonic() - idle_since > 1:
                _drop_if_closed(connection)
        except IndexError:
            connection = self._pool.connection_class(**self._pool.connection_kwargs)
        try:
            connection.send_packed_command([hiredis.pack_command(command)], check_health=False)
            return connection.read_response()
        finally:
            # After a failure the connection has closed itself, and connects again on its next use.
            if len(self._idle) < MAX_IDLE_CONNECTIONS:
                self._idle.append((connection, time.monotonic()))
            else:
                connection.disconnect()

    def _trip(self) -> None:
        with self._tripping:
            if not self._down:
                self._down = True
                logger.warning("Redis does not answer. Calls bypass the cache.")
                threading.Thread(target=self._probe, name="redis-probe", daemon=True).start()

    def _probe(self) -> None:
        while True:
            self._idle.clear()
            try:
                self._exchange(("PING",))
            except (RedisError, OSError):
                time.sleep(PROBE_SECONDS)
            else:
                self._down = False
                logger.info("Redis answers again.")
                return


def _drop_if_closed(connection: Any) -> None:
    """Redis, or a proxy before it, may close an idle connection. That is no outage."""
    try:
        if connection.can_read():
            connection.disconnect()
    except (RedisError, OSError):
        connection.disconnect()

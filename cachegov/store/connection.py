"""The connection to Redis. Concurrent commands share a round trip, and after a failure calls skip Redis."""

import asyncio
import logging
from collections import deque
from typing import Any

from redis.asyncio import ConnectionPool, Redis
from redis.exceptions import OutOfMemoryError, RedisError, ResponseError

from cachegov.store.base import StoreUnavailable
from tools.concurrency import Tasks

# Redis is away after this many ticks with no reply. A tick that comes late, because our own loop is busy, counts once.
TICK_SECONDS, SILENT_TICKS = 0.05, 15
PROBE_SECONDS = 0.25
MAX_BATCH = 256
MAX_BLOCKED_CONNECTIONS = 64
GRACE_SECONDS = TICK_SECONDS * SILENT_TICKS
logger = logging.getLogger(__name__)
_Command = tuple[bytes | str | int | float, ...]


class RedisConnection:
    def __init__(self, pool: ConnectionPool) -> None:
        self._pool, self._client = pool, Redis(connection_pool=pool)
        # Each command stays here until its reply has come.
        self._queue: deque[tuple[_Command, asyncio.Future[Any]]] = deque()
        self._sending: asyncio.Task[None] | None = None
        self._watching: asyncio.Task[None] | None = None
        self._silent_ticks = 0
        # Why Redis is taken to be away. Empty while it answers.
        self._outage = ""
        self._blocked = asyncio.Semaphore(MAX_BLOCKED_CONNECTIONS)
        self._tasks = Tasks()

    async def call(self, *command: bytes | str | int | float) -> Any:
        if self._outage:
            raise StoreUnavailable(cause=self._outage)
        return await self._submit(command)

    async def first_message(self, stream: str, milliseconds: int) -> dict[bytes, bytes] | None:
        """Blocks, on a connection of its own. None also if that fails: the next `call` will tell why."""
        if self._blocked.locked():
            # Queueing for one would put this wait behind those for other, slower keys.
            await asyncio.sleep(TICK_SECONDS)
            messages = await self.call("XRANGE", stream, "-", "+")
            return dict(zip(messages[0][1][::2], messages[0][1][1::2], strict=True)) if messages else None
        async with self._blocked:
            try:
                async with asyncio.timeout(milliseconds / 1000 + GRACE_SECONDS):
                    found: Any = await self._client.xread({stream: "0"}, block=milliseconds)
                return found[0][1][0][1] if found else None
            except (RedisError, OSError):
                await asyncio.sleep(TICK_SECONDS)
                return None

    async def close(self) -> None:
        await self._tasks.cancel()
        await self._pool.disconnect()

    def _submit(self, command: _Command) -> asyncio.Future[Any]:
        reply = asyncio.get_running_loop().create_future()
        self._queue.append((command, reply))
        if self._sending is None or self._sending.done():
            self._silent_ticks, self._sending = 0, self._tasks.start(self._send_all())
            if self._watching is None or self._watching.done():
                self._watching = self._tasks.start(self._watch())
        return reply

    async def _send_all(self) -> None:
        try:
            while self._queue:
                # The pool replaces a connection that Redis, or a proxy before it, closed while it was idle.
                connection = await self._pool.get_connection()  # type: ignore[no-untyped-call]
                try:
                    while self._queue:
                        await self._exchange(connection)
                finally:
                    await self._pool.release(connection)
        except (RedisError, OSError) as error:
            self._give_up(type(error).__name__)

    async def _exchange(self, connection: Any) -> None:
        commands = [self._queue[index][0] for index in range(min(len(self._queue), MAX_BATCH))]
        await connection.send_packed_command(b"".join(connection.pack_commands(commands)), check_health=False)
        for _ in commands:
            try:
                answer = await connection.read_response()
            except ResponseError as error:
                answer = _refusal(error)
            self._silent_ticks = 0
            _settle(self._queue.popleft()[1], answer)

    async def _watch(self) -> None:
        while self._queue:
            await asyncio.sleep(TICK_SECONDS)
            self._silent_ticks += 1
            if self._queue and self._silent_ticks >= SILENT_TICKS and self._sending:
                # redis-py closes a connection whose exchange is cancelled, so no late reply goes to another command.
                self._sending.cancel()
                self._sending = None
                self._give_up("TimeoutError")

    def _give_up(self, cause: str) -> None:
        while self._queue:
            _settle(self._queue.popleft()[1], StoreUnavailable(cause=cause))
        if not self._outage:
            self._outage = cause
            logger.warning("Redis does not answer (%s). Calls bypass the cache.", cause)
            self._tasks.start(self._probe())

    async def _probe(self) -> None:
        while True:
            await asyncio.sleep(PROBE_SECONDS)
            try:
                await self._submit(("PING",))
            except StoreUnavailable:
                continue
            self._outage = ""
            logger.info("Redis answers again.")
            return


def _settle(reply: asyncio.Future[Any], answer: Any) -> None:
    if reply.cancelled():
        return
    if isinstance(answer, StoreUnavailable):
        reply.set_exception(answer)
    else:
        reply.set_result(answer)


def _refusal(error: ResponseError) -> StoreUnavailable:
    # Inside a script, Redis 6 reports a full memory as a plain error.
    is_full = isinstance(error, OutOfMemoryError) or "OOM" in str(error)
    return StoreUnavailable("cache_full" if is_full else "cache_refused", type(error).__name__)

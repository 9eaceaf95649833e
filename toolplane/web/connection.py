"""One HTTP request over ASGI. Reading its body and writing its reply hold no thread, and each has a deadline."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from contextlib import suppress
from itertools import count
from typing import Any

from django.conf import settings

from toolplane.web.bodies import too_large
from toolplane.web.exchange import Response
from tools.errors import Overloaded, RequestTimeout, ValidationFailed

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
TICK_SECONDS = 0.05
BEAT_SECONDS = 1.0
CHUNK_BYTES = 2**18
# A body below this size is never refused for lack of memory.
SMALL_BODY_BYTES, MAX_HELD_BYTES = 2**16, 256 * 2**20


class Supervisor:
    """Watches the requests that take longer than a tick, so that a quick one pays for no timer and no second task."""

    def __init__(self) -> None:
        # The bytes of large bodies, from their arrival until their requests end.
        self.held = 0
        # Requests that began in this tick, and in the one before.
        self._new: set[Connection] = set()
        self._old: set[Connection] = set()
        self._is_ticking = False

    def add(self, connection: "Connection") -> None:
        self._new.add(connection)
        if not self._is_ticking:
            self._is_ticking = True
            asyncio.get_running_loop().call_later(TICK_SECONDS, self._tick)

    def discard(self, connection: "Connection") -> None:
        self._new.discard(connection)
        self._old.discard(connection)

    def _tick(self) -> None:
        slow, self._old, self._new = self._old, self._new, set()
        self._is_ticking = bool(self._old)
        if self._is_ticking:
            asyncio.get_running_loop().call_later(TICK_SECONDS, self._tick)
        for connection in slow:
            connection.watch()


class Connection:
    heartbeat: Callable[[int], Response] | None = None
    is_streaming = False
    # Why we cancelled the request's task, if we did.
    _is_late = _has_left = False
    _is_reading = _cancels = False
    _held = 0
    _watchers: tuple[asyncio.TimerHandle | asyncio.Task[None], ...] = ()

    def __init__(self, scope: Scope, receive: Receive, send: Send, supervisor: Supervisor) -> None:
        self.scope, self._receive, self._send, self._supervisor = scope, receive, send, supervisor
        self.method: str = scope["method"]
        self.scheme: str = scope.get("scheme", "http")
        self.path: str = scope["path"]
        self.headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        if len(self.headers) < len(scope["headers"]):
            self.headers = _joined(scope["headers"])
        task = asyncio.current_task()
        assert task is not None
        self._task = task

    async def read_body(self, limit: int) -> bytes:
        declared = int(self.headers.get("content-length") or -1)
        if declared > limit:
            raise too_large(limit)
        chunks, size, supervisor = [], 0, self._supervisor
        self._is_reading = True
        supervisor.add(self)
        try:
            while True:
                message = await self._receive()
                if message["type"] != "http.request":
                    raise ValidationFailed("The body did not arrive whole.")
                chunks.append(message.get("body", b""))
                size += len(chunks[-1])
                if size > limit:
                    raise too_large(limit)
                if size > SMALL_BODY_BYTES:
                    supervisor.held, self._held = supervisor.held + size - self._held, size
                    if supervisor.held > MAX_HELD_BYTES:
                        raise Overloaded("Too many requests with large bodies are under way.")
                if size == declared or not message.get("more_body"):
                    return b"".join(chunks)
        except asyncio.CancelledError:
            if self._is_late and not self._task.uncancel():
                raise RequestTimeout(f"The body did not arrive within {settings.CLIENT_TIMEOUT_SECONDS} s.") from None
            raise
        finally:
            self._is_reading = False
            self._stop_watching()
            if self._cancels:
                supervisor.add(self)

    async def answer(self, view: Awaitable[Response]) -> None:
        """Sends what the view gives. Once the view has read the body, the client's leaving cancels it."""
        self._cancels = True
        try:
            response = await view
        except asyncio.CancelledError:
            if self._has_left:
                return
            raise
        finally:
            self._stop_watching()
            # It refers to the view, which refers to us.
            self.heartbeat = None
        if not self.is_streaming:
            response.headers["content-length"] = str(len(response.body))
            await self.start(response.status, response.all_headers().items())
        await self.write(response.body, is_last=True)

    def start(self, status: int, headers: Iterable[tuple[str, str]]) -> Awaitable[None]:
        """Names are in lower case."""
        encoded = [(name.encode(), value.encode("latin-1")) for name, value in headers]
        return self._send({"type": "http.response.start", "status": status, "headers": encoded})

    def write(self, body: bytes, *, is_last: bool) -> Awaitable[None]:
        """Raises `TimeoutError` if the client stops reading."""
        if is_last and len(body) <= CHUNK_BYTES and not self.is_streaming:
            # The server takes a short reply whole, without waiting for the client.
            return self._send({"type": "http.response.body", "body": body})
        return self._stream(body, is_last)

    def close(self) -> None:
        self._supervisor.held -= self._held

    def watch(self) -> None:
        """For the supervisor, when the request has turned out to be slow."""
        if self._is_reading:
            self._watchers = (self._task.get_loop().call_later(settings.CLIENT_TIMEOUT_SECONDS, self._give_up_reading),)
            return
        self._watchers = (asyncio.create_task(self._cancel_on_leaving()),)
        if self.heartbeat:
            self._watchers += (asyncio.create_task(self._beat(self.heartbeat)),)

    def _stop_watching(self) -> None:
        self._supervisor.discard(self)
        for watcher in self._watchers:
            watcher.cancel()
        self._watchers = ()

    def _give_up_reading(self) -> None:
        self._is_late = True
        self._task.cancel()

    async def _cancel_on_leaving(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self._has_left = True
        self._task.cancel()

    async def _beat(self, heartbeat: Callable[[int], Response]) -> None:
        # A client that has left or stopped reading is noticed by the other watcher, or by the last write.
        with suppress(OSError):
            for seconds in count(1):
                await asyncio.sleep(BEAT_SECONDS)
                beat = heartbeat(seconds)
                if not self.is_streaming:
                    self.is_streaming = True
                    await self.start(beat.status, beat.all_headers().items())
                await self._stream(beat.body, is_last=False)

    async def _stream(self, body: bytes, is_last: bool) -> None:
        self.is_streaming = True
        for start in range(0, len(body) or 1, CHUNK_BYTES):
            end = start + CHUNK_BYTES
            async with asyncio.timeout(settings.CLIENT_TIMEOUT_SECONDS):
                more = end < len(body) or not is_last
                await self._send({"type": "http.response.body", "body": body[start:end], "more_body": more})


def _joined(headers: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    values: dict[str, list[str]] = {}
    for name, value in headers:
        values.setdefault(name.decode("latin-1"), []).append(value.decode("latin-1"))
    return {name: ("; " if name == "cookie" else ",").join(each) for name, each in values.items()}

"""Open sessions at upstream servers. Everything here runs on the shared event loop, so nothing needs a lock."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator, Hashable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager

import anyio
from mcp import Client, ClientSession
from mcp.client.streamable_http import streamable_http_client
from mcp_types import Implementation

from tools.connectors.mcp import failures, wire
from tools.errors import GatewayError, Overloaded
from tools.http.transport import ConnectionFailed

MAX_SESSIONS = 1024
IDLE_SECONDS = 600.0
CLOSING_SECONDS = 5.0
_CLIENT = Implementation(name="toolplane", version="1")
# The loop holds its tasks only weakly.
_running: set[asyncio.Task[None]] = set()


class Session:
    """The SDK's scopes must be entered and left by one task, so each session has a task of its own."""

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        # The latest operation's, since a credential may have been rotated.
        self.headers = headers
        self.users = 0
        self.timer: asyncio.TimerHandle | None = None
        self._outcome: ClientSession | GatewayError = ConnectionFailed("The connection to the source broke.")
        self._settled, self._unwanted = asyncio.Event(), asyncio.Event()
        self._scope = anyio.CancelScope()
        self.task = asyncio.create_task(self._hold(url))
        _running.add(self.task)
        self.task.add_done_callback(_running.discard)

    @property
    def is_open(self) -> bool:
        return isinstance(self._outcome, ClientSession) and not self.task.done()

    async def opened(self) -> ClientSession:
        await self._settled.wait()
        if isinstance(self._outcome, GatewayError):
            raise self._outcome
        return self._outcome

    def close(self) -> None:
        self._scope.deadline = anyio.current_time() + (CLOSING_SECONDS if self.is_open else 0)
        self._unwanted.set()

    async def _hold(self, url: str) -> None:
        wire.operation.set(handshake := wire.Operation())
        try:
            with self._scope:
                async with AsyncExitStack() as stack:
                    http = await stack.enter_async_context(wire.new_client(lambda: self.headers))
                    transport = streamable_http_client(
                        url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
                    )
                    self._outcome = (await stack.enter_async_context(Client(transport, client_info=_CLIENT))).session
                    self._settled.set()
                    await self._unwanted.wait()
        except Exception as error:
            self._outcome = failures.translate(error, handshake)
        finally:
            self._settled.set()


class Sessions:
    def __init__(self, limit: int = MAX_SESSIONS, idle_seconds: float = IDLE_SECONDS) -> None:
        self._limit, self._idle_seconds = limit, idle_seconds
        # Least recently used first.
        self._known: OrderedDict[Hashable, Session] = OrderedDict()

    @asynccontextmanager
    async def use(self, key: Hashable, url: str, headers: Mapping[str, str]) -> AsyncIterator[ClientSession]:
        """The session that belongs to `key`, opened if need be."""
        session = self._known.get(key)
        if session is None or session.task.done():
            self._make_room()
            session = self._known[key] = Session(url, headers)
        self._known.move_to_end(key)
        session.headers = headers
        session.users += 1
        if session.timer:
            session.timer.cancel()
        try:
            yield await session.opened()
        except failures.SessionRefused:
            self._retire(key, session)
            raise
        finally:
            session.users -= 1
            if not session.users and session.is_open and self._known.get(key) is session:
                session.timer = asyncio.get_running_loop().call_later(self._idle_seconds, self._retire, key, session)
            elif not session.users:
                self._retire(key, session)

    def _make_room(self) -> None:
        if len(self._known) >= self._limit:
            idle = next((pair for pair in self._known.items() if not pair[1].users), None)
            if idle is None:
                raise Overloaded("Too many sessions with MCP servers are in use.")
            self._retire(*idle)

    def _retire(self, key: Hashable, session: Session) -> None:
        """Nobody joins it from now on, and its last user closes it."""
        if self._known.get(key) is session:
            del self._known[key]
        if session.timer:
            session.timer.cancel()
        if not session.users:
            session.close()


@asynccontextmanager
async def single_use(url: str, headers: Mapping[str, str]) -> AsyncIterator[ClientSession]:
    session = Session(url, headers)
    try:
        yield await session.opened()
    finally:
        session.close()
        await session.task

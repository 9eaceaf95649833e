"""The open sessions at one upstream server."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator, Hashable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager

import anyio
import httpx2
from mcp import Client, ClientSession
from mcp.client.streamable_http import streamable_http_client
from mcp_types import Implementation

from tools.concurrency import Tasks
from tools.connectors.mcp import failures, wire
from tools.errors import GatewayError, Overloaded
from tools.http.transport import ConnectionFailed

MAX_SESSIONS = 1024
IDLE_SECONDS = 600.0
CLOSING_SECONDS = 5.0
_CLIENT = Implementation(name="toolplane", version="1")


class Session:
    """The SDK's scopes must be entered and left by one task, so each session has a task of its own."""

    def __init__(self, connections: httpx2.AsyncHTTPTransport, url: str, headers: Mapping[str, str]) -> None:
        # The latest operation's, since a credential may have been rotated.
        self.headers = headers
        self.users = 0
        self.timer: asyncio.TimerHandle | None = None
        self._outcome: ClientSession | GatewayError = ConnectionFailed("The connection to the source broke.")
        self._settled, self._unwanted = asyncio.Event(), asyncio.Event()
        self._scope = anyio.CancelScope()
        self.task = asyncio.create_task(self._hold(connections, url))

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

    async def _hold(self, connections: httpx2.AsyncHTTPTransport, url: str) -> None:
        wire.operation.set(handshake := wire.Operation())
        try:
            with self._scope:
                async with AsyncExitStack() as stack:
                    http = await stack.enter_async_context(wire.new_client(connections, lambda: self.headers))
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
        self._connections, self._tasks = wire.new_connections(), Tasks()

    async def close(self) -> None:
        for key, session in list(self._known.items()):
            self._retire(key, session)
        await self._tasks.finish()
        await self._connections.aclose()

    @asynccontextmanager
    async def single_use(self, url: str, headers: Mapping[str, str]) -> AsyncIterator[ClientSession]:
        session = self._open(url, headers)
        try:
            yield await session.opened()
        finally:
            session.close()

    @asynccontextmanager
    async def use(self, key: Hashable, url: str, headers: Mapping[str, str]) -> AsyncIterator[ClientSession]:
        """The session that belongs to `key`, opened if need be."""
        session = self._known.get(key)
        if session is None or session.task.done():
            self._make_room()
            session = self._known[key] = self._open(url, headers)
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

    def _open(self, url: str, headers: Mapping[str, str]) -> Session:
        session = Session(self._connections, url, headers)
        self._tasks.keep(session.task)
        return session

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

"""HTTP exchanges: pooled, bounded in size and time, with no redirects, cookies or proxies."""

import asyncio
from collections.abc import Awaitable
from time import monotonic
from typing import TYPE_CHECKING

from tools.errors import UpstreamTimeout
from tools.http.transport import Reply, Request

if TYPE_CHECKING:
    from tools.http.wire import Connections


class HttpClient:
    def __init__(self) -> None:
        self._connections: Connections | None = None

    def send(self, request: Request, max_bytes: int) -> Awaitable[Reply]:
        """Cancelling it closes the connection."""
        if self._connections is None:
            from tools.http import wire  # aiohttp is slow to import, and most commands send nothing.

            self._connections = wire.Connections()
        return self._connections.exchange(request, max_bytes)

    async def send_before(self, deadline: float, request: Request, max_bytes: int) -> Reply:
        try:
            async with asyncio.timeout(deadline - monotonic()):
                return await self.send(request, max_bytes)
        except TimeoutError:
            raise UpstreamTimeout from None

    async def close(self) -> None:
        if self._connections is not None:
            await self._connections.close()

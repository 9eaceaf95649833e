"""The HTTP client under the SDK: our headers on each request, and a bound on each reply."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field

import httpx2

from tools.connectors.base import DEFAULT_MAX_BYTES
from tools.http.transport import Reply


@dataclass(slots=True)
class Operation:
    """What one MCP request adds to its HTTP requests, and what the SDK would not tell us about their replies."""

    headers: Mapping[str, str] = field(default_factory=dict)
    max_bytes: int = DEFAULT_MAX_BYTES
    received: int = 0
    status: int = 0
    # The last reply, if it was not a success.
    refusal: Reply | None = None
    ended: bool = False


# The SDK sends each message in the context of the task that wrote it.
operation: ContextVar[Operation] = ContextVar("operation")


def new_client(
    connections: httpx2.AsyncHTTPTransport, session_headers: Callable[[], Mapping[str, str]]
) -> httpx2.AsyncClient:
    """Its cookies are its own. Deadlines are the caller's business."""
    own = {"User-Agent": "ToolPlane", "Accept-Encoding": "identity"}
    return httpx2.AsyncClient(
        transport=_Transport(connections, session_headers), headers=own, timeout=None, max_redirects=0, trust_env=False
    )


def new_connections() -> httpx2.AsyncHTTPTransport:
    # Idle connections are dropped before common servers drop them (5 s), so that a write does not race with the close.
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=64, keepalive_expiry=4)
    return httpx2.AsyncHTTPTransport(limits=limits)


class _Transport(httpx2.AsyncBaseTransport):
    def __init__(
        self, connections: httpx2.AsyncHTTPTransport, session_headers: Callable[[], Mapping[str, str]]
    ) -> None:
        self._connections, self._session_headers = connections, session_headers

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        current = operation.get(None) or Operation()
        # The SDK would also go on resuming the stream of a request for which nobody waits.
        if request.method == "GET" and (current.ended or "last-event-id" not in request.headers):
            # A stream for the server's own messages would hold a connection for each session, and we relay none.
            return httpx2.Response(405)
        added = {**self._session_headers(), **current.headers}
        request.headers = httpx2.Headers(request.headers, encoding="utf-8")
        request.headers.update(httpx2.Headers(added, encoding="utf-8"))
        response = await self._connections.handle_async_request(request)
        current.status, current.refusal = response.status_code, None
        # Compression was not asked for, and undoing it would get around the bound.
        response.headers.pop("content-encoding", None)
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Bounded(response.stream, current)
        if not response.is_success:
            current.refusal = Reply(response.status_code, dict(response.headers), await response.aread())
        return response


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, current: Operation) -> None:
        self._stream, self._operation = stream, current

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            self._operation.received += len(chunk)
            if self._operation.received > self._operation.max_bytes:
                raise httpx2.ReadError("The reply is too large.")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()

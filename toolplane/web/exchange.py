"""The request and response of the lean routes. Django's own would cost a hit several times what it takes."""

from collections.abc import Callable
from typing import Protocol

from msgspec import Struct


class Response(Struct, gc=False):
    """Header names are in lower case. Their values are the gateway's own, never a caller's text."""

    body: bytes
    status: int = 200
    headers: dict[str, str] = {}
    content_type: str = "application/json"

    def all_headers(self) -> dict[str, str]:
        fixed = {"content-type": self.content_type, "cache-control": "no-store", "x-content-type-options": "nosniff"}
        return fixed | self.headers


class Request(Protocol):
    method: str
    scheme: str
    path: str
    # Names are in lower case, and a repeated header's values are joined.
    headers: dict[str, str]
    # If a view sets it, it is called with the seconds waited, and what it gives is sent as a stream, after the headers
    # of its first. The view's own response then adds only its body.
    heartbeat: Callable[[int], Response] | None
    is_streaming: bool

    async def read_body(self, limit: int) -> bytes:
        """Raises a `GatewayError` for a body that is too large, too slow or cut short."""

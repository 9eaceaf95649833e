"""One HTTP exchange: pooled, bounded in size and time, with no redirects, cookies or proxies."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tools.cancellation import Cancellation
from tools.connectors import eventloop
from tools.errors import UpstreamError, UpstreamUnreachable


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = None


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    # Names are in lower case, and a repeated header's values are joined.
    headers: Mapping[str, str]
    body: bytes
    # False if only the closing of the connection marked the body's end, so that it may have been cut short.
    is_framed: bool = True


class BrokenReply(UpstreamError):
    """The status and headers arrived, as `head`, but the body cannot be used."""

    def __init__(self, head: Reply, message: str, suggestion: str | None = None) -> None:
        super().__init__(message, suggestion)
        self.head = head


class ConnectionFailed(UpstreamUnreachable):
    """The connection could not be made, or broke before the reply was whole."""


def send(request: Request, *, deadline: float, max_bytes: int, cancellation: Cancellation | None = None) -> Reply:
    from tools.http.client import exchange  # Slow to import, and most commands send nothing.

    return eventloop.run(exchange(request, max_bytes), deadline, cancellation)

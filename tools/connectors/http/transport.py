"""One HTTP exchange: pooled, bounded in size and time, with no redirects, cookies or proxies."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tools.cancellation import Cancellation
from tools.connectors import eventloop
from tools.errors import UpstreamUnreachable


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = None


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    content_type: str
    body: bytes
    date: str | None = None
    retry_after: str | None = None


class ConnectionFailed(UpstreamUnreachable):
    """The connection could not be made, or broke before the reply was whole."""


def send(request: Request, *, deadline: float, max_bytes: int, cancellation: Cancellation | None = None) -> Reply:
    from tools.connectors.http.client import exchange  # Slow to import, and most commands send nothing.

    return eventloop.run(exchange(request, max_bytes), deadline, cancellation)

"""An HTTP request, its reply, and the ways in which the exchange can break."""

from collections.abc import Mapping

from msgspec import Struct

from tools.errors import UpstreamError, UpstreamUnreachable


class Request(Struct, frozen=True):
    method: str
    url: str
    headers: Mapping[str, str] = {}
    body: bytes | None = None


class Reply(Struct, frozen=True):
    status: int
    # Names are in lower case, and a repeated header's values are joined.
    headers: dict[str, str]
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

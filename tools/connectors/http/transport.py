"""One HTTP exchange: pooled, bounded in size and time, with no redirects, cookies or proxies."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache

from pyreqwest.client import Client, ClientBuilder
from pyreqwest.exceptions import BuilderError, ConnectError, DecodeError, PyreqwestError

from tools.cancellation import Cancellation
from tools.connectors import eventloop
from tools.errors import Misconfigured, UpstreamError, UpstreamUnreachable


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
    return eventloop.run(_exchange(request, max_bytes), deadline, cancellation)


@cache
def _client() -> Client:
    # Idle connections are dropped before common servers drop them (5 s), so that a write, which is never
    # retried, does not race with the close.
    builder = ClientBuilder().follow_redirects(False).no_proxy().default_cookie_store(False).error_for_status(False)
    return builder.user_agent("ToolPlane").pool_idle_timeout(timedelta(seconds=4)).build()


async def _exchange(request: Request, max_bytes: int) -> Reply:
    # The library's messages quote the URL, which holds arguments, so none is passed on.
    try:
        builder = _client().request(request.method, request.url).headers(request.headers)
        if request.body is not None:
            builder = builder.body_bytes(request.body)
        async with builder.build_streamed() as response:
            body = bytearray()
            while (chunk := await response.body_reader.read_chunk()) is not None:
                body += memoryview(chunk)
                if len(body) > max_bytes:
                    raise UpstreamError(f"The reply is larger than {max_bytes:,} bytes.", "Ask for less.")
            header = response.get_header
            return Reply(
                response.status, header("content-type") or "", bytes(body), header("date"), header("retry-after")
            )
    except ConnectError:
        raise ConnectionFailed("The source cannot be reached.") from None
    except DecodeError:
        raise UpstreamError("The source's reply is cut short or cannot be decompressed.") from None
    except (BuilderError, ValueError):
        raise Misconfigured("The request's address or one of its headers is not valid HTTP.") from None
    except PyreqwestError:
        raise ConnectionFailed("The connection to the source broke.") from None

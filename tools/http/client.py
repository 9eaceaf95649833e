"""The HTTP client behind `transport.send`. Cancelling an exchange closes its connection."""

import atexit
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from time import monotonic
from urllib.parse import quote

import aiohttp
from yarl import URL

from tools.connectors import eventloop
from tools.errors import Misconfigured, UpstreamError
from tools.http.compression import inflated
from tools.http.transport import BrokenReply, ConnectionFailed, Reply, Request

# Idle connections are dropped before common servers drop them (5 s), so that a write, which is never
# retried, does not race with the close.
IDLE_SECONDS = 4
# Only gzip is asked for. The last three do not inflate, and so are refused rather than passed on as they came.
_CODINGS = ("gzip", "x-gzip", "deflate", "br", "zstd", "compress")


async def exchange(request: Request, max_bytes: int) -> Reply:
    with _plain_errors():
        # Arguments are escaped already, and must not be unescaped. This only completes what an operator typed.
        url = URL(quote(request.url, safe="%/:?&=@!$'()*+,;[]"), encoded=True)
        async with _session().request(
            request.method, url, headers=request.headers, data=request.body, allow_redirects=False
        ) as response:
            head = Reply(response.status, _joined(response.headers), b"")
            return await _with_body(head, response.content, max_bytes)


async def _with_body(head: Reply, content: aiohttp.StreamReader, max_bytes: int) -> Reply:
    received = bytearray()
    is_compressed = head.headers.get("content-encoding", "").lower() in _CODINGS
    try:
        while len(received) <= max_bytes and (chunk := await content.readany()):
            received += chunk
        body = inflated(received, max_bytes) if is_compressed and 0 < len(received) <= max_bytes else bytes(received)
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, zlib.error):
        raise BrokenReply(head, "The source's reply is cut short, or cannot be decompressed.") from None
    if len(body) > max_bytes:
        raise BrokenReply(head, f"The reply is larger than {max_bytes:,} bytes.", "Ask for less.")
    is_framed = is_compressed or "content-length" in head.headers or "transfer-encoding" in head.headers
    return Reply(head.status, head.headers, body, is_framed)


def _joined(headers: Mapping[str, str]) -> dict[str, str]:
    joined: dict[str, str] = {}
    for name, value in headers.items():
        key, text = name.lower(), value if value.isascii() else value.encode(errors="replace").decode()
        joined[key] = f"{joined[key]}, {text}" if key in joined else text
    return joined


@cache
def _session() -> aiohttp.ClientSession:
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": "ToolPlane", "Accept-Encoding": "gzip"},
        auto_decompress=False,
        skip_auto_headers=["Content-Type"],
        middlewares=[_send_once],
        timeout=aiohttp.ClientTimeout(),
        max_field_size=65_536,
    )
    atexit.register(lambda: eventloop.run(session.close(), monotonic() + 2))
    return session


async def _send_once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """If it saw its own errors, aiohttp would repeat a PUT or DELETE whose connection broke."""
    with _plain_errors():
        return await send(request)


@contextmanager
def _plain_errors() -> Iterator[None]:
    """The library's messages quote the URL, which holds arguments, so none is passed on."""
    try:
        yield
    except aiohttp.ClientSSLError:
        raise UpstreamError("The source's TLS certificate is not trusted, or its handshake failed.") from None
    except aiohttp.ClientConnectorError:
        raise ConnectionFailed("The source cannot be reached.") from None
    except (aiohttp.ClientResponseError, aiohttp.http.HttpProcessingError):
        raise UpstreamError("The source's reply is not valid HTTP.") from None
    except ValueError:
        raise Misconfigured("The request's address or one of its headers is not valid HTTP.") from None
    except (aiohttp.ClientError, OSError):
        raise ConnectionFailed("The connection to the source broke.") from None

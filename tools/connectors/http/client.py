"""The HTTP client behind `transport.send`. Cancelling an exchange closes its connection."""

import atexit
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from time import monotonic
from urllib.parse import quote

import aiohttp
from yarl import URL

from tools.connectors import eventloop
from tools.connectors.http.transport import ConnectionFailed, Reply, Request
from tools.errors import Misconfigured, UpstreamError

# Idle connections are dropped before common servers drop them (5 s), so that a write, which is never
# retried, does not race with the close.
IDLE_SECONDS = 4


async def exchange(request: Request, max_bytes: int) -> Reply:
    with _plain_errors():
        # Arguments are escaped already, and must not be unescaped. This only completes what an operator typed.
        url = URL(quote(request.url, safe="%/:?&=@!$'()*+,;[]"), encoded=True)
        async with _session().request(
            request.method, url, headers=request.headers, data=request.body, allow_redirects=False
        ) as response:
            body = bytearray()
            while chunk := await response.content.readany():
                body += chunk
                if len(body) > max_bytes:
                    raise UpstreamError(f"The reply is larger than {max_bytes:,} bytes.", "Ask for less.")
    header = response.headers.get
    return Reply(response.status, header("Content-Type", ""), bytes(body), header("Date"), header("Retry-After"))


@cache
def _session() -> aiohttp.ClientSession:
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": "ToolPlane"},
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
    except (aiohttp.ClientPayloadError, aiohttp.ClientResponseError, aiohttp.http.HttpProcessingError):
        raise UpstreamError("The source's reply is not valid HTTP, is cut short, or cannot be decompressed.") from None
    except ValueError:
        raise Misconfigured("The request's address or one of its headers is not valid HTTP.") from None
    except (aiohttp.ClientError, OSError):
        raise ConnectionFailed("The connection to the source broke.") from None

"""The aiohttp session behind `HttpClient`."""

import re
import zlib
from collections.abc import Mapping
from urllib.parse import quote

import aiohttp
from yarl import URL

from tools.errors import GatewayError, Misconfigured, UpstreamError
from tools.http.compression import inflated
from tools.http.transport import BrokenReply, ConnectionFailed, Reply, Request

# Idle connections are dropped before common servers drop them (5 s), so that a write, which is never
# retried, does not race with the close.
IDLE_SECONDS = 4
# Only gzip is asked for. The last three do not inflate, and so are refused rather than passed on as they came.
_CODINGS = ("gzip", "x-gzip", "deflate", "br", "zstd", "compress")
_SAFE = "%/:?&=@!$'()*+,;[]"
_UNSAFE = re.compile(rf"[^\w.~{re.escape(_SAFE)}-]", re.ASCII)
_FAULTS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError)


class Connections:
    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "ToolPlane", "Accept-Encoding": "gzip"},
            auto_decompress=False,
            skip_auto_headers=["Content-Type"],
            middlewares=[_send_once],
            timeout=aiohttp.ClientTimeout(),
            max_field_size=65_536,
        )

    async def exchange(self, request: Request, max_bytes: int) -> Reply:
        # Arguments are escaped already, and must not be unescaped. This only completes what an operator typed.
        url = quote(request.url, safe=_SAFE) if _UNSAFE.search(request.url) else request.url
        try:
            response = await self._session.request(
                request.method,
                URL(url, encoded=True),
                headers=request.headers,
                data=request.body,
                allow_redirects=False,
            )
        except _FAULTS as error:
            raise _plain(error) from None
        try:
            return await _with_body(Reply(response.status, _joined(response.headers), b""), response.content, max_bytes)
        finally:
            # It closes the connection unless the reply was read to its end.
            response.release()

    async def close(self) -> None:
        await self._session.close()


async def _with_body(head: Reply, content: aiohttp.StreamReader, max_bytes: int) -> Reply:
    received = bytearray()
    is_compressed = head.headers.get("content-encoding", "").lower() in _CODINGS
    try:
        while len(received) <= max_bytes and not content.at_eof():
            received += await content.readany()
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


async def _send_once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """If it saw its own errors, aiohttp would repeat a PUT or DELETE whose connection broke."""
    try:
        return await send(request)
    except _FAULTS as error:
        raise _plain(error) from None


def _plain(error: Exception) -> GatewayError:
    """The library's messages quote the URL, which holds arguments, so none is passed on."""
    if isinstance(error, aiohttp.ClientSSLError):
        return UpstreamError("The source's TLS certificate is not trusted, or its handshake failed.")
    if isinstance(error, aiohttp.ClientConnectorError):
        return ConnectionFailed("The source cannot be reached.")
    if isinstance(error, aiohttp.ClientResponseError | aiohttp.http.HttpProcessingError):
        return UpstreamError("The source's reply is not valid HTTP.")
    if isinstance(error, ValueError):
        return Misconfigured("The request's address or one of its headers is not valid HTTP.")
    return ConnectionFailed("The connection to the source broke.")

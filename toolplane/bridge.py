"""Serves a request with Django's own handler, on a few threads. A thread is taken only once the body has arrived.

Django's ASGI handler would start a thread for each request, and read a streamed export whole before sending it.
"""

import asyncio
import re
import sys
from collections.abc import Iterator
from functools import partial
from io import BytesIO
from typing import Any

from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler, WSGIRequest
from django.db import close_old_connections
from django.http import HttpResponseBase

from toolplane.admin.hosts import ADMIN_PATHS, is_admin_path
from toolplane.api.management.formats import MAX_MANIFEST_BYTES
from toolplane.runtime import Runtime
from toolplane.web.access import METADATA_PATH, error_headers
from toolplane.web.connection import Connection
from toolplane.web.exchange import Response
from toolplane.web.middleware import RUNTIME_KEY
from tools.concurrency import Threads
from tools.errors import GatewayError, Overloaded
from tools.values import jsonvalue

# Each group of routes has this many, so that none can hold up another.
THREADS = 6
QUEUE_SECONDS = 15
# The first that matches a path.
_GROUPS = {
    "liveness": re.compile(r"/(healthz|mcp/health)/?\Z|/static/"),
    "readiness": re.compile(rf"/readyz/?\Z|{re.escape(METADATA_PATH)}"),
    "tool-list": re.compile(r"/api/tools/?\Z"),
    "admin": re.compile(rf"/({ADMIN_PATHS})"),
    "management": re.compile(""),
}


class _Failed(BytesIO):
    """In place of a body that could not be read, so that the view refuses the request and records it."""

    def __init__(self, error: GatewayError) -> None:
        self._error = error

    def read(self, size: int | None = -1) -> bytes:
        raise self._error


class _Request(WSGIRequest):
    def __init__(self, environ: dict[str, Any]) -> None:
        super().__init__(environ)
        # Django takes a body with no Content-Length to be empty.
        self._stream = environ["wsgi.input"]


class _Handler(WSGIHandler):
    request_class = _Request


class _ThreadGroup:
    def __init__(self, name: str) -> None:
        self.threads, self.free = Threads(name, THREADS), asyncio.Semaphore(THREADS)


class DjangoBridge:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._handler = runtime, _Handler()
        self._groups = {paths: _ThreadGroup(name) for name, paths in _GROUPS.items()}

    def close(self) -> None:
        for group in self._groups.values():
            group.threads.close()

    async def serve(self, connection: Connection) -> None:
        group = next(group for paths, group in self._groups.items() if paths.match(connection.path))
        try:
            environ = self._environ(connection, await _body_of(connection))
            async with asyncio.timeout(QUEUE_SECONDS):
                await group.free.acquire()
        except TimeoutError:
            record = self._runtime.trail.begin("rest", "shed")
            shed = record.fail(Overloaded("Too many management requests are under way."))
            return await connection.answer(_refusal(shed, {"x-request-id": record.id}))
        except GatewayError as error:
            return await connection.answer(_refusal(error, {}))
        try:
            status, headers, response = await group.threads.run(partial(self._respond, environ))
        finally:
            group.free.release()
        await connection.start(status, headers)
        if isinstance(response, bytes):
            return await connection.write(response, is_last=True)
        try:
            chunks: Iterator[bytes] = iter(response)
            while (chunk := await group.threads.run(partial(next, chunks, None))) is not None:
                await connection.write(chunk, is_last=False)
            await connection.write(b"", is_last=True)
        finally:
            await group.threads.run(response.close)

    def _respond(self, environ: dict[str, Any]) -> tuple[int, list[tuple[str, str]], bytes | HttpResponseBase]:
        """On a thread. Gives the body, or else the response that streams it."""
        headers: list[tuple[str, str]] = []
        response = self._handler(environ, lambda _, given: headers.extend(given))  # type: ignore[arg-type]
        headers = [(name.lower(), value.strip()) for name, value in headers]
        if response.streaming:
            # Its chunks may be made on other threads, so this one gives its connection back now.
            close_old_connections()
            return response.status_code, headers, response
        response.close()
        return response.status_code, headers, b"".join(response)

    def _environ(self, connection: Connection, body: BytesIO) -> dict[str, Any]:
        scope, headers = connection.scope, connection.headers
        host, port = scope.get("server") or ("localhost", 0)
        # Django fails on some parameters of this header, before any view runs.
        plain_type = re.match(r"[\w/+.-]*(; *boundary=[\w-]+)?", headers.get("content-type", ""))
        return {
            # With an underscore, a name could pass for the header with a hyphen that a proxy has set.
            **{f"HTTP_{name.upper().replace('-', '_')}": value for name, value in headers.items() if "_" not in name},
            "CONTENT_TYPE": plain_type[0] if plain_type else "",
            "CONTENT_LENGTH": headers.get("content-length", ""),
            "REQUEST_METHOD": connection.method,
            "SCRIPT_NAME": "",
            "PATH_INFO": connection.path.encode(errors="replace").decode("latin-1"),
            "QUERY_STRING": scope["query_string"].decode("latin-1"),
            "SERVER_NAME": host,
            "SERVER_PORT": str(port),
            "SERVER_PROTOCOL": f"HTTP/{scope['http_version']}",
            "REMOTE_ADDR": (scope.get("client") or ("",))[0],
            "wsgi.url_scheme": connection.scheme,
            "wsgi.input": body,
            "wsgi.errors": sys.stderr,
            RUNTIME_KEY: self._runtime,
        }


async def _body_of(connection: Connection) -> BytesIO:
    if is_admin_path(connection.path):
        return BytesIO(await connection.read_body(settings.DATA_UPLOAD_MAX_MEMORY_SIZE))
    try:
        is_manifest = connection.path.startswith("/apis/")
        return BytesIO(await connection.read_body(MAX_MANIFEST_BYTES if is_manifest else settings.MAX_BODY_BYTES))
    except GatewayError as error:
        return _Failed(error)


async def _refusal(error: GatewayError, headers: dict[str, str]) -> Response:
    return Response(jsonvalue.encode(error.body()), error.status, error_headers(error, None, None) | headers)

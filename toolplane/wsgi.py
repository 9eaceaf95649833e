"""The WSGI application: a lean handler for invoke and MCP, and Django's own for every other route."""

import re
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import cache, lru_cache
from http.client import responses
from io import BytesIO
from typing import Any

from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler, WSGIRequest
from django.urls import Resolver404, ResolverMatch, resolve

from toolplane import urls  # noqa: F401 - so that the first request does not wait for the imports
from toolplane.admin.hosts import is_admin_path
from toolplane.web.exchange import Request, Response
from tools.control.database import Turns
from tools.errors import GatewayError, Overloaded, ValidationFailed

_admin_turns = Turns()


def application(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
    path = environ["PATH_INFO"]
    if route := _lean_route(path[:300]):
        # No middleware runs here, so no session or cookie can ever authorize these routes.
        return _send(route.func(Request(environ), **route.kwargs), start_response)
    # Django fails on some parameters of this header, before any view runs.
    plain_type = re.match(r"[\w/+.-]*(; *boundary=[\w-]+)?", environ.get("CONTENT_TYPE", ""))
    environ["CONTENT_TYPE"] = plain_type[0] if plain_type else ""
    return _serve_admin(environ, start_response) if is_admin_path(path) else _django(environ, start_response)


def _serve_admin(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
    # Before taking a turn, so that a slow client holds up nobody.
    environ["wsgi.input"] = body = BytesIO(environ["wsgi.input"].read(settings.DATA_UPLOAD_MAX_MEMORY_SIZE + 1))
    if len(body.getbuffer()) < min(int(environ.get("CONTENT_LENGTH") or 0), settings.DATA_UPLOAD_MAX_MEMORY_SIZE):
        return _refuse(ValidationFailed("The form did not arrive whole."), start_response)
    try:
        # Static files need no database.
        with nullcontext() if environ["PATH_INFO"].startswith("/static/") else _admin_turns.take():
            return _django(environ, start_response)
    except Overloaded as error:
        return _refuse(error, start_response)


def _refuse(error: GatewayError, start_response: Callable[..., Any]) -> Iterable[bytes]:
    return _send(Response(error.message.encode(), error.status, "text/plain; charset=utf-8"), start_response)


def _send(response: Response, start_response: Callable[..., Any]) -> Iterable[bytes]:
    start_response(_status_line(response.status_code), list(response.headers.items()))
    return response.chunks


@cache
def _status_line(status: int) -> str:
    return f"{status} {responses.get(status, 'Unknown')}"


@lru_cache(maxsize=1024)
def _lean_route(path: str) -> ResolverMatch | None:
    try:
        return resolve(path, "toolplane.api.lean")
    except Resolver404:
        return None


class _Request(WSGIRequest):
    def __init__(self, environ: dict[str, Any]) -> None:
        super().__init__(environ)
        # Django takes a chunked body to be empty. The API's parsers bound what they read.
        if not environ.get("CONTENT_LENGTH") and not is_admin_path(self.path_info):
            self._stream = environ["wsgi.input"]


class _Handler(WSGIHandler):
    request_class = _Request


_django = _Handler()

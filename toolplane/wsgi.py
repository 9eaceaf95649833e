"""The WSGI application: Django's full handler for the admin, and a lean one for every other route."""

from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import Any

from django.core.handlers.wsgi import WSGIHandler, WSGIRequest
from django.urls import ResolverMatch, resolve

_ALWAYS = [("Cache-Control", "no-store"), ("X-Content-Type-Options", "nosniff")]


def application(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
    path = environ["PATH_INFO"]
    if path.startswith(("/admin", "/static/")) or path in ("/", "/favicon.ico"):
        return _admin_handler()(environ, start_response)
    # No middleware runs here, so no session or cookie can ever authorize these routes.
    route = _route(path[:300])
    response = route.func(WSGIRequest(environ), **route.kwargs)
    start_response(f"{response.status_code} {response.reason_phrase}", [*response.items(), *_ALWAYS])
    return response.events if response.streaming else [response.content]


@lru_cache(maxsize=1024)
def _route(path: str) -> ResolverMatch:
    return resolve("/" + path.removeprefix("/").removesuffix("/"), "toolplane.api.urls")


@cache
def _admin_handler() -> WSGIHandler:
    return WSGIHandler()

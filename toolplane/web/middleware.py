"""Gives each of Django's requests the runtime that serves it."""

import threading
from collections.abc import Callable
from contextlib import ExitStack

from cachetools import cached
from django.http import HttpRequest, HttpResponseBase

from toolplane.runtime import Runtime, running

# Where the ASGI application puts its runtime in the WSGI environment. No header can have this name.
RUNTIME_KEY = "toolplane.runtime"
Handler = Callable[[HttpRequest], HttpResponseBase]


def attach_runtime(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        request.runtime = request.META.get(RUNTIME_KEY) or _own_runtime()  # type: ignore[attr-defined]
        return get_response(request)

    return middleware


def runtime_of(request: HttpRequest) -> Runtime:
    runtime: Runtime = request.runtime  # type: ignore[attr-defined]
    return runtime


@cached({}, condition=threading.Condition())
def _own_runtime() -> Runtime:
    """`runserver` and Django's test client have no start-up or shut-down of ours, so they share one runtime."""
    lifetime = ExitStack()
    runtime = lifetime.enter_context(running(serves=True))
    # `atexit` would be too late: closing needs the thread pools, which Python shuts down before it.
    threading._register_atexit(lifetime.close)  # type: ignore[attr-defined]
    return runtime

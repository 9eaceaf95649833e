"""Gives each of Django's requests the runtime that serves it."""

from collections.abc import Callable
from contextlib import ExitStack
from threading import Condition

from cachetools import cached
from django.http import HttpRequest, HttpResponseBase

from toolplane.runtime import Runtime, running

# Where the ASGI application puts its runtime in the WSGI environment. No header can have this name.
RUNTIME_KEY = "toolplane.runtime"
Handler = Callable[[HttpRequest], HttpResponseBase]


def attach_runtime(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        request.runtime = request.META.get(RUNTIME_KEY) or _own_runtime()[0]  # type: ignore[attr-defined]
        return get_response(request)

    return middleware


def runtime_of(request: HttpRequest) -> Runtime:
    runtime: Runtime = request.runtime  # type: ignore[attr-defined]
    return runtime


@cached({}, condition=Condition())
def _own_runtime() -> tuple[Runtime, ExitStack]:
    """`runserver` and Django's test client have no start-up or shut-down of ours, so they share one runtime.

    It is never closed. The next process to run in the data folder loads what is left in its spool.
    """
    lifetime = ExitStack()
    return lifetime.enter_context(running(serves=True)), lifetime

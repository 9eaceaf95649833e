"""The routes that carry tool calls. Under ASGI they are answered without Django's handler."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.urls import re_path
from django.views.decorators.csrf import csrf_exempt

from toolplane.api.invoke import InvokeView
from toolplane.mcp.views import McpView
from toolplane.web import bodies
from toolplane.web.access import MODULE_PATTERN
from toolplane.web.exchange import Response
from toolplane.web.middleware import runtime_of
from toolplane.web.views import LeanView

_ROUTES: dict[str, type[LeanView]] = {
    r"^api/tools/invoke/?\Z": InvokeView,
    rf"^mcp(?:/(?P<search>search)|/modules/(?P<module>{MODULE_PATTERN}))?/?\Z": McpView,
}


@lru_cache(maxsize=1024)
def find_route(path: str) -> tuple[type[LeanView], dict[str, Any]] | None:
    for pattern, view in _ROUTES.items():
        if match := re.match(pattern, path.removeprefix("/")):
            return view, match.groupdict()
    return None


class _DjangoRequest:
    """A lean route as `runserver` and Django's test client reach it. It never streams, and notices no leaving."""

    heartbeat: Callable[[int], Response] | None = None
    is_streaming = False

    def __init__(self, request: HttpRequest) -> None:
        self.method, self.scheme, self.path = str(request.method), str(request.scheme), request.path
        self.headers = {name.lower(): value for name, value in request.headers.items()}
        # Here, since reading blocks. One byte past the limit is enough to refuse it.
        self._body = request.read(settings.MAX_BODY_BYTES + 1)

    async def read_body(self, limit: int) -> bytes:
        return bodies.read_bytes(lambda _: self._body, self.headers.get("content-length"), limit)


def _serve(view: type[LeanView], request: HttpRequest, **route: Any) -> HttpResponse:
    runtime = runtime_of(request)
    response = runtime.portal.run(view(runtime, _DjangoRequest(request)).dispatch(**route))
    return HttpResponse(response.body, status=response.status, headers=response.all_headers())


urlpatterns = [re_path(pattern, csrf_exempt(partial(_serve, view))) for pattern, view in _ROUTES.items()]

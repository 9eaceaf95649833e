"""The routes that carry tool calls. `serve` answers them with no middleware, and without Django's handler."""

from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.urls import re_path
from django.views.decorators.csrf import csrf_exempt

from toolplane.api.invoke import InvokeView
from toolplane.mcp.views import McpView
from toolplane.web.access import MODULE_PATTERN
from toolplane.web.exchange import Request

urlpatterns = [
    re_path(r"^mcp/?\Z", McpView.as_view()),
    re_path(r"^mcp/search/?\Z", McpView.as_view(), {"search": True}),
    re_path(rf"^mcp/modules/(?P<module>{MODULE_PATTERN})/?\Z", McpView.as_view()),
    re_path(r"^api/tools/invoke/?\Z", InvokeView.as_view()),
]


def _as_django_view(lean_view: Callable[..., Any]) -> Callable[..., HttpResponseBase]:
    @csrf_exempt
    def view(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        reply = lean_view(Request(request.META | {"wsgi.input": request}), **kwargs)
        kind = StreamingHttpResponse if reply.streaming else HttpResponse
        return kind(reply.chunks, status=reply.status_code, headers=reply.headers)

    return view


# For `runserver` and Django's test client.
django_urlpatterns = [
    re_path(str(route.pattern), _as_django_view(route.callback), route.default_args) for route in urlpatterns
]

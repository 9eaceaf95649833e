"""Django's request and response, without the work that they do up front. That was a fifth of a hit's time."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from django.http import HttpRequest, HttpResponseBase, QueryDict


class Request(HttpRequest):
    """Cookies, forms and the parameters of Content-Type are never read."""

    def __init__(self, environ: dict[str, Any]) -> None:
        self.META, self.method, self.path = environ, environ["REQUEST_METHOD"], environ["PATH_INFO"]

    @cached_property
    def GET(self) -> QueryDict:  # type: ignore[override]
        return QueryDict(self.META.get("QUERY_STRING", "").encode("latin-1", "replace"))

    def _get_scheme(self) -> str:
        return str(self.META["wsgi.url_scheme"])


class Response(HttpResponseBase):
    """Header values are the gateway's own, never a caller's text."""

    def __init__(
        self, body: bytes | Iterator[bytes], status: int = 200, content_type: str = "application/json"
    ) -> None:
        self.status_code, self.streaming = status, not isinstance(body, bytes)
        # What the WSGI server iterates over. It closes a generator when the client leaves.
        self.chunks = [body] if isinstance(body, bytes) else body
        self.headers = {"Content-Type": content_type, "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}  # type: ignore[assignment]

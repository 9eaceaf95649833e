"""How bodies are read and replies written. JSON goes through `jsonvalue`, which keeps every digit."""

from collections.abc import Iterable, Mapping
from typing import IO, Any

from django.conf import settings
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request

from toolplane.web import bodies
from tools.errors import ValidationFailed
from tools.manifests.documents import read_bytes
from tools.values import jsonvalue

MAX_MANIFEST_BYTES = 4 * 2**20


class ChunkedRequest(Request):
    """DRF's own takes a body with no Content-Length to be empty."""

    @property
    def stream(self) -> Any:
        # Its `read` is that of Django's request.
        return self


class OneFormat(BaseContentNegotiation):
    """A route has one parser and one renderer, whatever the headers say: `curl -d` calls its JSON a form."""

    def select_parser(self, request: Request, parsers: Iterable[BaseParser]) -> BaseParser:
        return next(iter(parsers))

    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type


class JsonRenderer(BaseRenderer):
    media_type, format, charset = "application/json", "json", None

    def render(self, data: Any, accepted_media_type: str | None = None, renderer_context: Any = None) -> bytes:
        return b"" if data is None else jsonvalue.encode(data)


class JsonParser(BaseParser):
    media_type = "application/json"

    def parse(self, stream: IO[Any], media_type: str | None = None, parser_context: Any = None) -> Any:
        return bodies.decode(_read(stream, parser_context, settings.MAX_BODY_BYTES))


class ManifestParser(BaseParser):
    """JSON or YAML."""

    media_type = "application/json"

    def parse(self, stream: IO[Any], media_type: str | None = None, parser_context: Any = None) -> Any:
        body = _read(stream, parser_context, MAX_MANIFEST_BYTES)
        # Half of a YAML manifest is a valid one too, and may lack its `security`.
        if not parser_context["request"].META.get("CONTENT_LENGTH") and not body.lstrip().startswith((b"{", b"[")):
            raise ValidationFailed("A YAML body needs a Content-Length, which shows that it arrived whole.")
        return read_bytes(body, "body")


def _read(stream: IO[bytes], context: Mapping[str, Any], limit: int) -> bytes:
    return bodies.read_bytes(stream.read, context["request"].META.get("CONTENT_LENGTH"), limit)

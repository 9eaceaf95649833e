"""MCP's Streamable HTTP transport."""

from collections.abc import Generator
from contextlib import closing
from itertools import count
from typing import Any

from django.http import HttpRequest

from cachegov.audit.record import new_record
from toolplane import pipeline
from toolplane.mcp import messages
from toolplane.mcp.messages import MAX_BATCH, ProtocolError, Reply
from toolplane.mcp.protocol import Exchange
from toolplane.web import provenance
from toolplane.web.exchange import Response
from toolplane.web.views import GatewayView
from tools.errors import GatewayError, ValidationFailed

_EVENT = b"event: message\ndata: %b\n\n"


class McpView(GatewayView):
    interface = "mcp"
    action = "message"

    def post(self, request: HttpRequest, module: str | None = None, search: bool = False) -> Response:
        environ = request.META
        try:
            message = self.read_json()
        except ValidationFailed as error:
            raise ProtocolError(messages.PARSE_ERROR, error.message) from None
        if type(message) is list and environ.get("HTTP_MCP_PROTOCOL_VERSION", "2025-03-26") == "2025-03-26":
            return self._batch(message, module, search)

        steps = Exchange(self.login, self.caller, self.record, environ, module, search).answer(message)
        try:
            next(steps)
        except StopIteration as done:
            answer: Reply = done.value
        else:
            if "text/event-stream" in environ.get("HTTP_ACCEPT", ""):
                # The call is still running. If the client leaves, the stream is closed, and that cancels it.
                stream = Response(_events(steps, message), content_type="text/event-stream")
                stream["X-Accel-Buffering"] = "no"
                return stream
            answer = pipeline.finish(steps)
        response = Response(answer.body, answer.status)
        if self.record.action in ("call", "list"):
            response["Cache-Status"] = provenance.cache_status(self.record, answer.entry)
        return self.with_error_headers(response, answer.error) if answer.error else response

    def _batch(self, batch: list[Any], module: str | None, search: bool) -> Response:
        """Only 2025-03-26 has batches. Each message is authorized and recorded as a request of its own."""
        if not 0 < len(batch) <= MAX_BATCH:
            raise ProtocolError(messages.INVALID_REQUEST, f"A batch holds 1 to {MAX_BATCH} messages.")
        self.record.action = "batch"
        bodies = []
        for message in batch:
            record = new_record(self.interface, self.action)
            caller = pipeline.sign_in(self.login, record)
            exchange = Exchange(self.login, caller, record, self.http_request.META, module, search)
            bodies.append(pipeline.finish(exchange.answer(message)).body)
        return Response(messages.batch(bodies), 200 if any(bodies) else 202)

    def error_body(self, error: GatewayError) -> bytes:
        if isinstance(error, ProtocolError):
            return messages.error_body(None, error)
        return super().error_body(error)

    def resource_path(self) -> str:
        return self.http_request.path.removesuffix("/")


def _events(steps: pipeline.Steps[Reply], message: dict[str, Any]) -> Generator[bytes, None, None]:
    with closing(steps):
        try:
            for beats in count(1):
                progress = messages.progress(message, beats)
                yield _EVENT % progress if progress else b": waiting\n\n"
                next(steps)
        except StopIteration as done:
            yield _EVENT % done.value.body

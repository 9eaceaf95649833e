"""MCP's Streamable HTTP transport."""

from collections.abc import Awaitable
from functools import partial
from typing import Any

from cachegov.audit.recording import OpenRecord
from toolplane.mcp import messages
from toolplane.mcp.messages import MAX_BATCH, ProtocolError, Reply
from toolplane.mcp.protocol import MessageHandler
from toolplane.web.exchange import Response
from toolplane.web.views import LeanView
from tools.errors import GatewayError, ValidationFailed
from tools.identity.callers import Caller

_EVENT = b"event: message\ndata: %b\n\n"


class McpView(LeanView):
    interface, action = "mcp", "message"

    async def post(self, **route: Any) -> Response:
        request = self.request
        try:
            message = await self.read_json()
        except ValidationFailed as error:
            raise ProtocolError(messages.PARSE_ERROR, error.message) from None
        if type(message) is list and request.headers.get("mcp-protocol-version", "2025-03-26") == "2025-03-26":
            return await self._batch(message, route)

        is_call = type(message) is dict and message.get("method") == "tools/call" and "id" in message
        if is_call and "text/event-stream" in request.headers.get("accept", ""):
            request.heartbeat = partial(self._beat, message)
        reply = await self._answer(message, self.caller, self.record, route)
        if request.is_streaming:
            return Response(_EVENT % reply.body)
        headers = {"cache-status": reply.cache_status} if reply.cache_status else {}
        return Response(reply.body, reply.status, headers | self.error_headers(reply.error) if reply.error else headers)

    def refusal(self, error: GatewayError) -> Response:
        if isinstance(error, ProtocolError):
            return Response(messages.error_body(None, error), error.status)
        return super().refusal(error)

    def resource_path(self) -> str:
        return self.request.path.removesuffix("/")

    def _answer(self, message: Any, caller: Caller, record: OpenRecord, route: dict[str, Any]) -> Awaitable[Reply]:
        view = route.get("module"), bool(route.get("search"))
        return MessageHandler(self.runtime, self.login, caller, record, self.request.headers, *view).answer(message)

    async def _batch(self, batch: list[Any], route: dict[str, Any]) -> Response:
        """Only 2025-03-26 has batches. Each message is authorized and recorded as a request of its own."""
        if not 0 < len(batch) <= MAX_BATCH:
            raise ProtocolError(messages.INVALID_REQUEST, f"A batch holds 1 to {MAX_BATCH} messages.")
        self.record.note_action("batch")
        bodies = []
        for message in batch:
            record = self.runtime.trail.begin(self.interface, self.action)
            caller = await self.runtime.pipeline.sign_in(self.login, record)
            bodies.append((await self._answer(message, caller, record, route)).body)
        return Response(messages.batch(bodies), 200 if any(bodies) else 202)

    def _beat(self, call: dict[str, Any], seconds: int) -> Response:
        progress = messages.progress(call, seconds)
        headers = {"x-accel-buffering": "no", "x-request-id": self.record.id}
        return Response(_EVENT % progress if progress else b": waiting\n\n", 200, headers, "text/event-stream")

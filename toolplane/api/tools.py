"""Listing and calling tools over REST."""

from typing import Any

import msgspec
from django.http import HttpRequest

from cachegov import discovery
from toolplane import pipeline, provenance
from toolplane.api import bodies
from toolplane.api.base import GatewayView
from toolplane.api.http import Response
from toolplane.headers import call_options
from tools import jsonvalue
from tools.errors import GatewayError, ValidationFailed


class InvokeView(GatewayView):
    action = "call"

    def post(self, request: HttpRequest) -> Response:
        body = bodies.read(self.read_json(), bodies.Invocation)
        role, no_cache, trace = call_options(request.META)
        timeout = body.timeout_ms and body.timeout_ms / 1000
        call = pipeline.ToolCall(
            self.login, self.caller, body.name, body.arguments or {}, role, timeout, no_cache, trace
        )
        entry = pipeline.finish(pipeline.run(call, self.record))
        response = Response(
            b"".join((b'{"result":', entry.body, b',"provenance":', provenance.of_answer(self.record, entry), b"}"))
        )
        response["Cache-Status"] = provenance.cache_status(self.record, entry)
        return response

    def error_body(self, error: GatewayError) -> bytes:
        # Not for a refusal: a forbidden tool and a missing one must give the very same body.
        if self.record.outcome == "refused":
            return super().error_body(error)
        return jsonvalue.encode(error.body() | {"provenance": msgspec.Raw(provenance.of_failure(self.record))})

    def error_reply(self, error: GatewayError) -> Response:
        response = super().error_reply(error)
        response["Cache-Status"] = provenance.cache_status(self.record)
        return response


class ToolListView(GatewayView):
    action = "list"

    def get(self, request: HttpRequest) -> Response:
        given: dict[str, Any] = self.query("q", "module", "cursor", "limit")
        query = discovery.Query(given.get("module") or None, given.get("q"), given.get("cursor"), page_limit(given))
        page, cached = discovery.list_tools(self.caller, query)
        self.record.outcome = "hit" if cached else "miss"
        response = Response(
            b"".join((b'{"tools":', page.tools, b',"nextCursor":', jsonvalue.encode(page.next_cursor), b"}"))
        )
        response["Cache-Status"] = provenance.cache_status(self.record)
        return response


def page_limit(given: dict[str, str], default: int = discovery.PAGE_SIZE) -> int:
    limit = given.pop("limit", str(default))
    if not (limit.isascii() and limit.isdigit() and len(limit) <= 4 and 1 <= int(limit) <= discovery.PAGE_SIZE):
        raise ValidationFailed(f"limit: must be a number from 1 to {discovery.PAGE_SIZE}.")
    return int(limit)

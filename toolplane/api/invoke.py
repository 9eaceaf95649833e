"""Calling a tool over REST."""

import msgspec
from django.http import HttpRequest

from toolplane import pipeline
from toolplane.web import bodies, provenance
from toolplane.web.exchange import Response
from toolplane.web.headers import call_options
from toolplane.web.views import GatewayView
from tools.errors import GatewayError
from tools.values import jsonvalue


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
        said = b',"upstream":' + entry.upstream if entry.upstream else b""
        how = provenance.of_answer(self.record, entry)
        response = Response(b"".join((b'{"result":', entry.body, said, b',"provenance":', how, b"}")))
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

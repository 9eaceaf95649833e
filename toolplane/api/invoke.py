"""Calling a tool over REST."""

from typing import Any

import msgspec

from cachegov.entry import Entry
from toolplane.pipeline import ToolCall
from toolplane.web import bodies, provenance
from toolplane.web.exchange import Response
from toolplane.web.headers import call_options
from toolplane.web.views import LeanView
from tools.errors import GatewayError
from tools.values import jsonvalue


class InvokeView(LeanView):
    interface, action = "rest", "call"

    async def post(self, **route: Any) -> Response:
        body = bodies.read(await self.read_json(), bodies.Invocation)
        options = call_options(self.request.headers, body.timeout_ms and body.timeout_ms / 1000)
        call = ToolCall(self.login, self.caller, body.name, body.arguments or {}, options)
        outcome = await self.runtime.pipeline.run(call, self.record)
        result, how = outcome.result, provenance.of_outcome(outcome)
        headers = {"cache-status": provenance.cache_status(outcome)}
        if isinstance(result, Entry):
            said = b',"upstream":' + result.upstream if result.upstream else b""
            return Response(b"".join((b'{"result":', result.body, said, b',"provenance":', how, b"}")), 200, headers)
        failure = jsonvalue.encode(result.body() | {"provenance": msgspec.Raw(how)})
        return Response(failure, result.status, headers | self.error_headers(result))

    def refusal(self, error: GatewayError) -> Response:
        """With no provenance: a forbidden tool and a missing one must give the very same body."""
        response = super().refusal(error)
        response.headers["cache-status"] = provenance.REFUSED_STATUS
        return response

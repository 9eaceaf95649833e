"""What invoke and MCP share: bearer authentication, the body, errors and the audit record."""

import asyncio
from time import monotonic
from typing import Any, ClassVar

from django.conf import settings

from toolplane.runtime import Runtime
from toolplane.web import access, bodies
from toolplane.web.exchange import Request, Response
from tools.control.changes import READ_WINDOW_SECONDS
from tools.errors import Cancelled, GatewayError, MethodNotAllowed
from tools.identity.callers import Caller, Login
from tools.values import jsonvalue


class LeanView:
    """One request's handler. No middleware runs before it, so no session or cookie can authorize these routes."""

    interface: ClassVar[str]
    # What the audit record calls the request, until more is known.
    action: ClassVar[str]
    login: Login
    caller: Caller

    def __init__(self, runtime: Runtime, request: Request) -> None:
        self.runtime, self.request = runtime, request
        self.record = runtime.trail.begin(self.interface, self.action)

    async def dispatch(self, **route: Any) -> Response:
        headers = self.request.headers
        try:
            access.check_origin(headers.get("origin"))
            self.login = access.bearer_login(headers.get("authorization"), self.runtime.verifier)
            await self._sign_in()
            if self.request.method != "POST":
                raise MethodNotAllowed("This route does not take that method.")
            response = await self.post(**route)
            self.record.succeed(response.status)
        except asyncio.CancelledError:
            self.record.fail(Cancelled())
            raise
        except Exception as error:
            response = self.refusal(self.record.fail(error))
        response.headers["x-request-id"] = self.record.id
        return response

    async def post(self, **route: Any) -> Response:
        raise NotImplementedError

    async def read_json(self) -> Any:
        began = monotonic()
        body = await self.request.read_body(settings.MAX_BODY_BYTES)
        # A client could otherwise sign in, outlast its own revocation, and only then say what it wants.
        if monotonic() - began > READ_WINDOW_SECONDS:
            await self._sign_in()
        return bodies.decode(body)

    def refusal(self, error: GatewayError) -> Response:
        return Response(jsonvalue.encode(error.body()), error.status, self.error_headers(error))

    def error_headers(self, error: GatewayError) -> dict[str, str]:
        sent = self.request.headers
        base_url = access.public_url(self.request.scheme, sent.get("host", ""))
        headers = access.error_headers(error, sent.get("authorization"), base_url, self.resource_path())
        return headers | {"allow": "POST"} if error.status == 405 else headers

    def resource_path(self) -> str:
        return ""

    async def _sign_in(self) -> None:
        self.caller = await self.runtime.pipeline.sign_in(self.login, self.record)
        self.caller.check_scope("mcp")

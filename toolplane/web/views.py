"""What invoke and MCP share: bearer authentication, limits, errors and the audit record."""

from collections import defaultdict
from time import monotonic
from typing import Any, ClassVar

from django.conf import settings
from django.http import HttpRequest
from rest_framework.views import APIView

from cachegov.audit import trail
from cachegov.audit.record import Record, new_record
from toolplane import pipeline
from toolplane.web import access, bodies
from toolplane.web.exchange import Response
from tools.control.changes import READ_WINDOW_SECONDS
from tools.errors import GatewayError, MethodNotAllowed, Overloaded
from tools.identity.callers import Caller, Login
from tools.values import jsonvalue

# A request holds a thread while its body arrives. Each list has one item for each such request of a tenant.
_readers: defaultdict[str, list[None]] = defaultdict(list)
_MAX_READERS = settings.REQUEST_THREADS // 2


class GatewayView(APIView):
    """Replies are always JSON and bodies are read once, so DRF's negotiation and request wrapper are left out."""

    interface: ClassVar[str] = "rest"
    # What the audit record calls the request.
    action: ClassVar[str]
    record: Record
    login: Login
    caller: Caller

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Response:
        self.record = record = new_record(self.interface, self.action)
        self.http_request = request
        try:
            self.admit(request.META)
            method = request.META["REQUEST_METHOD"].lower()
            handler = getattr(self, method, None) if method in ("get", "post", "delete") else None
            if handler is None:
                raise MethodNotAllowed("This route does not take that method.")
            response: Response = handler(request, **kwargs)
            if not response.streaming:
                trail.write_success(record, response.status_code)
        except Exception as error:
            response = self.error_reply(pipeline.record_failure(record, access.translate(error)))
        response["X-Request-Id"] = record.id
        return response

    def admit(self, headers: dict[str, Any]) -> None:
        access.check_origin(headers.get("HTTP_ORIGIN"))
        self.login = access.bearer_login(headers.get("HTTP_AUTHORIZATION"))
        self.sign_in()

    def sign_in(self) -> None:
        self.caller = pipeline.sign_in(self.login, self.record)
        self.caller.check_scope("mcp")

    def read_json(self) -> Any:
        environ = self.http_request.META
        readers, began = _readers[self.caller.tenant], monotonic()
        if len(readers) >= _MAX_READERS:
            raise Overloaded("Too many of this tenant's requests are still sending their bodies.")
        readers.append(None)
        try:
            body = bodies.read_bytes(environ["wsgi.input"].read, environ.get("CONTENT_LENGTH"), settings.MAX_BODY_BYTES)
        finally:
            readers.pop()
        # A client could otherwise sign in, outlast its own revocation, and only then say what it wants.
        if monotonic() - began > READ_WINDOW_SECONDS:
            self.sign_in()
        return bodies.decode(body)

    def error_body(self, error: GatewayError) -> bytes:
        return jsonvalue.encode(error.body())

    def error_reply(self, error: GatewayError) -> Response:
        return self.with_error_headers(Response(self.error_body(error), error.status), error)

    def with_error_headers(self, response: Response, error: GatewayError) -> Response:
        request = self.http_request
        base_url = access.public_url(request.scheme, request.META.get("HTTP_HOST", ""))
        headers = access.error_headers(error, request.META.get("HTTP_AUTHORIZATION"), base_url, self.resource_path())
        for name, value in headers.items():
            response[name] = value
        if error.status == 405:
            response["Allow"] = ", ".join(name.upper() for name in ("get", "post", "delete") if hasattr(self, name))
        return response

    def resource_path(self) -> str:
        return ""

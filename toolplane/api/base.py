"""What every route shares: bearer authentication, limits, errors and the audit record."""

import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack
from time import monotonic
from typing import Any, ClassVar

from django.conf import settings
from django.core.exceptions import SuspiciousOperation
from django.db import Error as DatabaseError
from django.http import HttpRequest
from rest_framework.views import APIView

from cachegov.audit import trail
from cachegov.audit.record import Record, new_record
from toolplane import pipeline
from toolplane.api.http import Response
from tools import addresses, jsonvalue
from tools.control.changes import LEASE_SECONDS
from tools.control.database import Turns
from tools.errors import (
    AuthenticationFailed,
    AuthorizationDenied,
    ControlUnavailable,
    GatewayError,
    MethodNotAllowed,
    Overloaded,
    TooLarge,
    ValidationFailed,
)
from tools.identity.callers import Caller, Login
from tools.identity.logins import login_for

METADATA_PATH = "/.well-known/oauth-protected-resource"
# A request holds a thread while its body arrives. Each list has one item for each such request of a tenant.
_readers: defaultdict[str, list[None]] = defaultdict(list)
_MAX_READERS = settings.REQUEST_THREADS // 2
_management_turns = Turns()


def public_url(request: HttpRequest) -> str:
    return settings.PUBLIC_URL or f"{request.scheme}://{request.get_host()}"


class GatewayView(APIView):
    """Replies are always JSON and bodies are read once, so DRF's negotiation and request wrapper are left out."""

    interface: ClassVar[str] = "rest"
    # What the audit record calls the request.
    action: ClassVar[str]
    # None lets in any valid token.
    scope: ClassVar[str | None] = "mcp"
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
            response = self.error_reply(pipeline.record_failure(record, _translate(error)))
        response["X-Request-Id"] = record.id
        return response

    def admit(self, headers: dict[str, Any]) -> None:
        origin = headers.get("HTTP_ORIGIN")
        if origin is not None and origin.lower() not in settings.ALLOWED_ORIGINS and not addresses.is_loopback(origin):
            raise AuthorizationDenied(
                "This Origin is not allowed.", "The operator can add it to TOOLPLANE_ALLOWED_ORIGINS."
            )
        scheme, _, token = headers.get("HTTP_AUTHORIZATION", "").partition(" ")
        if scheme.lower() != "bearer" or not token:
            raise AuthenticationFailed("The request has no bearer token.")
        self.login = login_for(token.strip())
        self.sign_in()

    def sign_in(self) -> None:
        self.caller = pipeline.sign_in(self.login, self.record)
        if self.scope:
            self.caller.check_scope(self.scope)

    def read_body(self, limit: int | None = None) -> bytes:
        """From the stream itself, so that a chunked body is read, and bounded, like any other."""
        limit = limit or settings.MAX_BODY_BYTES
        environ = self.http_request.META
        declared = int(environ.get("CONTENT_LENGTH") or 0)
        if declared > limit:
            raise _too_large(limit)
        readers, began = _readers[self.caller.tenant], monotonic()
        if len(readers) >= _MAX_READERS:
            raise Overloaded("Too many of this tenant's requests are still sending their bodies.")
        readers.append(None)
        try:
            body: bytes = environ["wsgi.input"].read(declared or limit + 1)
        finally:
            readers.pop()
        if len(body) > limit:
            raise _too_large(limit)
        if len(body) < declared:
            raise ValidationFailed("The body is shorter than its Content-Length.")
        # A client could otherwise sign in, outlast its own revocation, and only then say what it wants.
        if monotonic() - began > LEASE_SECONDS:
            self.sign_in()
        return body

    def read_json(self) -> Any:
        try:
            return jsonvalue.decode(self.read_body().removeprefix(b"\xef\xbb\xbf"))
        except jsonvalue.InvalidJson as error:
            raise ValidationFailed(f"The body {error}.") from None

    def query(self, *names: str) -> dict[str, str]:
        """A misspelt or repeated parameter is refused: ignoring `tenant` would widen a flush."""
        parameters = self.http_request.GET
        for name in parameters:
            if name not in names or len(parameters.getlist(name)) > 1:
                raise ValidationFailed(
                    f"{name[:100]}: is repeated or unknown.", f"This route takes: {', '.join(names)}."
                )
        return {name: str(parameters[name]) for name in parameters}

    def error_body(self, error: GatewayError) -> bytes:
        return jsonvalue.encode(error.body())

    def error_reply(self, error: GatewayError) -> Response:
        return self.with_error_headers(Response(self.error_body(error), error.status), error)

    def with_error_headers(self, response: Response, error: GatewayError) -> Response:
        if error.retry_after is not None:
            response["Retry-After"] = str(max(1, math.ceil(error.retry_after)))
        if error.status == 401:
            response["WWW-Authenticate"] = "Bearer " + ", ".join(self._challenge())
        if error.status == 405:
            response["Allow"] = ", ".join(name.upper() for name in ("get", "post", "delete") if hasattr(self, name))
        return response

    def _challenge(self) -> Iterable[str]:
        yield 'realm="ToolPlane"'
        if "HTTP_AUTHORIZATION" in self.http_request.META:
            yield 'error="invalid_token"'
        try:
            yield f'resource_metadata="{public_url(self.http_request)}{METADATA_PATH}{self.resource_path()}"'
        except SuspiciousOperation:
            return

    def resource_path(self) -> str:
        return ""


class ManagementView(GatewayView):
    """These use the database from the request's own thread."""

    scope = "admin"

    @property
    def actor(self) -> str:
        return f"api:{self.caller.principal} ({self.caller.via})"

    def admit(self, headers: dict[str, Any]) -> None:
        super().admit(headers)
        trail.reserve(self.record)
        self._held.enter_context(_management_turns.take())
        # Rights may have changed during the wait for a turn.
        self.sign_in()
        self.record.action = f"{self.action}:{headers['REQUEST_METHOD'].lower()[:10]}"

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Response:
        with ExitStack() as self._held:
            return super().dispatch(request, *args, **kwargs)


def _too_large(limit: int) -> TooLarge:
    return TooLarge(f"The body is larger than {limit:,} bytes.")


def _translate(error: Exception) -> Exception:
    if isinstance(error, DatabaseError):
        return ControlUnavailable()
    if isinstance(error, SuspiciousOperation | OSError):
        return ValidationFailed("The request is malformed, or was cut short.")
    return error

"""The three kinds of view: open to all, needing a token, and using the control database."""

from contextlib import ExitStack
from typing import Any, ClassVar, cast

from django.http import HttpRequest, HttpResponseBase
from rest_framework.request import Request
from rest_framework.views import APIView

from cachegov.audit import trail
from cachegov.audit.record import new_record
from toolplane import pipeline
from toolplane.api.management.formats import ChunkedRequest
from toolplane.api.management.inputs import Query
from toolplane.web import access
from tools.control.database import Turns
from tools.errors import NotFound
from tools.identity.callers import Caller, Login

_turns = Turns()


class BaseView(APIView):
    @property
    def public_url(self) -> str | None:
        request = self.request
        host = request.headers.get("Host") or f"{request.META['SERVER_NAME']}:{request.get_port()}"
        return access.public_url(request.scheme, host)

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Any:
        response["Cache-Control"] = "no-store"
        return super().finalize_response(request, response, *args, **kwargs)


class OpenView(BaseView):
    authentication_classes = permission_classes = ()
    http_method_names = ["get", "head"]


class AuditedView(BaseView):
    """Needs a token, and writes one audit record for each request before it answers."""

    # Not HEAD, which would run `get`, and so a flush.
    http_method_names = ["get", "post", "delete"]
    # What the audit record calls the request.
    audit_action: ClassVar[str]
    # None lets in any valid token.
    scope: ClassVar[str | None]
    # By method. One that is not named takes no query parameters.
    query_serializers: ClassVar[dict[str, type[Query]]] = {}
    query: dict[str, Any]

    @property
    def caller(self) -> Caller:
        return cast(Caller, self.request.user)

    def initialize_request(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Request:
        self.record = new_record("rest", self.audit_action)
        context = self.get_parser_context(request)
        return ChunkedRequest(
            request, self.get_parsers(), self.get_authenticators(), self.get_content_negotiator(), context
        )

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        self.admit(request)
        if request.method in self.allowed_methods:
            self.query = self.query_serializers.get(request.method, Query).read(request.query_params)

    def admit(self, request: Request) -> None:
        """Runs once the caller has signed in and holds the scope."""

    def sign_in_again(self) -> None:
        """Call it after any wait, during which rights may have changed."""
        self.request.user = pipeline.sign_in(cast(Login, self.request.auth), self.record)  # type: ignore[assignment]
        self.check_permissions(self.request)

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            trail.write_success(self.record, response.status_code)
        except Exception as error:
            response = self.handle_exception(error)
        response["X-Request-Id"] = self.record.id
        return super().finalize_response(request, response, *args, **kwargs)


class ManagementView(AuditedView):
    """Uses the control database from the request's own thread, so only a few run at a time."""

    scope = "admin"

    @property
    def actor(self) -> str:
        return f"api:{self.caller.principal} ({self.caller.via})"

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        with ExitStack() as self._held:
            return super().dispatch(request, *args, **kwargs)

    def admit(self, request: Request) -> None:
        trail.reserve(self.record)
        self._held.enter_context(_turns.take())
        self.sign_in_again()
        self.record.action = f"{self.audit_action}:{str(request.method).lower()[:10]}"


class NoRouteView(AuditedView):
    audit_action, scope, schema = "unknown-route", None, None

    def admit(self, request: Request) -> None:
        raise NotFound("There is no such route.", "/api/openapi.json describes the routes.")

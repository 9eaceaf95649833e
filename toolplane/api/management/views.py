"""The three kinds of view: open to all, needing a token, and using the control database."""

from typing import Any, ClassVar, cast

from django.http import HttpRequest, HttpResponseBase
from rest_framework.request import Request
from rest_framework.views import APIView

from toolplane.api.management.formats import ChunkedRequest
from toolplane.api.management.inputs import Query
from toolplane.runtime import Runtime
from toolplane.web import access
from toolplane.web.middleware import runtime_of
from tools.errors import NotFound
from tools.identity.callers import Caller


class BaseView(APIView):
    @property
    def runtime(self) -> Runtime:
        return runtime_of(self.request)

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

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        self.record = runtime_of(request).trail.begin("rest", self.audit_action)
        return super().dispatch(request, *args, **kwargs)

    def initialize_request(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Request:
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

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            self.record.succeed(response.status_code)
        except Exception as error:
            response = self.handle_exception(error)
        response["X-Request-Id"] = self.record.id
        return super().finalize_response(request, response, *args, **kwargs)


class ManagementView(AuditedView):
    """Does nothing unless its audit record can be written."""

    scope = "admin"

    @property
    def actor(self) -> str:
        return f"api:{self.caller.principal} ({self.caller.via})"

    def admit(self, request: Request) -> None:
        self.record.reserve()
        self.record.note_action(f"{self.audit_action}:{str(request.method).lower()[:10]}")


class NoRouteView(AuditedView):
    audit_action, scope, schema = "unknown-route", None, None

    def admit(self, request: Request) -> None:
        raise NotFound("There is no such route.", "/api/openapi.json describes the routes.")

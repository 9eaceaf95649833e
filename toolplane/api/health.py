"""The routes that need no token."""

from typing import Any

from django.core.exceptions import SuspiciousOperation
from django.http import HttpRequest
from rest_framework.views import APIView

from cachegov.audit import trail
from cachegov.backend import backend
from cachegov.store.base import StoreUnavailable
from toolplane.api.base import public_url
from toolplane.api.http import Response, json_response
from tools.control.state import state
from tools.errors import GatewayError, MethodNotAllowed, ValidationFailed
from tools.identity.jwts import providers


class OpenView(APIView):
    def get(self, request: HttpRequest, **kwargs: Any) -> Response:
        raise NotImplementedError

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Response:
        try:
            if request.method not in ("GET", "HEAD"):
                raise MethodNotAllowed("This route takes only GET.")
            return self.get(request, **kwargs)
        except GatewayError as error:
            response = json_response(error.body(), error.status)
            response["Allow"] = "GET, HEAD"
            return response


class HealthView(OpenView):
    def get(self, request: HttpRequest, **kwargs: Any) -> Response:
        return json_response({"status": "ok"})


class ReadyView(OpenView):
    """Ready means able to answer. Without Redis it still is, so that is reported and no more."""

    def get(self, request: HttpRequest, **kwargs: Any) -> Response:
        checks = {}
        for name, check in (
            ("database", state.sync),
            ("audit", trail.spool.check),
            ("cache", backend().store.key_count),
        ):
            try:
                check()
                checks[name] = "ok"
            except (GatewayError, StoreUnavailable):
                checks[name] = "unavailable"
        ready = checks["database"] == checks["audit"] == "ok"
        status = "unavailable" if not ready else "ok" if checks["cache"] == "ok" else "degraded"
        return json_response({"status": status, "checks": checks}, 200 if ready else 503)


class ProtectedResourceView(OpenView):
    """RFC 9728, which MCP clients read to learn where to sign in."""

    def get(self, request: HttpRequest, **kwargs: Any) -> Response:
        try:
            resource = public_url(request) + (kwargs.get("resource") or "")
        except SuspiciousOperation:
            raise ValidationFailed("This Host is not known.", "The operator should set TOOLPLANE_PUBLIC_URL.") from None
        state.sync()
        return json_response(
            {
                "resource": resource,
                "resource_name": "ToolPlane",
                "authorization_servers": sorted({provider.spec.issuer for provider in providers()}),
                "bearer_methods_supported": ["header"],
            }
        )

"""The routes that need no token."""

from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from cachegov.store.base import StoreUnavailable
from toolplane.api.management import replies
from toolplane.api.management.views import OpenView
from tools.errors import GatewayError, ValidationFailed
from tools.identity.jwts import providers


class HealthView(OpenView):
    @extend_schema(operation_id="health", responses=replies.Health)
    def get(self, request: Request) -> Response:
        """Whether the process is up"""
        return Response({"status": "ok"})


class ReadyView(OpenView):
    """Ready means able to answer. Without Redis it still is, so that is reported and no more."""

    @extend_schema(operation_id="ready", responses={200: replies.Readiness, 503: replies.Readiness})
    def get(self, request: Request) -> Response:
        """Whether this server can answer calls"""
        runtime, checks = self.runtime, {}
        for name, check in (
            ("database", lambda: runtime.portal.run(runtime.state.sync())),
            ("audit", runtime.trail.spool.check),
            ("cache", lambda: runtime.portal.run(runtime.cache.store.key_count())),
        ):
            try:
                check()
                checks[name] = "ok"
            except (GatewayError, StoreUnavailable):
                checks[name] = "unavailable"
        ready = checks["database"] == checks["audit"] == "ok"
        status = "unavailable" if not ready else "ok" if checks["cache"] == "ok" else "degraded"
        return Response({"status": status, "checks": checks}, 200 if ready else 503)


class ProtectedResourceView(OpenView):
    """RFC 9728, which MCP clients read to learn where to sign in."""

    schema = None

    def get(self, request: Request, resource: str = "") -> Response:
        if not self.public_url:
            raise ValidationFailed("This Host is not known.", "The operator should set TOOLPLANE_PUBLIC_URL.")
        portal, state = self.runtime.portal, self.runtime.state
        portal.run(state.sync())
        return Response(
            {
                "resource": self.public_url + resource,
                "resource_name": "ToolPlane",
                "authorization_servers": sorted({provider.spec.issuer for provider in portal.run(providers(state))}),
                "bearer_methods_supported": ["header"],
            }
        )

"""Every route but the admin's. A trailing slash is dropped before matching."""

from django.http import HttpRequest
from django.urls import path, re_path

from toolplane.api import cache, health, metrics, openapi, resources, tools
from toolplane.api.base import METADATA_PATH, GatewayView
from toolplane.api.http import Response
from toolplane.mcp.views import McpView
from tools.errors import NotFound

_MODULE = r"[A-Za-z0-9_.-]{1,128}"


class NoRouteView(GatewayView):
    action = "unknown-route"
    scope = None

    def get(self, request: HttpRequest) -> Response:
        raise NotFound("There is no such route.", "/api/openapi.json describes the routes.")

    post = delete = get


urlpatterns = [
    path("mcp", McpView.as_view()),
    path("mcp/search", McpView.as_view(), {"search": True}),
    re_path(rf"^mcp/modules/(?P<module>{_MODULE})\Z", McpView.as_view()),
    path("api/tools/invoke", tools.InvokeView.as_view()),
    path("api/tools", tools.ToolListView.as_view()),
    path("api/cache/stats", cache.StatsView.as_view()),
    path("api/cache/flush", cache.FlushView.as_view()),
    re_path(r"^api/cache/jobs/(?P<job_id>[0-9]{1,18})\Z", cache.FlushJobView.as_view()),
    path("api/audit", cache.AuditListView.as_view()),
    path("api/audit/<request_id>", cache.AuditRecordView.as_view()),
    path("api/auth/tokens", resources.TokenListView.as_view()),
    path("api/auth/tokens/<token_id>", resources.TokenView.as_view()),
    path("api/openapi.json", openapi.OpenApiView.as_view()),
    path("apis/erpbridge.io/v1/<plural>", resources.ResourceView.as_view()),
    path("metrics", metrics.MetricsView.as_view()),
    re_path(r"^(?:healthz|mcp/health)\Z", health.HealthView.as_view()),
    path("readyz", health.ReadyView.as_view()),
    re_path(
        rf"^{METADATA_PATH[1:]}(?P<resource>/mcp(?:/search|/modules/{_MODULE})?)?\Z",
        health.ProtectedResourceView.as_view(),
    ),
    re_path(r"", NoRouteView.as_view()),
]

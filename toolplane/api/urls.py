"""Every route but the admin's."""

from django.urls import path, re_path

from toolplane.admin.hosts import ADMIN_PATHS
from toolplane.api import lean
from toolplane.api.management import audit, cache, catalog, description, health, manifests, metrics, tokens
from toolplane.api.management.views import NoRouteView
from toolplane.web.access import METADATA_PATH, MODULE_PATTERN
from tools.manifests.kinds import API_VERSION

_VIEWS = {
    "api/tools": catalog.ToolListView,
    "api/cache/stats": cache.StatsView,
    "api/cache/flush": cache.FlushView,
    "api/cache/jobs/<int:pk>": cache.FlushJobView,
    "api/audit": audit.AuditListView,
    "api/audit/<str:request_id>": audit.AuditRecordView,
    "api/auth/tokens": tokens.TokenListView,
    "api/auth/tokens/<str:pk>": tokens.TokenView,
    "api/openapi.json": description.OpenApiView,
    f"apis/{API_VERSION}/<str:plural>": manifests.ManifestView,
    "metrics": metrics.MetricsView,
    "healthz": health.HealthView,
    "mcp/health": health.HealthView,
    "readyz": health.ReadyView,
}

urlpatterns = [
    *lean.urlpatterns,
    *(path(route + slash, view.as_view()) for route, view in _VIEWS.items() for slash in ("", "/")),
    re_path(
        rf"^{METADATA_PATH[1:]}(?P<resource>/mcp(?:/search|/modules/{MODULE_PATTERN})?)?/?\Z",
        health.ProtectedResourceView.as_view(),
    ),
    re_path(rf"^(?!{ADMIN_PATHS})", NoRouteView.as_view()),
]

"""The admin site. The URLconf imports it, so commands never load it."""

from typing import Any

from django.contrib.auth import models as auth
from django.contrib.sessions.backends.db import SessionStore
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from unfold.forms import AuthenticationForm
from unfold.sites import UnfoldAdminSite

from cachegov import models as cachegov
from cachegov.admin.access import operations_of
from cachegov.admin.dashboard import DashboardFilters, dashboard
from cachegov.admin.figures import PERIODS
from cachegov.admin.flushes import FlushPages
from cachegov.admin.requests import RequestPages
from cachegov.admin.verifications import VerificationAdmin
from toolplane.admin import throttle
from toolplane.admin.staff import StaffAdmin, StaffGroupAdmin
from toolplane.admin.trial import ToolPagesWithTrial
from tools import models as tools
from tools.admin import cells, history, identities, sources, tokens

DEFAULT_PERIOD = "1h"
MENU: dict[str, dict[Any, Any]] = {
    "": {tools.Tool: ToolPagesWithTrial, cachegov.AuditRecord: RequestPages, cachegov.FlushJob: FlushPages},
    "Access": {
        tools.Tenant: identities.TenantPages,
        tools.Group: identities.GroupPages,
        tools.Principal: identities.PrincipalPages,
        tools.Token: tokens.TokenPages,
        tools.Approval: identities.ApprovalPages,
        tools.IdentityProvider: identities.IdentityProviderPages,
        tools.Revocation: tokens.RevocationPages,
    },
    "Connections": {
        tools.Source: sources.SourcePages,
        tools.Plugin: sources.PluginPages,
        tools.PluginBinding: sources.PluginBindingPages,
    },
    "History": {
        tools.Revision: history.RevisionAdmin,
        tools.PolicyVersion: history.PolicyVersionAdmin,
        tools.SchemaVersion: history.SchemaVersionAdmin,
        cachegov.Verification: VerificationAdmin,
    },
    "Staff": {auth.User: StaffAdmin, auth.Group: StaffGroupAdmin},
}


class LoginForm(AuthenticationForm):  # type: ignore[misc]
    def clean(self) -> Any:
        if self.errors:
            return self.cleaned_data
        attempt = throttle.admit(self.request, self.cleaned_data["username"])
        if attempt is None:
            minutes = throttle.WINDOW.seconds // 60
            raise ValidationError(f"Too many failed attempts. Try again in {minutes} minutes.", code="throttled")
        cleaned = super().clean()
        attempt.forgive()
        return cleaned


class Site(UnfoldAdminSite):  # type: ignore[misc]
    login_form, login_template = LoginForm, "toolplane/login.html"

    def index(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        request.current_app = self.name
        context = self.each_context(request) | {"title": "Dashboard"}
        if request.user.has_perm("cachegov.view_rollup"):
            filters = context["filters"] = DashboardFilters({"period": DEFAULT_PERIOD} | request.GET.dict())
            if filters.is_valid():
                wanted = filters.cleaned_data
                period = PERIODS[wanted["period"] or DEFAULT_PERIOD]
                context["panels"] = list(dashboard(operations_of(request), period, wanted["tenant"], wanted["module"]))
        else:
            context["lead"] = "You may not see the dashboard. An administrator can add you to a staff group."
        return TemplateResponse(request, "toolplane/page.html", context)

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        response: HttpResponse = super().login(request, extra_context)
        if isinstance(response, TemplateResponse):
            if response.context_data and response.context_data["form"].has_error(NON_FIELD_ERRORS, "throttled"):
                response.status_code = 429
                response["Retry-After"] = throttle.WINDOW.seconds
        elif request.method == "POST" and request.user.is_authenticated:
            throttle.remember_browser(response, request.user.get_username())
            SessionStore.clear_expired()
        return response

    def get_sidebar_list(self, request: HttpRequest) -> list[dict[str, Any]]:
        sections = {title: [self._item(request, model) for model in models] for title, models in MENU.items()}
        home = cells.url("index")
        sections[""].insert(
            0,
            {
                "title": "Dashboard",
                "icon": "dashboard",
                "link": home,
                "active": request.path == home,
                "has_permission": True,
            },
        )
        return [
            {"title": title, "items": items}
            for title, items in sections.items()
            if any(item["has_permission"] for item in items)
        ]

    def _item(self, request: HttpRequest, model: Any) -> dict[str, Any]:
        pages = self.get_model_admin(model)
        link = cells.url(f"{model._meta.app_label}_{model._meta.model_name}_changelist")
        return {
            "title": pages.title,
            "icon": pages.icon,
            "link": link,
            "active": request.path.startswith(link),
            "has_permission": pages.has_view_permission(request),
        }


site = Site()
for _section in MENU.values():
    for _model, _pages in _section.items():
        site.register(_model, _pages)

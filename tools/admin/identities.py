"""Pages for who may call: tenants, groups, principals, approvals and identity providers."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from django import forms
from django.http import HttpRequest

from tools.admin import cells, editing
from tools.admin.fields import LinesField, MappingField, MomentField, NameField, NameFilter, names_of, tenant_names
from tools.admin.pages import BulkAction, Search
from tools.admin.panels import Button
from tools.admin.resources import ResourcePages
from tools.manifests import kinds
from tools.models import Principal, Resource, Tool


class TenantForm(editing.SpecForm):
    attributes = MappingField(
        4, required=False, help_text="What sources can be told about a caller, in YAML: customers: [c1, c2]"
    )


class GroupForm(TenantForm):
    tenant = NameField(tenant_names, initial=kinds.DEFAULT_TENANT)
    roles = LinesField(help_text="One on each line.")
    field_order = ["name", "tenant", "roles", "groups", "attributes"]


class PrincipalForm(GroupForm):
    groups = LinesField(help_text="One on each line. They must belong to the same tenant.")
    active = forms.BooleanField(required=False, initial=True, help_text="The tokens of an inactive one are refused.")


class ApprovalForm(editing.SpecForm):
    principal = NameField(names_of(Principal))
    tool = NameField(names_of(Tool))
    expiresAt = MomentField(label="Expires (UTC)", help_text="Leave empty for an approval with no end.")


class TenantFilters(Search):
    tenant = NameFilter(tenant_names)


class TenantPages(ResourcePages):
    icon, add_label = "apartment", "Add tenant"
    lead = "No cache entry is ever shared between tenants. A principal that names none belongs to the tenant default."
    columns = ("Tenant", "Attributes", "Changed (UTC)")
    editor = TenantForm

    def summary(self, spec: kinds.TenantSpec) -> Sequence[object]:
        return [cells.listed(spec.attributes)]

    def detail_buttons(self, request: HttpRequest, row: Resource) -> Iterator[Button]:
        yield Button("Principals", cells.url("tools_principal_changelist", tenant=row.name))
        yield Button("Policy versions", cells.url("tools_policyversion_changelist", tenant=row.name))
        yield from super().detail_buttons(request, row)


class GroupPages(ResourcePages):
    icon, add_label = "groups", "Add group"
    lead = "A group gives its roles and attributes to the principals that name it."
    columns = ("Group", "Tenant", "Roles", "Attributes", "Changed (UTC)")
    filters, editor = TenantFilters, GroupForm

    def summary(self, spec: kinds.GroupSpec) -> Sequence[object]:
        return spec.tenant, cells.listed(spec.roles), cells.listed(spec.attributes)


class PrincipalPages(ResourcePages):
    icon, add_label = "badge", "Add principal"
    lead = "The agents and people that call tools. Editing one retires its tenant's cache entries."
    columns = ("Principal", "State", "Tenant", "Roles", "Groups", "Changed (UTC)")
    filters, editor = TenantFilters, PrincipalForm
    deletion_note = "Its tokens are revoked, and its approvals deleted."

    def summary(self, spec: kinds.PrincipalSpec) -> Sequence[object]:
        state = cells.badge("active", "good") if spec.active else cells.badge("inactive")
        return state, spec.tenant, cells.listed(spec.roles), cells.listed(spec.groups)

    def detail_buttons(self, request: HttpRequest, row: Resource) -> Iterator[Button]:
        yield Button("Requests", cells.url("cachegov_auditrecord_changelist", principal=row.name))
        yield Button("Tokens", cells.url("tools_token_changelist", q=row.name))
        yield from super().detail_buttons(request, row)

    def bulk_actions(self) -> dict[str, BulkAction]:
        return {
            "activate": BulkAction("Activate", "change", partial(self._set_active, True)),
            "deactivate": BulkAction("Deactivate", "change", partial(self._set_active, False)),
        }

    def _set_active(self, active: bool, request: HttpRequest, rows: list[Any]) -> None:
        editing.store_each(request, rows, "spec", active=active)


class ApprovalPages(ResourcePages):
    icon, add_label = "approval", "Add approval"
    lead = "An approval lets one principal call a tool that has requiresApproval."
    columns = ("Approval", "State", "Principal", "Tool", "Expires (UTC)", "Changed (UTC)")
    editor = ApprovalForm

    def summary(self, spec: kinds.ApprovalSpec) -> Sequence[object]:
        return cells.validity(spec.expires_at), spec.principal, spec.tool, cells.moment(spec.expires_at, "never")


class IdentityProviderPages(ResourcePages):
    icon, add_label = "verified_user", "Add identity provider"
    lead = "Callers may present a JWT from one of these instead of a token."
    columns = ("Provider", "Issuer", "Audience", "Tenants", "Changed (UTC)")

    def summary(self, spec: kinds.IdentityProviderSpec) -> Sequence[object]:
        return spec.issuer, spec.audience, cells.listed(spec.tenants)

"""Pages for API tokens, and for ending logins made with a JWT."""

from collections.abc import Iterable, Sequence
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404

from tools.admin import cells
from tools.admin.fields import LinesField, MomentField, NameField, names_of
from tools.admin.pages import FORM, WRITE, BulkAction, Pages, actor_of, page
from tools.admin.panels import Button, Code, FormPanel
from tools.errors import GatewayError
from tools.identity import revocations, tokens
from tools.manifests.kinds import PRODUCTION
from tools.models import IdentityProvider, Principal, Revocation, Token


class TokenForm(forms.Form):
    principal = NameField(names_of(Principal))
    environment = forms.CharField(initial=PRODUCTION)
    scopes = forms.MultipleChoiceField(
        initial=["mcp"],
        widget=forms.CheckboxSelectMultiple,
        choices=[
            ("mcp", "mcp: list and call tools"),
            ("metrics", "metrics: read /metrics"),
            ("admin", "admin: everything, including changing manifests through the API"),
        ],
    )
    roles = LinesField(help_text="One on each line. Leave empty for all of the principal's roles.")
    expires_at = MomentField(label="Expires (UTC)", help_text="Leave empty for a token with no end.")


class TokenPages(Pages):
    icon, add_label = "key", "Issue token"
    lead = "Only a digest of each token is kept. A revocation holds on every server from the next call."
    columns = ("Id", "Principal", "State", "Roles", "Scopes", "Environment", "Issued (UTC)", "Expires (UTC)", "")

    def matching(self, wanted: dict[str, Any]) -> QuerySet[Any]:
        return Token.objects.filter(Q(principal__icontains=wanted["q"]) | Q(id=wanted["q"])).order_by("-created_at")

    def table_rows(self, request: HttpRequest, rows: list[Any]) -> Iterable[Sequence[object]]:
        for token, roles in zip(rows, tokens.held_roles(rows), strict=True):
            revocable = self.may(request, "change") and not token.revoked_at
            yield (
                cells.code(token.id),
                cells.described(token.principal, f"only as {', '.join(token.roles)}" if token.roles else ""),
                cells.badge("revoked", "bad") if token.revoked_at else cells.validity(token.expires_at),
                cells.listed(roles),
                cells.listed(token.scopes),
                token.environment,
                cells.moment(token.created_at),
                cells.moment(token.expires_at, "never"),
                cells.row_button("Revoke", self.url("revoke", token.id)) if revocable else "",
            )

    def bulk_actions(self) -> dict[str, BulkAction]:
        return {"revoke": BulkAction("Revoke selected", "change", self._revoke_all)}

    @page("add/", "add", "add", FORM)
    def add(self, request: HttpRequest) -> HttpResponse:
        form = TokenForm(request.POST or None)
        if form.is_valid():
            try:
                token, secret = tokens.issue(actor=actor_of(request), **form.cleaned_data)
            except GatewayError as error:
                form.add_error(None, error.message)
            else:
                # With no redirect, which would have to keep the secret in a session or a cookie.
                shown = Code(secret, title=f"Token for {token.principal}", note="Copy it now. It is never shown again.")
                return self.render(request, token.id, shown, buttons=[Button("Done", self.url("changelist"))])
        return self.render(request, self.add_label, FormPanel(form, "Issue"))

    @page("<slug:pk>/revoke/", "revoke", "change", WRITE)
    def revoke(self, request: HttpRequest, pk: str) -> HttpResponse:
        self._revoke_all(request, [get_object_or_404(Token, pk=pk)])
        return HttpResponseRedirect(self.url("changelist"))

    def _revoke_all(self, request: HttpRequest, rows: list[Any]) -> None:
        for token in rows:
            tokens.revoke(token.id, actor_of(request))
        messages.success(request, f"Revoked {', '.join(token.id for token in rows)}.")


class RevocationForm(forms.Form):
    provider = NameField(names_of(IdentityProvider))
    claim = forms.ChoiceField(
        label="Refuse",
        initial="sid",
        widget=forms.RadioSelect,
        choices=[("sid", "One login, by its sid claim"), ("sub", "Every login of a subject, by its sub claim")],
    )
    value = forms.CharField(label="The claim's value")


class RevocationPages(Pages):
    icon, heading, add_label = "block", "Ended logins", "End a login"
    lead = "JWTs with these claims are refused, even though they have not expired, by every provider of the issuer."
    columns = ("Provider", "Claim", "Value", "By", "When (UTC)", "")

    def matching(self, wanted: dict[str, Any]) -> QuerySet[Any]:
        return Revocation.objects.filter(value__icontains=wanted["q"]).order_by("-id")

    def table_rows(self, request: HttpRequest, rows: list[Any]) -> Iterable[Sequence[object]]:
        for row in rows:
            undo = cells.row_button("Allow again", self.url("undo", row.pk)) if self.may(request, "delete") else ""
            provider = cells.described(row.provider, row.issuer)
            yield provider, row.get_claim_display(), row.value, row.actor, cells.moment(row.at), undo

    @page("add/", "add", "add", FORM)
    def add(self, request: HttpRequest) -> HttpResponse:
        form = RevocationForm(request.POST or None)
        if form.is_valid():
            try:
                revocations.revoke(actor=actor_of(request), **form.cleaned_data)
            except GatewayError as error:
                form.add_error(None, error.message)
            else:
                messages.success(request, "Those JWTs are refused from the next call.")
                return HttpResponseRedirect(self.url("changelist"))
        return self.render(request, self.add_label, FormPanel(form, "Refuse", style="danger"))

    @page("<int:pk>/undo/", "undo", "delete", WRITE)
    def undo(self, request: HttpRequest, pk: int) -> HttpResponse:
        row: Any = get_object_or_404(Revocation, pk=pk)
        revocations.lift(row.provider, row.claim, row.value, actor_of(request))
        messages.success(request, "Those JWTs are accepted again.")
        return HttpResponseRedirect(self.url("changelist"))

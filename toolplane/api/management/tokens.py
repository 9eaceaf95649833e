"""API tokens over HTTP."""

from typing import Any

from django.db import transaction
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import ListField

from toolplane.api.management import replies
from toolplane.api.management.inputs import Input, LabelText, NameText, Text, Time
from toolplane.api.management.views import ManagementView
from tools.errors import ValidationFailed
from tools.identity import tokens
from tools.identity.callers import SCOPES
from tools.manifests import stored
from tools.manifests.applying import apply
from tools.manifests.documents import Document
from tools.manifests.kinds import DEFAULT_TENANT, PRODUCTION
from tools.manifests.parsing import new_document
from tools.models import Token


class TokenRequest(Input):
    """A token to issue."""

    name = LabelText(help_text="The principal. One that does not exist is made with `roles` and `tenant`.")
    scopes = ListField(child=Text(), default=list, help_text=f"Among {', '.join(SCOPES)}. Default: mcp")
    roles = ListField(child=LabelText(), default=list)
    expiresAt = Time(allow_null=True, default=None)
    tenant = NameText(allow_null=True, default=None)
    environment = NameText(default=PRODUCTION)

    @transaction.atomic
    def create(self, validated_data: dict[str, Any]) -> tuple[Token, str]:
        """The token and its secret."""
        name, tenant, roles, actor = (validated_data[key] for key in ("name", "tenant", "roles", "actor"))
        known = stored.find("Principal", name)
        if not known:
            manifest = new_document("Principal", name, {"tenant": tenant or DEFAULT_TENANT, "roles": roles})
            apply([Document(manifest, "body")], actor, expected={f"Principal/{name}": ""})
        elif tenant not in (None, known[0].tenant):
            raise ValidationFailed(f"tenant: {name} belongs to {known[0].tenant}.")
        return tokens.issue(
            name,
            actor,
            environment=validated_data["environment"],
            scopes=validated_data["scopes"],
            roles=roles if known else (),
            expires_at=validated_data["expiresAt"],
        )


class TokenListView(ManagementView):
    audit_action = "tokens"

    @extend_schema(operation_id="listTokens", responses=replies.Token(many=True))
    def get(self, request: Request) -> Response:
        """Tokens, without their secrets"""
        return Response(tokens.describe_all(Token.objects.order_by("created_at")))

    @extend_schema(operation_id="createToken", request=TokenRequest, responses={201: replies.IssuedToken})
    def post(self, request: Request) -> Response:
        """Issue a token"""
        serializer = TokenRequest(data=request.data)
        serializer.is_valid(raise_exception=True)
        token, secret = serializer.save(actor=self.actor)
        return Response(tokens.describe(token) | {"token": secret}, 201)


class TokenView(ManagementView):
    audit_action = "tokens"

    @extend_schema(operation_id="revokeToken", responses={204: None})
    def delete(self, request: Request, pk: str) -> Response:
        """Revoke a token"""
        tokens.revoke(pk, self.actor)
        return Response(status=204)

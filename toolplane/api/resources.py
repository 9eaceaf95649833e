"""Manifests and tokens over HTTP."""

from django.db import transaction
from django.http import HttpRequest

from toolplane.api import bodies
from toolplane.api.base import ManagementView
from toolplane.api.http import Response, json_response
from tools.errors import NotFound, ValidationFailed
from tools.identity import tokens
from tools.manifests import stored
from tools.manifests.applying import apply
from tools.manifests.documents import Document, read_bytes
from tools.manifests.kinds import DEFAULT_TENANT
from tools.manifests.parsing import kind_named, new_document
from tools.models import Token

MAX_MANIFEST_BYTES = 4 * 2**20


class ResourceView(ManagementView):
    action = "manifests"

    def get(self, request: HttpRequest, plural: str) -> Response:
        given = self.query("name", "version")
        return json_response(
            [row.document() for row in stored.find(_kind(plural), given.get("name"), given.get("version"))]
        )

    def post(self, request: HttpRequest, plural: str) -> Response:
        kind = _kind(plural)
        self.query()
        body = self.read_body(MAX_MANIFEST_BYTES)
        # Half of a YAML manifest is a valid one too, and may lack its `security`.
        if not request.META.get("CONTENT_LENGTH") and not body.lstrip().startswith((b"{", b"[")):
            raise ValidationFailed("A YAML body needs a Content-Length, which shows that it arrived whole.")
        documents = read_bytes(body, "body")
        if len(documents) != 1 or not isinstance(documents[0].value, dict) or documents[0].value.get("kind") != kind:
            raise ValidationFailed(f"kind: the body must be one manifest of kind {kind}.")
        report = apply(documents, self.actor)
        manifest = report.steps[0].manifest
        status = {"action": report.steps[0].action, "warnings": report.warnings}
        return json_response(stored.get(kind, manifest.name, manifest.version)[0].document() | {"status": status}, 201)

    def delete(self, request: HttpRequest, plural: str) -> Response:
        kind = _kind(plural)
        # Every delete is what ERPBridge calls a hard one.
        given = self.query("name", "version", "hard")
        if not given.get("name"):
            raise ValidationFailed("name: is required.")
        stored.delete(kind, given["name"], given.get("version"), self.actor)
        return Response(b"", 204)


class TokenListView(ManagementView):
    action = "tokens"

    def get(self, request: HttpRequest) -> Response:
        return json_response([tokens.describe(token) for token in Token.objects.order_by("created_at")])

    def post(self, request: HttpRequest) -> Response:
        return self._issue(bodies.read(self.read_json(), bodies.TokenRequest))

    @transaction.atomic
    def _issue(self, body: bodies.TokenRequest) -> Response:
        known = stored.find("Principal", body.name)
        if not known:
            spec = {"tenant": body.tenant or DEFAULT_TENANT, "roles": body.roles}
            manifest = new_document("Principal", body.name, spec)
            apply([Document(manifest, "body")], self.actor, expected={f"Principal/{body.name}": ""})
        elif body.tenant not in (None, known[0].tenant):
            raise ValidationFailed(f"tenant: {body.name} belongs to {known[0].tenant}.")
        token, secret = tokens.issue(
            body.name,
            self.actor,
            environment=body.environment,
            scopes=body.scopes,
            roles=body.roles if known else (),
            expires_at=body.expires_at,
        )
        return json_response(tokens.describe(token) | {"token": secret}, 201)


class TokenView(ManagementView):
    action = "tokens"

    def delete(self, request: HttpRequest, token_id: str) -> Response:
        tokens.revoke(token_id, self.actor)
        return Response(b"", 204)


def _kind(plural: str) -> str:
    try:
        return kind_named(plural)
    except ValidationFailed as error:
        raise NotFound("There is no such kind of manifest.", error.suggestion) from None

"""Manifests over HTTP."""

from typing import cast

from rest_framework.request import Request
from rest_framework.response import Response

from toolplane.api.management.formats import ManifestParser
from toolplane.api.management.inputs import Query, Text, optional_text
from toolplane.api.management.views import ManagementView
from tools.errors import NotFound, ValidationFailed
from tools.manifests import stored
from tools.manifests.applying import apply
from tools.manifests.documents import Document
from tools.manifests.parsing import kind_named


class FindQuery(Query):
    name = optional_text()
    version = optional_text()


class DeleteQuery(Query):
    name = Text()
    version = optional_text()
    hard = optional_text("Ignored: every delete is what ERPBridge calls a hard one.")


class ManifestView(ManagementView):
    audit_action = "manifests"
    parser_classes = [ManifestParser]
    query_serializers = {"GET": FindQuery, "DELETE": DeleteQuery}

    def get(self, request: Request, plural: str) -> Response:
        """The manifests of this kind"""
        rows = stored.find(_kind(plural), self.query.get("name"), self.query.get("version"))
        return Response([row.document() for row in rows])

    def post(self, request: Request, plural: str) -> Response:
        """Apply one manifest"""
        kind = _kind(plural)
        documents = cast(list[Document], request.data)
        if len(documents) != 1 or not isinstance(documents[0].value, dict) or documents[0].value.get("kind") != kind:
            raise ValidationFailed(f"kind: the body must be one manifest of kind {kind}.")
        report = apply(documents, self.actor)
        manifest = report.steps[0].manifest
        status = {"action": report.steps[0].action, "warnings": report.warnings}
        return Response(stored.get(kind, manifest.name, manifest.version)[0].document() | {"status": status}, 201)

    def delete(self, request: Request, plural: str) -> Response:
        """Delete one manifest"""
        stored.delete(_kind(plural), self.query["name"], self.query.get("version"), self.actor)
        return Response(status=204)


def _kind(plural: str) -> str:
    try:
        return kind_named(plural)
    except ValidationFailed as error:
        raise NotFound("There is no such kind of manifest.", error.suggestion) from None

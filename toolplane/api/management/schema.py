"""Tells drf-spectacular what all the views have in common."""

from typing import Any

from drf_spectacular import openapi
from drf_spectacular.extensions import OpenApiAuthenticationExtension

from toolplane.api.management import replies
from toolplane.api.management.auth import BearerAuthentication


class AutoSchema(openapi.AutoSchema):
    def get_summary(self) -> str | None:
        summary: str | None = getattr(self.view, self.method.lower()).__doc__
        return summary

    def get_description(self) -> str:  # type: ignore[override]
        """The classes' docstrings are for those who read the code."""
        return ""

    def get_override_parameters(self) -> list[Any]:
        query = getattr(self.view, "query_serializers", {}).get(self.method)
        return [query] if query else []

    def get_operation(self, *args: Any, **kwargs: Any) -> dict[str, Any] | None:
        if operation := super().get_operation(*args, **kwargs):
            error = {"application/json": {"schema": self.resolve_serializer(replies.Error, "response").ref}}
            operation["responses"].setdefault("default", {"description": "An error", "content": error})
            if "requestBody" in operation:
                operation["requestBody"]["required"] = True
        return operation


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class, name = BearerAuthentication, "bearer"

    def get_security_definition(self, auto_schema: openapi.AutoSchema) -> dict[str, Any]:
        return {"type": "http", "scheme": "bearer"}

"""The one exception handler. Every failure becomes `{error, message, suggestion, code}`."""

from typing import Any

from rest_framework import exceptions
from rest_framework.response import Response
from rest_framework.settings import api_settings

from toolplane.web import access
from tools.errors import GatewayError, MethodNotAllowed, ValidationFailed


def handle_exception(exception: Exception, context: dict[str, Any]) -> Response | None:
    view, error = context["view"], _translate(exception)
    # The routes that need no token keep no record.
    if record := getattr(view, "record", None):
        error = record.fail(error)
    if not isinstance(error, GatewayError):
        return None
    headers = access.error_headers(error, view.request.headers.get("Authorization"), view.public_url)
    return Response(error.body(), error.status, headers=headers)


def _translate(error: Exception) -> Exception:
    if isinstance(error, exceptions.MethodNotAllowed):
        return MethodNotAllowed("This route does not take that method.")
    if isinstance(error, exceptions.ValidationError):
        return ValidationFailed(_first_fault(error.detail))
    return access.translate(error)


def _first_fault(detail: Any) -> str:
    """`{"roles": {1: ["must be text."]}}` gives `roles: 1: must be text.`"""
    if isinstance(detail, dict):
        name, faults = next(iter(detail.items()))
        return f"{'body' if name == api_settings.NON_FIELD_ERRORS_KEY else name}: {_first_fault(faults)}"
    return _first_fault(detail[0]) if isinstance(detail, list) else str(detail)

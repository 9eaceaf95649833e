"""What the lean routes and the DRF views share. Each function takes header values, so any handler can call it."""

import math

from django.conf import settings
from django.core.exceptions import SuspiciousOperation
from django.db import Error as DatabaseError
from django.http.request import split_domain_port, validate_host

from tools.errors import AuthenticationFailed, AuthorizationDenied, ControlUnavailable, GatewayError, ValidationFailed
from tools.http import addresses
from tools.identity.callers import Login
from tools.identity.jwts import Verifier
from tools.identity.logins import login_for

METADATA_PATH = "/.well-known/oauth-protected-resource"
MODULE_PATTERN = r"[A-Za-z0-9_.-]{1,128}"


def check_origin(origin: str | None) -> None:
    if origin is not None and origin.lower() not in settings.ALLOWED_ORIGINS and not addresses.is_loopback(origin):
        raise AuthorizationDenied(
            "This Origin is not allowed.", "The operator can add it to TOOLPLANE_ALLOWED_ORIGINS."
        )


def bearer_login(authorization: str | None, verifier: Verifier) -> Login:
    scheme, _, token = (authorization or "").partition(" ")
    if scheme.lower() != "bearer" or not token:
        raise AuthenticationFailed("The request has no bearer token.")
    return login_for(token.strip(), verifier)


def public_url(scheme: str | None, host: str) -> str | None:
    """None if only an unknown Host could say: a reply must not send clients there."""
    if settings.PUBLIC_URL:
        return settings.PUBLIC_URL
    domain, _ = split_domain_port(host)
    return f"{scheme}://{host}" if domain and validate_host(domain, settings.ALLOWED_HOSTS) else None


def error_headers(
    error: GatewayError, authorization: str | None, base_url: str | None, resource_path: str = ""
) -> dict[str, str]:
    """`base_url` is what `public_url` gave."""
    headers = {}
    if error.retry_after is not None:
        headers["retry-after"] = str(max(1, math.ceil(error.retry_after)))
    if error.status == 401:
        challenge = ['realm="ToolPlane"']
        if authorization is not None:
            challenge.append('error="invalid_token"')
        if base_url:
            challenge.append(f'resource_metadata="{base_url}{METADATA_PATH}{resource_path}"')
        headers["www-authenticate"] = "Bearer " + ", ".join(challenge)
    return headers


def translate(error: Exception) -> Exception:
    """Gives Django's failures and the socket's as the gateway's own."""
    if isinstance(error, DatabaseError):
        return ControlUnavailable()
    if isinstance(error, SuspiciousOperation | OSError):
        return ValidationFailed("The request is malformed, or was cut short.")
    return error

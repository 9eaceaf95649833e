"""Rules that a single manifest must keep, beyond its shape."""

from typing import Any, get_args

from tools.connectors import connector_for
from tools.credentials import is_own_secret
from tools.http import addresses
from tools.identity import templates
from tools.identity.callers import RESERVED_PREFIXES
from tools.manifests import kinds
from tools.manifests.parsing import FieldError, parse
from tools.redaction import rule_problem
from tools.values import schemas


def validate(value: Any) -> kinds.Manifest:
    """The one validator behind `apply`, the API and the admin's forms. Raises `FieldError`."""
    manifest = parse(value)
    match manifest:
        case kinds.Tenant() | kinds.Group() | kinds.Principal():
            _check_identity(manifest)
        case kinds.Approval() if manifest.spec.expires_at and not 1970 <= manifest.spec.expires_at.year <= 9998:
            raise FieldError("spec.expiresAt", "must be between the years 1970 and 9998. Leave it out for no expiry.")
        case kinds.IdentityProvider():
            _check_url("spec.jwksUrl", manifest.spec.jwks_url)
            if not manifest.spec.jwks_url.startswith("https:") and not addresses.allows_plain_text(
                manifest.spec.jwks_url
            ):
                raise FieldError("spec.jwksUrl", "must use https, since whoever can alter the keys can sign in.")
        case kinds.Source():
            _check_source(manifest)
        case kinds.MCPTool():
            _check_tool(manifest)
        case kinds.Plugin():
            _check_url("spec.endpoint", manifest.spec.endpoint)
            if manifest.spec.auth:
                _check_ref("spec.auth", manifest.spec.auth.credential_ref)
    return manifest


def _check_identity(manifest: kinds.Tenant | kinds.Group | kinds.Principal) -> None:
    if manifest.kind == "Principal" and manifest.name.startswith(RESERVED_PREFIXES):
        raise FieldError("metadata.name", f"must not start with {' or '.join(RESERVED_PREFIXES)}.")
    for name, value in manifest.spec.attributes.items():
        if not all(
            isinstance(item, get_args(kinds.Scalar)) for item in (value if isinstance(value, list) else [value])
        ):
            raise FieldError(("spec", "attributes", name), "must be text, a number, true or false, or a list of those.")


def _check_source(manifest: kinds.Source) -> None:
    spec = manifest.spec
    if kinds.PRODUCTION in spec.environments:
        raise FieldError("spec.environments.production", "production uses spec.url; list only other environments.")
    _check_auth("spec.security", spec.security, spec.type)
    for name, environment in spec.environments.items():
        if environment.security:
            _check_auth(f"spec.environments.{name}.security", environment.security, spec.type)
    for template in spec.identity.templates:
        if unknown := templates.unknown_slot(template):
            raise FieldError("spec.identity", f"{unknown} is not one of {templates.SLOT_NAMES}.")
    connector_for(spec.type).check_source(spec)


def _check_tool(manifest: kinds.MCPTool) -> None:
    spec = manifest.spec
    if connector_for(spec.execution.type).needs_source and not spec.execution.source:
        raise FieldError("spec.execution.source", f"a {spec.execution.type} tool needs a source.")
    if spec.security.data_class in ("pii", "restricted") and not spec.security.allowed_roles:
        raise FieldError("spec.security.allowedRoles", f"is required when dataClass is {spec.security.data_class}.")
    for index, rule in enumerate(spec.security.redact):
        if problem := rule_problem(rule.field):
            raise FieldError(("spec", "security", "redact", index, "field"), problem)
    if spec.cache.enabled and spec.writes:
        raise FieldError(
            "spec.cache.enabled",
            "a tool that writes cannot be cached, since a repeated write would never be sent. "
            "If an HTTP or MCP tool only reads, say so with cache.isReadOnly or annotations.readOnlyHint.",
        )
    if spec.input_schema.get("type", "object") != "object":
        raise FieldError("spec.inputSchema.type", "must be object.")
    for name, schema in (("inputSchema", spec.input_schema), ("outputSchema", spec.output_schema)):
        if schema and (problem := schemas.schema_problem(schema)):
            raise FieldError(f"spec.{name}", problem)
    _check_auth("spec.security", spec.security, spec.execution.type)
    connector_for(spec.execution.type).check_tool(spec)


def _check_auth(path: str, auth: kinds.Auth, source_type: str) -> None:
    if auth.credential_ref is None:
        return
    _check_ref(path, auth.credential_ref)
    if connector_for(source_type).needs_auth_type and auth.auth_type in (None, "none"):
        raise FieldError(f"{path}.authType", "must be bearer, basic or api-key when there is a credentialRef.")


def _check_ref(path: str, ref: str) -> None:
    if is_own_secret(ref):
        raise FieldError(f"{path}.credentialRef", f"{ref} belongs to the gateway, and cannot be sent anywhere.")


def _check_url(path: str, url: str) -> None:
    if problem := addresses.url_problem(url):
        raise FieldError(path, problem)

"""Rules for the manifests of HTTP tools and sources."""

import re

from tools.connectors.http.requests import SLOT, header_key, is_protected_header, location_of
from tools.connectors.http.shapes import HttpExecution, HttpSource
from tools.credentials import has_control_character
from tools.http import addresses
from tools.identity import templates
from tools.manifests.kinds import Auth, SourceSpec, ToolSpec
from tools.manifests.parsing import FieldError
from tools.values import jsonpath

_FRAMING_HEADERS = ("host", "content-length", "transfer-encoding", "connection")


def check_source(source: HttpSource) -> None:
    check_reached_over_http(source)
    for path, url in _urls(source).items():
        if "?" in url:
            raise FieldError(path, "must not have a query string; put it in each tool's endpoint.")
    if source.watermark:
        if addresses.is_absolute(source.watermark.endpoint):
            raise FieldError("spec.watermark.endpoint", "must be relative to the source's url.")
        check_path("spec.watermark.responsePath", source.watermark.response_path)


def _urls(source: SourceSpec) -> dict[str, str]:
    return {"spec.url": source.url} | {
        f"spec.environments.{name}.url": e.url for name, e in source.environments.items()
    }


def check_reached_over_http(source: SourceSpec) -> None:
    for path, url in _urls(source).items():
        if problem := addresses.url_problem(url):
            raise FieldError(path, problem)
        if unknown := templates.unknown_slot(url):
            raise FieldError(path, f"{unknown} is not one of {templates.SLOT_NAMES}.")
    if source.identity.role or source.identity.settings:
        raise FieldError("spec.identity", "role and settings apply only to PostgreSQL sources; use headers.")
    taken = {*_FRAMING_HEADERS, *_credential_headers(source)}
    for name, template in source.identity.headers.items():
        if header_key(name) in taken or has_control_character(template):
            raise FieldError(("spec", "identity", "headers", name), "is already in use, or holds a control character.")
        taken.add(header_key(name))


def check_tool(tool: ToolSpec) -> None:
    execution = HttpExecution.of(tool)
    if endpoint := execution.endpoint:
        absolute = addresses.is_absolute(endpoint)
        if problem := addresses.url_problem(
            (endpoint if absolute else addresses.join("http://host", endpoint)).replace(" ", "%20")
        ):
            raise FieldError("spec.execution.endpoint", problem)
    for url in execution.approved_origins:
        if problem := addresses.url_problem(url):
            raise FieldError("spec.execution.approvedOrigins", f"each {problem}")
    slots = SLOT.findall(execution.endpoint or "")
    for name, location in execution.parameter_locations.items():
        path, upstream = ("spec", "execution", "parameterLocations", name), execution.mapping.get(name, name)
        if location == "path" and upstream not in slots and name not in slots:
            raise FieldError(path, f"the endpoint has no {{{upstream}}} slot.")
        if location == "header" and (is_protected_header(upstream) or not re.fullmatch(r"[\w.-]+", upstream, re.ASCII)):
            raise FieldError(path, f"an argument cannot set the header {upstream}.")
    declared = tool.input_schema.get("properties", {}).keys() | execution.mapping.keys()
    places = [(location_of(name, execution), execution.mapping.get(name, name)) for name in declared]
    if len(set(places)) < len(places):
        raise FieldError("spec.execution.mapping", "two arguments have the same upstream name.")
    if execution.body_argument and execution.method in ("GET", "HEAD"):
        raise FieldError("spec.execution.bodyArgument", f"a {execution.method} request has no body.")
    check_path("spec.execution.responsePath", execution.response_path)
    check_path("spec.execution.errorPath", execution.error_path)
    _check_header_arguments(tool, _credential_headers(tool.security))


def check_pair(tool: ToolSpec, source: SourceSpec) -> None:
    _check_header_arguments(tool, supplied_headers(source))
    check_auth_header(tool, source)
    endpoint = HttpExecution.of(tool).endpoint or ""
    allowed = map(addresses.origin, (source.url, *HttpExecution.of(tool).approved_origins))
    if addresses.is_absolute(endpoint) and addresses.origin(endpoint) not in allowed:
        raise FieldError(
            "spec.execution.endpoint",
            "is outside its source, whose credential and identity headers would go with it. "
            "List its origin in approvedOrigins if that is meant.",
        )


def check_auth_header(tool: ToolSpec, source: SourceSpec) -> None:
    if {header_key(name) for name in source.identity.headers} & _credential_headers(tool.security):
        raise FieldError("spec.security.authHeader", "is one of the source's identity headers.")


def supplied_headers(source: SourceSpec) -> set[str]:
    """The keys of the headers that carry a caller's identity or the source's credential."""
    return {header_key(name) for name in source.identity.headers} | _credential_headers(source)


def _credential_headers(owner: Auth | SourceSpec) -> set[str]:
    auths = [owner] if isinstance(owner, Auth) else [owner.security, *(e.security for e in owner.environments.values())]
    return {header_key(auth.auth_header) for auth in auths if auth and auth.credential_ref}


def _check_header_arguments(tool: ToolSpec, taken: set[str]) -> None:
    for name, location in HttpExecution.of(tool).parameter_locations.items():
        header = HttpExecution.of(tool).mapping.get(name, name)
        if location == "header" and header_key(header) in taken:
            raise FieldError(
                ("spec", "execution", "parameterLocations", name),
                f"an argument cannot set {header}, which carries the caller's identity or a credential.",
            )


def check_path(place: str, path: str | None) -> None:
    if path and not jsonpath.PATH.fullmatch(path):
        raise FieldError(place, "must look like data.rows[0].")

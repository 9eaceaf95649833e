"""Builds a tool's HTTP request. An argument can fill the place made for it, and no other."""

import re
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from tools.access.context import ExecutionContext
from tools.connectors.base import Target
from tools.connectors.http import styles
from tools.connectors.http.shapes import HttpExecution, Location
from tools.credentials import has_control_character
from tools.errors import Misconfigured, ValidationFailed
from tools.http import addresses
from tools.http.transport import Request
from tools.identity import templates
from tools.manifests.kinds import ToolSpec
from tools.values import jsonvalue
from tools.values.schemas import ArgumentRules, member_names

SLOT = re.compile(r"\{([^{}]+)\}")
FORM = "application/x-www-form-urlencoded"
MAX_URL_LENGTH = 65_000
_PROTECTED_HEADERS = re.compile(
    r"authorization|host|cookie2?|connection|keep-alive|te|trailer|transfer-encoding|upgrade|expect|forwarded"
    r"|content-(length|type|encoding)|trace(parent|state)|proxy-.*|x-forwarded-.*|x-real-ip"
    r"|x-(http-)?method(-override)?|x-(original|rewrite)-url"
)


def header_key(name: str) -> str:
    """Many servers read `X_Tenant` as `X-Tenant`."""
    return name.lower().replace("_", "-")


def is_protected_header(name: str) -> bool:
    return bool(_PROTECTED_HEADERS.fullmatch(header_key(name)))


def location_of(name: str, execution: HttpExecution) -> Location:
    if name == execution.body_argument:
        return "body"
    if name in execution.parameter_locations:
        return execution.parameter_locations[name]
    if _slot_of(name, execution):
        return "path"
    return "query" if execution.method in ("GET", "HEAD") else "body"


def argument_in(slot: str, execution: HttpExecution) -> str:
    return next((own for own, upstream in execution.mapping.items() if upstream == slot), slot)


def argument_rules(tool: ToolSpec) -> ArgumentRules:
    """Placing an argument declares it. A slot that is an identity template, and no declared argument, is ours."""
    execution = HttpExecution.of(tool)
    placed = {*execution.mapping, *execution.parameter_locations, *filter(None, [execution.body_argument])}
    declared = placed | member_names(tool.input_schema)
    slots = {argument_in(slot, execution) for slot in SLOT.findall(execution.endpoint or "")}
    ours = frozenset(slot for slot in slots - declared if templates.is_slot(slot))
    return ArgumentRules(also_named=frozenset(placed | slots) - ours, reserved=ours, spread=frozenset(_spread(tool)))


def _spread(tool: ToolSpec) -> list[tuple[str, ...]]:
    execution = HttpExecution.of(tool)
    exploded = [
        name
        for name, style in execution.parameter_styles.items()
        if style.explode and style.style not in ("deepObject", "json") and location_of(name, execution) != "header"
    ]
    paths: list[tuple[str, ...]] = [(name,) for name in exploded]
    if (body := execution.body_argument) and execution.content_type.startswith(FORM):
        # A field of the form takes its own style, or else the body's.
        fields = member_names(tool.input_schema, body)
        inherited = fields - execution.parameter_styles.keys() if body in exploded else ()
        paths += [(body,), *((body, name) for name in fields.intersection(exploded).union(inherited))]
    return paths


def context_headers(context: ExecutionContext, url: str) -> dict[str, str]:
    headers = dict(context.headers)
    if context.credential:
        name, value = context.credential.header_for(url)
        headers[name] = value
    return headers


def build_request(target: Target, arguments: dict[str, Any]) -> Request:
    execution = HttpExecution.of(target.tool)
    template = _url_template(
        execution.endpoint, target.context.target, target.source and target.source.url, execution.approved_origins
    )
    placed: dict[Location, dict[str, Any]] = {"path": {}, "query": {}, "header": {}, "body": {}}
    _check_undeclared(arguments, target)
    for name, value in arguments.items():
        location = location_of(name, execution)
        if value is not None or location == "body":
            placed[location][name] = value

    url = _add_query(_fill_slots(template, placed["path"], target), placed["query"], target)
    if len(url) > MAX_URL_LENGTH:
        raise ValidationFailed(f"The arguments make a URL of more than {MAX_URL_LENGTH:,} characters.")
    headers = {"Accept": execution.accept or "application/json, */*;q=0.5"}
    for name, value in placed["header"].items():
        text = styles.header_value(value, execution.parameter_styles.get(name))
        if has_control_character(text):
            raise _refuse(name, "must not hold a line break or another control character")
        header = execution.mapping.get(name, name)
        headers["Accept" if header.lower() == "accept" else header] = text
    body = _encode_body(placed["body"], execution)
    if body is not None:
        headers["Content-Type"] = execution.content_type
    return Request(execution.method, url, headers | context_headers(target.context, template), body)


def _check_undeclared(arguments: dict[str, Any], target: Target) -> None:
    """A server could take an unchecked argument for a checked one, the more so if it ignores case."""
    execution = HttpExecution.of(target.tool)
    declared = target.tool.input_schema.get("properties", {}).keys() | execution.mapping.keys()
    if undeclared := arguments.keys() - declared:
        taken = {(location_of(name, execution), execution.mapping.get(name, name).casefold()) for name in declared}
        for name in undeclared:
            if (location_of(name, execution), name.casefold()) in taken:
                raise _refuse(name, "is the upstream's name for another argument")


@lru_cache(maxsize=8192)
def _url_template(endpoint: str | None, base: str, source_url: str | None, approved: tuple[str, ...]) -> str:
    if endpoint is None:
        raise Misconfigured("This tool has no spec.execution.endpoint, so there is nothing to call.")
    url = endpoint
    if not addresses.is_absolute(endpoint):
        if not base:
            raise Misconfigured("This tool's endpoint is relative, but it has no source, and ERP_BASE_URL is not set.")
        url = addresses.join(base, endpoint)
    elif source_url and endpoint.startswith(prefix := addresses.join(source_url, "")):
        url = addresses.join(base, endpoint.removeprefix(prefix))
    elif not source_url and base and addresses.is_loopback(endpoint):
        url = urlsplit(endpoint)._replace(scheme=urlsplit(base).scheme, netloc=urlsplit(base).netloc).geturl()
    if approved and addresses.origin(url) not in map(addresses.origin, approved):
        raise Misconfigured("This tool's address is not among its approvedOrigins.")
    return url


def _slot_of(name: str, execution: HttpExecution) -> str | None:
    slots = (execution.mapping.get(name, name), name)
    return next((slot for slot in slots if f"{{{slot}}}" in (execution.endpoint or "")), None)


def _fill_slots(template: str, values: dict[str, Any], target: Target) -> str:
    execution, identity = HttpExecution.of(target.tool), dict(target.context.slots)
    names = {_slot_of(name, execution): name for name in values}

    def fill(match: re.Match[str]) -> str:
        name = names.get(match[1])
        if name is None and match[1] in identity:
            return styles.escape(identity[match[1]])
        if name is None:
            raise _refuse(argument_in(match[1], execution), "is required")
        segment = styles.path_segment(match[1], values[name], execution.parameter_styles.get(name))
        if segment in ("", ".", "..") and "?" not in template[: match.start()]:
            raise _refuse(name, "must not be empty, `.` or `..`")
        return segment

    return SLOT.sub(fill, template)


def _add_query(url: str, values: dict[str, Any], target: Target) -> str:
    """A parameter that the endpoint fixes, or that another argument owns, cannot be set a second time."""
    if not values:
        return url
    execution = HttpExecution.of(target.tool)
    fixed = {_query_key(name) for name, _ in parse_qsl(url.partition("?")[2], keep_blank_values=True)}
    declared = {
        execution.mapping.get(name, name): name
        for name in target.tool.input_schema.get("properties", ())
        if location_of(name, execution) == "query"
    }
    owners = {_query_key(upstream): name for upstream, name in declared.items()}
    written = []
    for name, value in values.items():
        upstream = execution.mapping.get(name, name)
        for key, text in styles.query_pairs(upstream, value, execution.parameter_styles.get(name)):
            plain = unquote(key)
            own = declared.get(upstream) == name and (plain == upstream or plain.startswith(f"{upstream}["))
            if not own and (_query_key(plain) in fixed or _query_key(plain) in owners):
                raise _refuse(name, "would set a query parameter that is not its own")
            written.append(f"{key}={text}")
    return url + ("&" if "?" in url else "?") + "&".join(written) if written else url


def _query_key(name: str) -> str:
    """Some servers read `Company`, ` company` and `company[]` as `company`."""
    return name.partition("[")[0].strip().casefold()


def _encode_body(values: dict[str, Any], execution: HttpExecution) -> bytes | None:
    if execution.body_argument:
        if stray := next((name for name in values if name != execution.body_argument), None):
            raise _refuse(stray, f"has no place in the request, whose whole body is {execution.body_argument}")
        if not values:
            return None
        body = values[execution.body_argument]
    elif values or execution.method in ("POST", "PUT", "PATCH"):
        body = {execution.mapping.get(name, name): value for name, value in values.items()}
    else:
        return None
    if execution.content_type.partition(";")[0].strip().lower().endswith(("/json", "+json")):
        return jsonvalue.encode(body)
    if not (execution.content_type.startswith(FORM) and isinstance(body, dict)):
        return jsonvalue.as_text(body).encode()
    style_of = {
        execution.mapping.get(name, name): style
        for name, style in execution.parameter_styles.items()
        if location_of(name, execution) == "body"
    }
    whole = style_of.get(execution.body_argument or "")
    return "&".join(
        f"{key}={text}"
        for name, value in body.items()
        if value is not None
        for key, text in styles.query_pairs(name, value, style_of.get(name, whole))
    ).encode()


def _refuse(argument: str, problem: str) -> ValidationFailed:
    return ValidationFailed(f"arguments.{argument[:200]}: {problem}.")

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


class RequestBuilder:
    """Works out once what a tool's manifest says about each declared argument."""

    def __init__(self, tool: ToolSpec) -> None:
        self._execution = execution = HttpExecution.of(tool)
        described, mapping = tool.input_schema.get("properties", {}), execution.mapping
        self._locations = {name: location_of(name, execution) for name in (*described, *mapping)}
        self._slots = {name: _slot_of(name, execution) for name in self._locations}
        self._taken = {(location, mapping.get(name, name).casefold()) for name, location in self._locations.items()}
        self._in_query = {mapping.get(name, name): name for name in described if self._locations[name] == "query"}
        self._query_keys = set(map(_query_key, self._in_query))

    def build(self, target: Target, arguments: dict[str, Any], more_headers: dict[str, str]) -> Request:
        execution, context = self._execution, target.context
        source_url = target.source and target.source.url
        template = _url_template(execution.endpoint, context.target, source_url, execution.approved_origins)
        placed: dict[Location, dict[str, Any]] = {"path": {}, "query": {}, "header": {}, "body": {}}
        for name, value in arguments.items():
            location = self._locations.get(name) or self._place_undeclared(name)
            if value is not None or location == "body":
                placed[location][name] = value

        url = self._fill_slots(template, placed["path"], context) if "{" in template else template
        if placed["query"]:
            url = self._add_query(url, placed["query"])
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
        return Request(execution.method, url, headers | context_headers(context, template) | more_headers, body)

    def _place_undeclared(self, name: str) -> Location:
        """A server could take an unchecked argument for a checked one, the more so if it ignores case."""
        location = location_of(name, self._execution)
        if (location, name.casefold()) in self._taken:
            raise _refuse(name, "is the upstream's name for another argument")
        return location

    def _fill_slots(self, template: str, values: dict[str, Any], context: ExecutionContext) -> str:
        execution = self._execution
        names = {self._slots.get(name) or _slot_of(name, execution): name for name in values}
        url, *pieces = _split_at_slots(template)
        for slot, following in zip(pieces[::2], pieces[1::2], strict=True):
            if (name := names.get(slot)) is not None:
                segment = styles.path_segment(slot, values[name], execution.parameter_styles.get(name))
                if segment in ("", ".", "..") and "?" not in url:
                    raise _refuse(name, "must not be empty, `.` or `..`")
            elif (identity := dict(context.slots).get(slot)) is not None:
                segment = styles.escape(identity)
            else:
                raise _refuse(argument_in(slot, execution), "is required")
            url += segment + following
        return url

    def _add_query(self, url: str, values: dict[str, Any]) -> str:
        """A parameter that the endpoint fixes, or that another argument owns, cannot be set a second time."""
        execution, written = self._execution, []
        for name, value in values.items():
            upstream = execution.mapping.get(name, name)
            for key, text in styles.query_pairs(upstream, value, execution.parameter_styles.get(name)):
                plain = unquote(key)
                own = self._in_query.get(upstream) == name and (plain == upstream or plain.startswith(f"{upstream}["))
                if not own and (_query_key(plain) in self._query_keys or _query_key(plain) in _fixed_keys(url)):
                    raise _refuse(name, "would set a query parameter that is not its own")
                written.append(f"{key}={text}")
        return url + ("&" if "?" in url else "?") + "&".join(written) if written else url


@lru_cache(maxsize=8192)
def _split_at_slots(template: str) -> list[str]:
    return SLOT.split(template)


@lru_cache(maxsize=16)
def _fixed_keys(url: str) -> set[str]:
    return {_query_key(name) for name, _ in parse_qsl(url.partition("?")[2], keep_blank_values=True)}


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

"""The OpenAPI description of the REST routes."""

from functools import cache
from typing import Any

import msgspec
from django.http import HttpRequest

from cachegov.audit.reading import FILTERS
from toolplane import __version__
from toolplane.api import bodies
from toolplane.api.base import GatewayView
from toolplane.api.http import Response, json_response
from tools.manifests.kinds import API_VERSION, KINDS

_TEXT: dict[str, Any] = {"type": "string"}
_MAYBE_TEXT: dict[str, Any] = {"type": ["string", "null"]}
_OBJECT: dict[str, Any] = {"type": "object"}
_INTEGER: dict[str, Any] = {"type": "integer"}
_LIMIT: dict[str, Any] = {"type": "integer", "minimum": 1, "maximum": 1000}


class OpenApiView(GatewayView):
    action = "openapi"
    scope = None

    def get(self, request: HttpRequest) -> Response:
        return json_response(description())


@cache
def description() -> dict[str, Any]:
    _, schemas = msgspec.json.schema_components(
        [bodies.Invocation, bodies.TokenRequest, *KINDS.values()], ref_template="#/components/schemas/{name}"
    )
    paths = _tool_paths() | _cache_paths() | _token_paths() | _operation_paths()
    for kind in KINDS:
        schemas[kind]["properties"] |= {"apiVersion": {"const": API_VERSION}, "kind": {"const": kind}, "status": {}}
        schemas[kind]["required"] = ["apiVersion", "kind", *schemas[kind]["required"]]
        paths[f"/apis/{API_VERSION}/{kind.removeprefix('MCP').lower()}s"] = _manifest_operations(kind)
    schemas["Error"] = _record(error=_TEXT, message=_TEXT, suggestion=_TEXT, code=_INTEGER)
    schemas["Provenance"] = _record(
        outcome={"enum": ["hit", "miss", "coalesced", "bypass"]},
        reason=_MAYBE_TEXT,
        **dict.fromkeys(("requestId", "originRequestId", "key", "scope", "computedAt"), _TEXT),
        ageMs=_INTEGER,
        expiresAt=_MAYBE_TEXT,
        evidence=_OBJECT,
    )
    return {
        "openapi": "3.1.0",
        "info": {"title": "ToolPlane", "version": __version__},
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}}},
    }


def _tool_paths() -> dict[str, Any]:
    answer = _record(result={}, provenance=_ref("Provenance"))
    invoke = _operation("invokeTool", "Call a tool", answer, body=_ref("Invocation"))
    invoke["parameters"] = _parameters(
        "header", **dict.fromkeys(("X-ERPBridge-Role", "Cache-Control", "traceparent"), _TEXT)
    )
    tool = _record(name=_TEXT, description=_TEXT, inputSchema=_OBJECT)
    listing = _operation(
        "listTools", "The tools that the caller may call", _record(tools=_array(tool), nextCursor=_MAYBE_TEXT)
    )
    listing["parameters"] = _parameters("query", q=_TEXT, module=_TEXT, cursor=_TEXT, limit=_LIMIT)
    return {"/api/tools/invoke": {"post": invoke}, "/api/tools": {"get": listing}}


def _cache_paths() -> dict[str, Any]:
    selection = _parameters("query", tool=_TEXT, module=_TEXT, all={"type": "boolean"}, tenant=_TEXT)
    flushed = _record(status={"const": "ok"}, deleted={"type": ["integer", "null"]})
    record = _record(requestId=_TEXT, outcome=_TEXT)
    filters = _parameters("query", **dict.fromkeys((*FILTERS, "cursor"), _TEXT), limit=_LIMIT)
    page = _record(records=_array(record), nextCursor=_MAYBE_TEXT)
    job = _record(id=_INTEGER, state={"enum": ["running", "done"]}, progress={"type": "number"})
    return {
        "/api/cache/stats": {
            "get": _operation("cacheStats", "The cache's figures", _record(status=_TEXT, stats=_OBJECT))
        },
        "/api/cache/flush": {
            method: _operation(f"{method}Flush", "Flush a tool, module, tenant or all", flushed, selection)
            for method in ("get", "post")
        },
        "/api/cache/jobs/{id}": {
            "get": _operation("getFlushJob", "A flush's progress", job, _parameters("path", id=_INTEGER))
        },
        "/api/audit": {"get": _operation("listAudit", "Audit records, newest first", page, filters)},
        "/api/audit/{requestId}": {
            "get": _operation("getAudit", "One request's record", record, _parameters("path", requestId=_TEXT))
        },
    }


def _token_paths() -> dict[str, Any]:
    issued = _record(id=_TEXT, token=_TEXT)
    return {
        "/api/auth/tokens": {
            "get": _operation("listTokens", "Tokens, without their secrets", _array(_record(id=_TEXT, name=_TEXT))),
            "post": _operation("createToken", "Issue a token", issued, body=_ref("TokenRequest"), status=201),
        },
        "/api/auth/tokens/{id}": {
            "delete": _operation("revokeToken", "Revoke a token", None, _parameters("path", id=_TEXT), status=204)
        },
    }


def _operation_paths() -> dict[str, Any]:
    ready = _operation("ready", "Whether this server can answer calls", _record(status=_TEXT, checks=_OBJECT))
    ready["responses"]["503"] = ready["responses"]["200"] | {"description": "Not ready"}
    metrics = _operation("metrics", "Prometheus metrics", None)
    metrics["responses"]["200"]["content"] = {"text/plain": {"schema": _TEXT}}
    return {
        "/healthz": {
            "get": _operation("health", "Whether the process is up", _record(status=_TEXT)) | {"security": []}
        },
        "/readyz": {"get": ready | {"security": []}},
        "/metrics": {"get": metrics},
    }


def _manifest_operations(kind: str) -> dict[str, Any]:
    which = _parameters("query", name=_TEXT, version=_TEXT)
    return {
        "get": _operation(f"list{kind}", f"{kind} manifests", _array(_ref(kind)), which),
        "post": _operation(f"apply{kind}", f"Apply one {kind} manifest", _ref(kind), body=_ref(kind), status=201),
        "delete": _operation(
            f"delete{kind}", f"Delete a {kind}", None, [which[0] | {"required": True}, which[1]], status=204
        ),
    }


def _operation(
    name: str,
    summary: str,
    answer: dict[str, Any] | None,
    parameters: list[dict[str, Any]] | None = None,
    *,
    body: dict[str, Any] | None = None,
    status: int = 200,
) -> dict[str, Any]:
    responses = {
        str(status): {"description": "Done", **(_content(answer) if answer else {})},
        "default": {"description": "An error", **_content(_ref("Error"))},
    }
    operation = {"operationId": name, "summary": summary, "parameters": parameters or [], "responses": responses}
    return operation | {"requestBody": {"required": True, **_content(body)}} if body else operation


def _parameters(place: str, **schemas: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {"name": name, "in": place, "required": place == "path", "schema": schema} for name, schema in schemas.items()
    ]


def _record(**properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _array(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}


def _content(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _ref(name: str) -> dict[str, Any]:
    return {"$ref": f"#/components/schemas/{name}"}

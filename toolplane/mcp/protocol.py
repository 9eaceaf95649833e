"""Answers one MCP message, whatever carried it."""

from collections.abc import Mapping
from typing import Any

import msgspec

from cachegov.audit import trail
from cachegov.audit.record import Record
from toolplane import pipeline
from toolplane.mcp import messages, mirrors, search
from toolplane.mcp.messages import CURRENT, HANDSHAKE_VERSIONS, ProtocolError, Reply, RequestId
from toolplane.web.headers import call_options
from tools.access.grants import may_call
from tools.catalog import discovery
from tools.catalog.registry import find_tool
from tools.errors import AuthorizationDenied, GatewayError, ToolNotFound, ValidationFailed
from tools.identity.callers import Caller, Login
from tools.tracing import Trace
from tools.values import jsonvalue

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
CAPABILITIES = {"tools": {"listChanged": False}}
# How long a client may keep a list. A call is authorized anew whatever the client believes.
LIST_TTL_MS = 30_000


class Exchange:
    __slots__ = ("_caller", "_current", "_environ", "_id", "_login", "_module", "_record", "_search")

    def __init__(
        self,
        login: Login,
        caller: Caller,
        record: Record,
        environ: Mapping[str, Any] | None = None,
        module: str | None = None,
        search: bool = False,
    ) -> None:
        """`environ` holds the HTTP headers; over stdio there are none."""
        self._login, self._caller, self._record, self._environ = login, caller, record, environ
        self._module, self._search = module, search
        self._id: RequestId = None
        self._current = False

    def answer(self, message: Any) -> pipeline.Steps[Reply]:
        """Writes the audit record, and turns every failure into a reply."""
        record = self._record
        try:
            method, params = self._read(message)
            if self._id is None:
                record.action, reply = "notification", Reply(b"", 202)
            elif method == "tools/call":
                record.action = "call"
                reply = yield from self._call(params)
            else:
                reply = Reply(messages.result(self._id, self._describe(method, params), self._current))
            trail.write_success(record, reply.status)
            return reply
        except Exception as problem:
            return self._failure(pipeline.record_failure(record, problem))

    def _read(self, message: Any) -> tuple[str, dict[str, Any]]:
        if type(message) is not dict:
            raise ProtocolError(messages.INVALID_REQUEST, "The body must be one JSON-RPC message.")
        request_id, method, params = message.get("id"), message.get("method"), message.get("params")
        if type(request_id) is int or type(request_id) is str:
            self._id = request_id
        if message.get("jsonrpc") != "2.0" or type(method) is not str or (self._id is None and "id" in message):
            raise ProtocolError(
                messages.INVALID_REQUEST, "A request has jsonrpc 2.0, a method, and a text or integer id."
            )
        params = {} if params is None else params
        meta = (params.get("_meta") or {}) if type(params) is dict else None
        if type(meta) is not dict:
            raise ProtocolError(messages.INVALID_PARAMS, "params and params._meta must be objects.")
        if self._id is not None:
            self._check_version(method, params, meta)
        return method, params

    def _check_version(self, method: str, params: dict[str, Any], meta: dict[str, Any]) -> None:
        environ = self._environ
        header = None if environ is None else environ.get("HTTP_MCP_PROTOCOL_VERSION")
        version = meta.get(VERSION_KEY)
        self._current = version is not None or header == CURRENT or method == "server/discover"
        if self._current and (type(version) is not str or type(meta.get(CAPABILITIES_KEY)) is not dict):
            raise ProtocolError(
                messages.INVALID_PARAMS, f"params._meta must hold {VERSION_KEY} and {CAPABILITIES_KEY}."
            )
        if environ is not None:
            if self._current:
                mirrors.check_header(environ, "MCP-Protocol-Version", "HTTP_MCP_PROTOCOL_VERSION", version)
            mirrors.check_header(environ, "Mcp-Method", "HTTP_MCP_METHOD", method, required=self._current)
            if method == "tools/call":
                mirrors.check_header(environ, "Mcp-Name", "HTTP_MCP_NAME", params.get("name"), required=self._current)
        known = version == CURRENT if self._current else header in (None, *HANDSHAKE_VERSIONS) or method == "initialize"
        if not known:
            versions = {"supported": [CURRENT, *HANDSHAKE_VERSIONS], "requested": version or header}
            raise ProtocolError(messages.UNSUPPORTED_VERSION, "Unsupported protocol version.", versions)

    def _describe(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        cacheable = {"ttlMs": LIST_TTL_MS, "cacheScope": "private"}
        if method == "tools/list":
            return self._list(params.get("cursor")) | cacheable
        if method == "server/discover":
            self._record.action = "discover"
            return {"supportedVersions": [CURRENT, *HANDSHAKE_VERSIONS], "capabilities": CAPABILITIES, **cacheable}
        if method == "initialize" and not self._current:
            self._record.action, asked = method, params.get("protocolVersion")
            version = asked if asked in HANDSHAKE_VERSIONS else HANDSHAKE_VERSIONS[0]
            return {"protocolVersion": version, "capabilities": CAPABILITIES, "serverInfo": messages.SERVER_INFO}
        if method == "ping" and not self._current:
            self._record.action = method
            return {}
        raise ProtocolError(messages.METHOD_NOT_FOUND, "Method not found.", status=404 if self._current else 200)

    def _list(self, cursor: Any) -> dict[str, Any]:
        self._record.action = "list"
        if self._search:
            return {"tools": search.DEFINITIONS}
        if not isinstance(cursor, str | None):
            raise ValidationFailed("cursor: must be text.")
        page, cached = discovery.list_tools(
            self._caller, discovery.ToolQuery(self._module, None, cursor, any_output=self._current)
        )
        self._record.outcome = "hit" if cached else "miss"
        return {"tools": msgspec.Raw(page.tools), **({"nextCursor": page.next_cursor} if page.next_cursor else {})}

    def _call(self, params: dict[str, Any]) -> pipeline.Steps[Reply]:
        name, arguments = params.get("name"), params.get("arguments")
        arguments = {} if arguments is None else arguments
        if type(name) is not str or type(arguments) is not dict:
            raise ProtocolError(messages.INVALID_PARAMS, "params.name must be text, and params.arguments an object.")
        if self._search:
            arguments = search.check_arguments(name, arguments)
            if name != "call_tool":
                return self._browse(name, arguments)
            name, arguments = arguments["name"], arguments["arguments"]

        role, no_cache, trace = call_options(self._environ or {})
        meta = params.get("_meta")
        if meta and "traceparent" in meta:
            trace = Trace.parse(meta["traceparent"], meta.get("tracestate")) or trace
        tool = find_tool(name)
        if tool is not None and self._module not in (None, tool.module):
            name = ""
        # These refusals would show that the tool exists, so only those who may call it get them.
        elif tool is not None and ("role" in arguments or tool.mirrors_arguments) and may_call(self._caller, tool):
            if self._current and self._environ is not None and not self._search:
                mirrors.check_parameters(self._environ, tool, arguments)
            if "role" in arguments and tool.spec.security.allowed_roles and "role" not in tool.arguments.names:
                role, arguments = _take_role(role, arguments)

        call = pipeline.ToolCall(self._login, self._caller, name, arguments, role, None, no_cache, trace)
        entry = yield from pipeline.run(call, self._record)
        return Reply(messages.tool_result(self._id, self._record, entry, self._current), 200, entry)

    def _browse(self, name: str, arguments: dict[str, Any]) -> Reply:
        self._record.action = name
        found = (search.search_tools if name == "search_tools" else search.describe_tool)(self._caller, arguments)
        members = {"content": [{"type": "text", "text": jsonvalue.as_text(found)}], "structuredContent": found}
        return Reply(messages.result(self._id, members, self._current))

    def _failure(self, error: GatewayError) -> Reply:
        """What a model can act on is a tool's result. What its client must act on is an error, with an HTTP status."""
        missing = isinstance(error, ToolNotFound)
        is_call = self._record.action in ("call", "search_tools", "describe_tool")
        if is_call and (not error.is_refusal or (missing and self._search)):
            return Reply(messages.tool_failure(self._id, self._record, error, self._current))
        return Reply(
            messages.error_body(self._id, error), error.status if error.is_refusal and not missing else 200, None, error
        )


def _take_role(from_header: str | None, arguments: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
    rest = dict(arguments)
    role = rest.pop("role")
    if not isinstance(role, str | None):
        raise ValidationFailed("arguments.role: must be the name of a role.")
    if role and from_header not in (None, role):
        raise AuthorizationDenied(
            "The role argument and the X-ERPBridge-Role header name different roles.", "Name one."
        )
    return role or from_header, rest

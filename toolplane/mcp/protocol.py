"""Answers one MCP message, whatever carried it."""

import asyncio
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from cachegov.audit.recording import OpenRecord
from cachegov.entry import Entry
from toolplane.mcp import messages, mirrors, search
from toolplane.mcp.messages import CURRENT, HANDSHAKE_VERSIONS, ProtocolError, Reply, RequestId
from toolplane.pipeline import ToolCall
from toolplane.runtime import Runtime
from toolplane.web import provenance
from toolplane.web.headers import call_options
from tools.access.grants import may_call
from tools.catalog import discovery
from tools.catalog.registry import find_tool
from tools.errors import AuthorizationDenied, Cancelled, GatewayError, ToolNotFound, ValidationFailed
from tools.identity.callers import Caller, Login
from tools.tracing import Trace
from tools.values import jsonvalue

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
CAPABILITIES = {"tools": {"listChanged": False}}
# How long a client may keep a list. A call is authorized anew whatever the client believes.
_CACHEABLE = {"ttlMs": 30_000, "cacheScope": "private"}


class MessageHandler:
    __slots__ = (
        "_caller",
        "_current",
        "_headers",
        "_id",
        "_is_call",
        "_login",
        "_module",
        "_record",
        "_runtime",
        "_search",
    )

    def __init__(
        self,
        runtime: Runtime,
        login: Login,
        caller: Caller,
        record: OpenRecord,
        headers: Mapping[str, str] | None = None,
        module: str | None = None,
        search: bool = False,
    ) -> None:
        """`headers` are those of HTTP; over stdio there are none."""
        self._runtime, self._login, self._caller, self._record = runtime, login, caller, record
        self._headers, self._module, self._search = headers, module, search
        self._id: RequestId = None
        self._current = self._is_call = False

    async def answer(self, message: Any) -> Reply:
        """Writes the audit record, and turns every failure into a reply."""
        record = self._record
        try:
            method, params = self._read(message)
            if self._id is None:
                record.note_action("notification")
                reply = Reply(b"", 202)
            elif method == "tools/call":
                self._is_call = True
                record.note_action("call")
                reply = await self._call(params)
            elif method == "tools/list":
                reply = await self._list(params.get("cursor"))
            else:
                reply = Reply(messages.result(self._id, self._describe(method, params), self._current))
            record.succeed(reply.status)
            return reply
        except asyncio.CancelledError:
            record.fail(Cancelled())
            raise
        except Exception as problem:
            status = provenance.REFUSED_STATUS if self._is_call else None
            return self._failure(record.fail(problem), provenance.of_refusal(record.id), status)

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
        headers = self._headers
        header = None if headers is None else headers.get("mcp-protocol-version")
        version = meta.get(VERSION_KEY)
        self._current = version is not None or header == CURRENT or method == "server/discover"
        if self._current and (type(version) is not str or type(meta.get(CAPABILITIES_KEY)) is not dict):
            raise ProtocolError(
                messages.INVALID_PARAMS, f"params._meta must hold {VERSION_KEY} and {CAPABILITIES_KEY}."
            )
        if headers is not None:
            if self._current:
                mirrors.check_header(headers, "MCP-Protocol-Version", version)
            mirrors.check_header(headers, "Mcp-Method", method, required=self._current)
            if method == "tools/call":
                mirrors.check_header(headers, "Mcp-Name", params.get("name"), required=self._current)
        known = version == CURRENT if self._current else header in (None, *HANDSHAKE_VERSIONS) or method == "initialize"
        if not known:
            versions = {"supported": [CURRENT, *HANDSHAKE_VERSIONS], "requested": version or header}
            raise ProtocolError(messages.UNSUPPORTED_VERSION, "Unsupported protocol version.", versions)

    def _describe(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        if method == "server/discover":
            self._record.note_action("discover")
            return {"supportedVersions": [CURRENT, *HANDSHAKE_VERSIONS], "capabilities": CAPABILITIES, **_CACHEABLE}
        if method == "initialize" and not self._current:
            self._record.note_action(method)
            asked = params.get("protocolVersion")
            version = asked if asked in HANDSHAKE_VERSIONS else HANDSHAKE_VERSIONS[0]
            return {"protocolVersion": version, "capabilities": CAPABILITIES, "serverInfo": messages.SERVER_INFO}
        if method == "ping" and not self._current:
            self._record.note_action(method)
            return {}
        raise ProtocolError(messages.METHOD_NOT_FOUND, "Method not found.", status=404 if self._current else 200)

    async def _list(self, cursor: Any) -> Reply:
        self._record.note_action("list")
        if self._search:
            return Reply(messages.result(self._id, {"tools": search.DEFINITIONS, **_CACHEABLE}, self._current))
        if not isinstance(cursor, str | None):
            raise ValidationFailed("cursor: must be text.")
        query = discovery.ToolQuery(self._module, None, cursor, any_output=self._current)
        page, cached = await self._runtime.discovery.list_tools(self._caller, query)
        self._record.note_listing(cached=cached)
        members = {"tools": msgspec.Raw(page.tools), **({"nextCursor": page.next_cursor} if page.next_cursor else {})}
        body = messages.result(self._id, members | _CACHEABLE, self._current)
        return Reply(body, 200, provenance.listing_status(cached=cached))

    async def _call(self, params: dict[str, Any]) -> Reply:
        name, arguments = params.get("name"), params.get("arguments")
        arguments = {} if arguments is None else arguments
        if type(name) is not str or type(arguments) is not dict:
            raise ProtocolError(messages.INVALID_PARAMS, "params.name must be text, and params.arguments an object.")
        if self._search:
            arguments = search.check_arguments(name, arguments)
            if name != "call_tool":
                return await self._browse(name, arguments)
            name, arguments = arguments["name"], arguments["arguments"]

        options = call_options(self._headers or {})
        meta = params.get("_meta")
        if meta and "traceparent" in meta:
            options = replace(options, trace=Trace.parse(meta["traceparent"], meta.get("tracestate")) or options.trace)
        tool = await find_tool(self._runtime.state, name)
        if tool is not None and self._module not in (None, tool.module):
            name = ""
        # These refusals would show that the tool exists, so only those who may call it get them.
        elif tool is not None and ("role" in arguments or tool.mirrors_arguments) and may_call(self._caller, tool):
            if self._current and self._headers is not None and not self._search:
                mirrors.check_parameters(self._headers, tool, arguments)
            if "role" in arguments and tool.spec.security.allowed_roles and "role" not in tool.arguments.names:
                role, arguments = _take_role(options.role, arguments)
                options = replace(options, role=role)

        outcome = await self._runtime.pipeline.run(
            ToolCall(self._login, self._caller, name, arguments, options), self._record
        )
        how, status = provenance.of_outcome(outcome), provenance.cache_status(outcome)
        if isinstance(outcome.result, Entry):
            return Reply(messages.tool_result(self._id, outcome.result, how, self._current), 200, status)
        return self._failure(outcome.result, how, status)

    async def _browse(self, name: str, arguments: dict[str, Any]) -> Reply:
        self._record.note_action(name)
        browse = search.search_tools if name == "search_tools" else search.describe_tool
        found = await browse(self._runtime, self._caller, arguments)
        members = {"content": [{"type": "text", "text": jsonvalue.as_text(found)}], "structuredContent": found}
        return Reply(messages.result(self._id, members, self._current))

    def _failure(self, error: GatewayError, how: bytes, cache_status: str | None) -> Reply:
        """What a model can act on is a tool's result. What its client must act on is an error, with an HTTP status."""
        missing = isinstance(error, ToolNotFound)
        if self._is_call and (not error.is_refusal or (missing and self._search)):
            return Reply(messages.tool_failure(self._id, error, how, self._current), 200, cache_status)
        status = error.status if error.is_refusal and not missing else 200
        return Reply(messages.error_body(self._id, error), status, cache_status, error)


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

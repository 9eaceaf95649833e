"""The two requests that we make of an upstream server: call a tool, and list the tools."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

import mcp_types as types
from mcp import ClientSession
from mcp.shared.inbound import mcp_param_headers, x_mcp_header_map
from pydantic import RootModel

from tools.access.context import ExecutionContext
from tools.connectors.base import DEFAULT_MAX_BYTES, Call, SourceResult
from tools.connectors.http.client import RETRY_PAUSE_SECONDS
from tools.connectors.http.requests import context_headers
from tools.connectors.mcp import failures, results, sessions, wire
from tools.connectors.mcp.shapes import McpExecution
from tools.connectors.reported import UNQUOTED, Quoting, apparent_error, check_success
from tools.errors import UpstreamError, UpstreamTimeout, UpstreamUnreachable, ValidationFailed
from tools.values import jsonvalue

MAX_ROUNDS = 10
MAX_LIST_BYTES = 64 * 2**20
# The SDK checks a result against the protocol. Its own models would then rewrite URLs and drop unknown members.
_Verbatim = RootModel[dict[str, Any]]


class Server:
    def __init__(self) -> None:
        self._sessions = sessions.Sessions()

    async def call_tool(self, call: Call) -> SourceResult:
        try:
            reply = await self._attempt(call)
        except (failures.SessionRefused, UpstreamUnreachable) as error:
            if call.target.tool.writes or error.retry_after:
                raise
            await asyncio.sleep(RETRY_PAUSE_SECONDS)
            reply = await self._attempt(call)
        unstorable = "error_in_reply" if apparent_error(data_of(reply)) else None
        return SourceResult(results.passed_through(reply), is_mcp=True, unstorable=unstorable)

    async def list_tools(self, context: ExecutionContext, seconds: float) -> tuple[str, list[dict[str, Any]]]:
        try:
            async with asyncio.timeout(seconds):
                version, tools = await _list(self._sessions, context.target, context_headers(context, context.target))
        except TimeoutError:
            raise UpstreamTimeout from None
        return version, [_as_decimals(tool) for tool in tools]

    async def close(self) -> None:
        await self._sessions.close()

    async def _attempt(self, call: Call) -> dict[str, Any]:
        """A server that has forgotten the session did not run the call, so even a write is sent again."""
        with suppress(failures.SessionForgotten):
            return _as_decimals(await _call(self._sessions, call))
        return _as_decimals(await _call(self._sessions, call))


async def _call(known: sessions.Sessions, call: Call) -> dict[str, Any]:
    """A file credential is read anew each time."""
    headers = context_headers(call.target.context, call.target.context.target)
    arguments = json.loads(jsonvalue.encode(call.arguments), parse_float=_exact_float)
    target = call.target
    execution, quoting = McpExecution.of(target.tool), Quoting(call.is_filtered, target.secrets_in(headers))
    own_headers = call.trace.headers() | mcp_param_headers(x_mcp_header_map(target.tool.input_schema), arguments)
    key = call.owner, target.environment, target.context
    state = None
    async with known.use(key, target.context.target, headers) as session:
        for round_ in range(MAX_ROUNDS):
            params = types.CallToolRequestParams(name=execution.tool or "", arguments=arguments, request_state=state)
            operation = wire.Operation(own_headers, execution.max_bytes or DEFAULT_MAX_BYTES)
            result = await _send(session, types.CallToolRequest(params=params), operation, quoting)
            if result.get("resultType", "complete") == "complete":
                return _checked(result, execution.error_path, quoting)
            # With a state and no question, the server only asks to be called again.
            state = result.get("requestState")
            if result.get("inputRequests") or not isinstance(state, str):
                break
            await asyncio.sleep(0.05 * round_)
    raise failures.InputRequired


async def _list(known: sessions.Sessions, url: str, headers: Mapping[str, str]) -> tuple[str, list[dict[str, Any]]]:
    tools: list[dict[str, Any]] = []
    cursors: list[str | None] = [None]
    operation = wire.Operation(max_bytes=MAX_LIST_BYTES)
    async with known.single_use(url, headers) as session:
        while True:
            request = types.ListToolsRequest(params=types.PaginatedRequestParams(cursor=cursors[-1]))
            page = await _send(session, request, operation)
            tools += page["tools"]
            if not page.get("nextCursor"):
                return session.protocol_version or "", tools
            if page["nextCursor"] in cursors:
                raise UpstreamError("The source's list of tools repeats a page.")
            cursors.append(page["nextCursor"])


def _checked(result: dict[str, Any], error_path: str | None, quoting: Quoting) -> dict[str, Any]:
    if not result.get("isError"):
        data = data_of(result)
        check_success(data, error_path, quoting)
        if not apparent_error(data):
            return quoting.without_secrets(result)
    if quoting.holds_secret(jsonvalue.as_text(result)):
        return {"content": [{"type": "text", "text": "The tool reported an error."}], "isError": True}
    return result


def data_of(result: dict[str, Any]) -> Any:
    """Its structured content, or else the JSON object that its first block holds."""
    if (structured := result.get("structuredContent")) is not None:
        return structured
    text = result["content"][0].get("text") if result.get("content") else None
    with suppress(jsonvalue.InvalidJson):
        if isinstance(text, str) and text.lstrip().startswith("{"):
            return jsonvalue.decode(text.encode(errors="replace"), jsonvalue.MAX_RESULT_DEPTH)
    return None


async def _send(
    session: ClientSession, request: types.ClientRequest, operation: wire.Operation, quoting: Quoting = UNQUOTED
) -> dict[str, Any]:
    wire.operation.set(operation)
    operation.ended = False
    try:
        return (await session.send_request(request, _Verbatim)).root
    except Exception as error:
        raise failures.translate(error, operation, quoting) from None
    finally:
        operation.ended = True


def _exact_float(text: str) -> float:
    """The SDK writes fractions as doubles. A source must not be sent another number than the caller gave."""
    if Decimal(repr(float(text))) != Decimal(text):
        raise ValidationFailed("arguments: a fraction has more digits than can be sent to an MCP server (about 15).")
    return float(text)


def _as_decimals(value: dict[str, Any]) -> dict[str, Any]:
    exact: dict[str, Any] = jsonvalue.decode(jsonvalue.encode(value), jsonvalue.MAX_RESULT_DEPTH)
    return exact

"""JSON-RPC replies, joined from bytes that are already encoded."""

import math
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from cachegov.entry import Entry, Form, quoted
from toolplane import __version__
from tools.errors import GatewayError, ValidationFailed
from tools.values import jsonpath, jsonvalue

CURRENT = "2026-07-28"
# Newest first. These begin with a handshake, which we answer and need not remember.
HANDSHAKE_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26")
SERVER_INFO = {"name": "toolplane", "title": "ToolPlane", "version": __version__}
PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS = -32700, -32600, -32601, -32602
HEADER_MISMATCH, UNSUPPORTED_VERSION = -32020, -32022
REFUSED = -32000
MAX_BATCH = 20

RequestId = str | int | None
_SERVER_META = b'"io.modelcontextprotocol/serverInfo":' + jsonvalue.encode(SERVER_INFO)
_CURRENT_TAIL = b',%b},"resultType":"complete"}}' % _SERVER_META


class Reply(NamedTuple):
    # Empty for a notification.
    body: bytes
    status: int = 200
    cache_status: str | None = None
    error: GatewayError | None = None


class ProtocolError(ValidationFailed):
    """A fault in the message itself, as opposed to one in a tool's arguments."""

    is_refusal = True

    def __init__(self, code: int, message: str, data: Any = None, status: int = 400) -> None:
        super().__init__(message)
        self.code, self.data, self.status = code, data, status


def result(request_id: RequestId, members: dict[str, Any], current: bool) -> bytes:
    if current:
        members = {**members, "resultType": "complete", "_meta": msgspec.Raw(b"{%b}" % _SERVER_META)}
    return jsonvalue.encode({"jsonrpc": "2.0", "id": request_id, "result": members})


def tool_result(request_id: RequestId, entry: Entry, provenance: bytes, current: bool) -> bytes:
    members: tuple[bytes, ...]
    if entry.form is Form.MCP:
        members = ((entry.body if current else _for_handshake_client(entry.body))[1:-1],)
    else:
        news = b',{"type":"text","text":%b}' % quoted(entry.upstream) if entry.has_news else b""
        members = b'"content":[{"type":"text","text":', entry.text_content, b"}", news, b'],"isError":false'
        if entry.form is Form.OBJECT or current:
            members += b',"structuredContent":', entry.body
    meta = provenance + b',"toolplane/upstream":' + entry.upstream if entry.upstream else provenance
    return _with_provenance(request_id, members, meta, current)


def tool_failure(request_id: RequestId, error: GatewayError, provenance: bytes, current: bool) -> bytes:
    texts = [f"{error.name}: {error.message} {error.suggestion}"]
    if error.retry_after is not None:
        texts[0] += f" Retry after {max(1, math.ceil(error.retry_after))} s."
    if error.upstream and (error.upstream.location or error.upstream.etag):
        texts.append(jsonvalue.as_text(error.upstream))
    content = [{"type": "text", "text": text} for text in texts]
    members = error.mcp_result or jsonvalue.encode({"content": content, "isError": True})
    meta = b'%b,"toolplane/error":%b' % (provenance, jsonvalue.encode(error.body()))
    return _with_provenance(request_id, (members[1:-1],), meta, current)


def error_body(request_id: RequestId, error: GatewayError) -> bytes:
    code, data = REFUSED, error.body()
    if isinstance(error, ProtocolError):
        code, data = error.code, error.data
    elif error.status in (400, 404):
        code = INVALID_PARAMS
    problem = {"code": code, "message": error.message, **({"data": data} if data else {})}
    return jsonvalue.encode({"jsonrpc": "2.0", "id": request_id, "error": problem})


def batch(bodies: list[bytes]) -> bytes:
    return b"[%b]" % b",".join(filter(None, bodies)) if any(bodies) else b""


def progress(call: dict[str, Any], seconds: int) -> bytes:
    """Empty unless the call asked for progress. A computation may be shared, so only our own wait is reported."""
    token = None
    with suppress(LookupError):
        token = jsonpath.select(call, "params._meta.progressToken")
    if type(token) not in (int, str):
        return b""
    params = {"progressToken": token, "progress": seconds, "message": "Waiting for the source."}
    return jsonvalue.encode({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})


def _for_handshake_client(body: bytes) -> bytes:
    """Before 2026-07-28, structured content could be only an object."""
    if body.startswith(b'{"structuredContent":{') or not body.startswith(b'{"structuredContent":'):
        return body
    members = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
    del members["structuredContent"]
    return jsonvalue.encode(members)


def _with_provenance(request_id: RequestId, members: tuple[bytes, ...], meta: bytes, current: bool) -> bytes:
    head = b'{"jsonrpc":"2.0","id":', jsonvalue.encode(request_id), b',"result":{'
    return b"".join((*head, *members, b',"_meta":{"toolplane/provenance":', meta, _CURRENT_TAIL if current else b"}}}"))

"""Makes a tool's result of an HTTP source's reply."""

from typing import Any

from tools.connectors import reported
from tools.connectors.base import Call, Selection, SourceResult
from tools.connectors.http import dates, refusals, replies, storing
from tools.connectors.http.paging import paging_of
from tools.connectors.http.positions import Rest
from tools.connectors.http.shapes import HttpExecution
from tools.errors import GatewayError, OutcomeUnknown, UpstreamError
from tools.http.transport import BrokenReply, Reply, Request
from tools.upstream import HOW_TO_GO_ON, Upstream
from tools.values import jsonpath, jsonvalue

MAX_HEADER_LENGTH = 4096
# These say that a write was taken, whatever their body holds.
_TAKEN = (201, 202, 204, 303)
_PENDING = "The source has accepted the request, but has not finished it."
_ABOUT_THE_REST = {
    Rest.CERTAIN: "This is not the whole list.",
    Rest.POSSIBLE: "The list may go on: compare the rows so far with `totalCount`.",
    Rest.UNLIKELY: "This seems to be the last page: compare the rows so far with `totalCount`.",
}


async def result_of(call: Call, request: Request, received: Reply | BrokenReply) -> SourceResult:
    reply, broken = (received.head, received) if isinstance(received, BrokenReply) else (received, None)
    tool = call.target.tool
    path = HttpExecution.of(tool).response_path
    quoting = reported.Quoting(call.is_filtered, call.target.secrets_in(request.headers))
    body = replies.Body(reply)
    try:
        _check(call, request, reply, body, quoting)
        try:
            selection, note = await _selection_of(call, reply, body, broken, quoting), ""
            value = replies.select(selection.document, selection.path)
        except UpstreamError as error:
            note = _excuse(error, call, reply, body, quoting)
            value, selection = None, Selection(body.document, path)
    except GatewayError as error:
        error.upstream = _said_of_failure(call, reply, quoting)
        raise

    paging = paging_of(call, request, reply, body.document, value)
    # Calling a write again would do it again.
    following = None if tool.writes else paging.next
    notes = (
        note,
        _PENDING if reply.status == 202 else None,
        _ABOUT_THE_REST.get(paging.rest),
        None if following is None else HOW_TO_GO_ON,
        _error_left_out(body, path, quoting),
    )
    upstream = Upstream(
        status=reply.status,
        location=_location(reply),
        etag=_header(reply, "etag"),
        total_count=paging.total,
        next=following,
        note=" ".join(filter(None, notes)) or None,
    )
    max_age, unstorable = storing.verdict(request, reply, body, tool.cache) if tool.cache.enabled else (None, None)
    return SourceResult(
        value,
        truncated=paging.is_truncated,
        source_time=dates.source_time(reply),
        max_age=max_age,
        unstorable=unstorable,
        is_pending=reply.status == 202,
        upstream=upstream.without(quoting.holds_secret, call.arguments) if quoting.secrets else upstream,
        selection=selection,
        unprocessed=reply.body if call.process_raw else None,
    )


def _check(call: Call, request: Request, reply: Reply, body: replies.Body, quoting: reported.Quoting) -> None:
    """Raises unless the reply is a success."""
    tool, status = call.target.tool, reply.status
    if status == 302 and tool.writes:
        # Forms answer so when they have done the work, and login pages when they have not.
        raise OutcomeUnknown("The source answered with a redirect (302).")
    if not (200 <= status < 300 or _is_taken(call, reply)):
        raise refusals.failure(reply, quoting)
    reported.check_success(body.document, HttpExecution.of(tool).error_path, quoting)
    apparent = quoting.secrets and reported.apparent_error(body.document)
    if apparent and not _is_taken(call, reply) and quoting.holds_secret(jsonvalue.as_text(apparent)):
        raise reported.refusal(apparent, quoting)
    if tool.writes and status == 200 and storing.is_unasked_page(request, body) and body.has_markup:
        raise OutcomeUnknown("The source's reply is an HTML page, such as a login page.")


async def _selection_of(
    call: Call, reply: Reply, body: replies.Body, broken: BrokenReply | None, quoting: reported.Quoting
) -> Selection:
    tool = call.target.tool
    path = HttpExecution.of(tool).response_path

    def plain() -> Any:
        return body.value(structured=bool(path or call.target.context.redactions))

    if reply.status == 303:
        return Selection(None, None)
    if broken:
        raise broken
    if tool.writes and not reply.body and not call.process_raw:
        return Selection(plain(), None)
    document = await call.process_raw(body.for_plugin(), plain) if call.process_raw else plain()
    # Searching the bytes as they came spares most replies a second encoding.
    is_as_sent = not call.process_raw and body.is_utf8
    return Selection(quoting.without_secrets(document, reply.body if is_as_sent else None), path)


def _excuse(error: UpstreamError, call: Call, reply: Reply, body: replies.Body, quoting: reported.Quoting) -> str:
    """The note for a call that succeeded although its reply gives no value. For any other call, raises."""
    tool = call.target.tool
    if not _is_taken(call, reply) and (apparent := reported.apparent_error(body.document)):
        raise reported.refusal(apparent, quoting) from None
    if not tool.writes:
        if reply.status == 202:
            return error.message
        raise error
    lacks_path = isinstance(error, replies.Unreadable) and HttpExecution.of(tool).response_path and reply.body.strip()
    if reply.status == 200 and (lacks_path or isinstance(error, BrokenReply)):
        # A refusal may have come as a 200.
        raise OutcomeUnknown(error.message + quoting.said(body.reason)) from None
    return f"The source took the write, but its reply is left out. {error.message}"


def _is_taken(call: Call, reply: Reply) -> bool:
    return call.target.tool.writes and reply.status in _TAKEN


def _error_left_out(body: replies.Body, path: str | None, quoting: reported.Quoting) -> str | None:
    """GraphQL, for one, gives errors beside the data."""
    steps = jsonpath.steps_of(path)
    if steps and (apparent := reported.apparent_error(body.document)) and steps[0] not in reported.ERROR_MEMBERS:
        return "The source also reported an error." + quoting.said(jsonvalue.as_text(apparent))
    return None


def _said_of_failure(call: Call, reply: Reply, quoting: reported.Quoting) -> Upstream:
    """A failure goes through neither redaction nor plugins, and a read's redirect may name a login service."""
    if call.is_filtered or (300 <= reply.status < 400 and not call.target.tool.writes):
        return Upstream(reply.status)
    return Upstream(reply.status, _location(reply), _header(reply, "etag")).without(quoting.holds_secret, {})


def _location(reply: Reply) -> str | None:
    return _header(reply, "location") or _header(reply, "odata-entityid")


def _header(reply: Reply, name: str) -> str | None:
    value = reply.headers.get(name)
    return value if value and len(value) <= MAX_HEADER_LENGTH else None

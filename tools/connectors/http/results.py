"""Makes a tool's result of an HTTP source's reply."""

from typing import Any

from tools.connectors import reported
from tools.connectors.base import Call, SourceResult
from tools.connectors.http import dates, refusals, replies, storing
from tools.connectors.http.paging import paging_of
from tools.connectors.http.shapes import HttpExecution
from tools.errors import GatewayError, OutcomeUnknown, UpstreamError
from tools.http.transport import BrokenReply, Reply, Request
from tools.upstream import Upstream
from tools.values import jsonpath, jsonvalue

MAX_HEADER_LENGTH = 4096
_PENDING = "The source has accepted the request, but has not finished it."
_MORE = "This is not the whole list."
_NEXT = "For the next page, call this tool again with `next` as its arguments."


def result_of(call: Call, request: Request, reply: Reply, broken: BrokenReply | None = None) -> SourceResult:
    """With `broken`, only the reply's head arrived."""
    tool = call.target.tool
    quoting = reported.Quoting(call.is_filtered, call.target.secrets_in(request.headers))
    body = replies.Body(reply)
    try:
        _check_status(call, reply, quoting)
        reported.check_success(body.document, HttpExecution.of(tool).error_path, quoting)
        apparent = reported.apparent_error(body.document)
        if apparent and quoting.holds_secret(jsonvalue.as_text(apparent)):
            raise reported.refusal(apparent, quoting)
        value, note = _value_of(call, request, reply, body, broken, quoting)
    except GatewayError as error:
        error.upstream = Upstream(reply.status)
        raise

    paging = paging_of(call, request, reply, body.document, value)
    notes = (note, _PENDING * (reply.status == 202), _MORE * paging.has_more, _NEXT * bool(paging.next))
    upstream = Upstream(
        status=reply.status,
        location=_header(reply, "location") or _header(reply, "odata-entityid"),
        etag=_header(reply, "etag"),
        total_count=paging.total,
        # Calling a write again would do it again.
        next=None if tool.writes else paging.next,
        note=" ".join(filter(None, notes[:3] if tool.writes else notes)) or None,
    )
    max_age, forbidden = storing.lifetime(reply, tool.cache)
    return SourceResult(
        value,
        truncated=paging.has_more,
        source_time=dates.source_time(reply),
        max_age=max_age,
        unstorable=storing.why_unfinished(request, reply, body) or forbidden,
        is_pending=reply.status == 202,
        upstream=upstream.without(quoting.holds_secret, call.arguments),
        found_under=()
        if note
        else tuple(step for step in jsonpath.steps_of(HttpExecution.of(tool).response_path) if isinstance(step, str)),
        unprocessed=reply.body if call.process_raw else None,
    )


def _check_status(call: Call, reply: Reply, quoting: reported.Quoting) -> None:
    writes = call.target.tool.writes
    if 200 <= reply.status < 300 or (writes and reply.status == 303):
        return
    if writes and reply.status == 302:
        # Forms answer so when they have done the work, and login pages when they have not.
        raise OutcomeUnknown("The source answered with a redirect (302).")
    raise refusals.failure(reply, quoting)


def _value_of(
    call: Call,
    request: Request,
    reply: Reply,
    body: replies.Body,
    broken: BrokenReply | None,
    quoting: reported.Quoting,
) -> tuple[Any, str]:
    """The value, and a note if the source's reply had to be left out."""
    tool = call.target.tool
    path = HttpExecution.of(tool).response_path

    def plain() -> Any:
        return body.value(structured=bool(path or call.target.context.redactions))

    if reply.status == 303 or (tool.writes and not reply.body and not broken and not call.process_raw):
        return (None if reply.status == 303 or path else plain()), ""
    try:
        if broken:
            raise broken
        return replies.select(call.process_raw(body.for_plugin(), plain) if call.process_raw else plain(), path), ""
    except UpstreamError as error:
        if apparent := reported.apparent_error(body.document):
            raise reported.refusal(apparent, quoting) from None
        if tool.writes and reply.status == 200 and (broken or storing.is_unasked_page(request, body)):
            # An error or a login page may have come as a 200.
            raise OutcomeUnknown(error.message) from None
        if tool.writes:
            return None, f"The source took the write, but its reply is left out. {error.message}"
        if reply.status == 202:
            return None, error.message
        raise


def _header(reply: Reply, name: str) -> str | None:
    value = reply.headers.get(name)
    return value if value and len(value) <= MAX_HEADER_LENGTH else None

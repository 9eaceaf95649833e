"""Polls an HTTP source for the value that changes when its data does."""

from math import inf
from time import monotonic

from tools.access.context import ExecutionContext
from tools.concurrency import Shared
from tools.connectors.base import Uncacheable
from tools.connectors.http import refusals, replies
from tools.connectors.http.requests import context_headers
from tools.connectors.http.shapes import Watermark
from tools.connectors.reported import UNQUOTED, apparent_error
from tools.errors import GatewayError
from tools.http import addresses
from tools.http.client import HttpClient
from tools.http.transport import Request
from tools.keys import keyed_digest
from tools.values import jsonvalue

TIMEOUT_SECONDS = 2.0
RETRY_SECONDS = 1.0


class Poller:
    """No call is keyed by a reading that began more than `everySeconds` before it."""

    def __init__(self, http: HttpClient, watermark: Watermark, context: ExecutionContext) -> None:
        self._http, self._watermark, self._context = http, watermark, context
        self._polling: Shared[None] | None = None
        # The digest, and until when it stands. After a failure, `_failure` names it, and stands until then instead.
        self._digest, self._failure, self._until = "", "", -inf

    async def digest(self) -> str:
        arrived = monotonic()
        while self._until < arrived:
            if self._polling is None or self._polling.task.done():
                self._polling = Shared(self._poll())
            elif self._failure:
                # Once a poll has failed, only the request that retries waits for the source.
                break
            await self._polling.result()
        if self._failure:
            raise Uncacheable("watermark_unavailable", self._failure)
        return self._digest

    async def _poll(self) -> None:
        began, every = monotonic(), self._watermark.every_seconds
        try:
            self._digest = await read_watermark(self._http, self._watermark, self._context)
            self._failure, self._until = "", began + every
        except GatewayError as error:
            self._failure, self._until = type(error).__name__, monotonic() + min(RETRY_SECONDS, max(every, 0.05))


async def read_watermark(http: HttpClient, watermark: Watermark, context: ExecutionContext) -> str:
    url = addresses.join(context.target, watermark.endpoint)
    request = Request("GET", url, context_headers(context, url))
    reply = await http.send_before(monotonic() + TIMEOUT_SECONDS, request, 2**20)
    if not 200 <= reply.status < 300:
        raise refusals.failure(reply, UNQUOTED)
    body = replies.Body(reply)
    # An error or a login page stays the same while the data changes.
    if reply.status == 202 or body.is_page or apparent_error(body.document):
        raise GatewayError("The watermark's reply is pending, an error or an HTML page.")
    value = replies.select(body.value(structured=bool(watermark.response_path)), watermark.response_path)
    if value in (None, ""):
        raise GatewayError("The watermark is empty.")
    return keyed_digest("watermark", jsonvalue.canonical(value))[:16]

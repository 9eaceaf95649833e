"""Polls an HTTP source for the value that changes when its data does."""

import threading
from math import inf
from time import monotonic

from cachetools import LRUCache, cached

from tools.access.context import ExecutionContext
from tools.connectors.base import Uncacheable
from tools.connectors.http import refusals, replies
from tools.connectors.http.requests import context_headers
from tools.connectors.http.shapes import Watermark
from tools.connectors.reported import UNQUOTED, apparent_error
from tools.errors import GatewayError
from tools.http import addresses
from tools.http.transport import Request, send
from tools.keys import keyed_digest
from tools.values import jsonvalue

TIMEOUT_SECONDS = 2.0
RETRY_SECONDS = 1.0


class Poller:
    """No call is keyed by a reading that began more than `everySeconds` before it."""

    def __init__(self, watermark: Watermark, context: ExecutionContext) -> None:
        self._watermark, self._context = watermark, context
        self._polling = threading.Lock()
        # The digest, or None after a failure; and until when that stands.
        self._reading: tuple[str | None, float] = None, -inf
        self._failing = False

    def digest(self) -> str:
        arrived = monotonic()
        # Once a poll has failed, only the request that retries waits for the source.
        if self._reading[1] < arrived and self._polling.acquire(blocking=not self._failing):
            try:
                if self._reading[1] < arrived:
                    self._poll()
            finally:
                self._polling.release()
        digest, until = self._reading
        if digest is None or until < arrived:
            raise Uncacheable("watermark_unavailable")
        return digest

    def _poll(self) -> None:
        began = monotonic()
        try:
            self._reading = read_watermark(self._watermark, self._context), began + self._watermark.every_seconds
            self._failing = False
        except GatewayError:
            self._reading = None, monotonic() + min(RETRY_SECONDS, max(self._watermark.every_seconds, 0.05))
            self._failing = True


@cached(LRUCache(10_000), lock=threading.Lock())
def poller_for(watermark: Watermark, context: ExecutionContext) -> Poller:
    """One for each context, since a source may keep a watermark for each tenant."""
    return Poller(watermark, context)


def read_watermark(watermark: Watermark, context: ExecutionContext) -> str:
    url = addresses.join(context.target, watermark.endpoint)
    request = Request("GET", url, context_headers(context, url))
    reply = send(request, deadline=monotonic() + TIMEOUT_SECONDS, max_bytes=2**20)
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

"""Calls one HTTP source."""

import asyncio
from contextlib import suppress
from time import monotonic
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from tools.access.context import ExecutionContext
from tools.connectors.base import DEFAULT_MAX_BYTES, Call, Finding, SourceClient, SourceResult, SourceState, Target
from tools.connectors.http.requests import RequestBuilder, context_headers
from tools.connectors.http.results import result_of
from tools.connectors.http.shapes import HttpSource
from tools.connectors.http.watermarks import Poller, read_watermark
from tools.errors import GatewayError
from tools.http.client import HttpClient
from tools.http.transport import BrokenReply, ConnectionFailed, Reply, Request
from tools.manifests.kinds import SourceSpec
from tools.values.schemas import ArgumentSchema

RETRY_PAUSE_SECONDS = 0.05
_TRANSIENT = (502, 503, 504)


class HttpSourceClient(SourceClient):
    def __init__(self) -> None:
        self._http = HttpClient()
        # A tool's argument schema lives as long as the tool's revision, and so can stand for it.
        self._builders: WeakKeyDictionary[ArgumentSchema, RequestBuilder] = WeakKeyDictionary()
        # One for each context, since a source may keep a watermark for each tenant.
        self._pollers: LRUCache[ExecutionContext, Poller] = LRUCache(10_000)

    async def run(self, call: Call) -> SourceResult:
        """A read is tried once more after a broken connection or a proxy's error, unless it was asked to pause."""
        if not call.target.tool.writes:
            with suppress(ConnectionFailed):
                request, reply = await self._exchange(call)
                if isinstance(reply, BrokenReply) or reply.status not in _TRANSIENT or "retry-after" in reply.headers:
                    return await result_of(call, request, reply)
            await asyncio.sleep(RETRY_PAUSE_SECONDS)
        return await result_of(call, *await self._exchange(call))

    async def source_state(self, target: Target) -> SourceState | None:
        watermark = target.source and HttpSource.of(target.source).watermark
        if not watermark:
            return None
        if target.context not in self._pollers:
            self._pollers[target.context] = Poller(self._http, watermark, target.context)
        return SourceState(watermark=await self._pollers[target.context].digest())

    async def inspect(self, name: str, source: SourceSpec, context: ExecutionContext) -> list[Finding]:
        try:
            request = Request("HEAD", context.target, context_headers(context, context.target))
            status = (await self._http.send_before(monotonic() + 5, request, 2**20)).status
        except GatewayError as error:
            return [Finding("error", "connection", error.message)]
        findings = [Finding("warning" if status in (401, 403) else "ok", "connection", f"HEAD answered {status}.")]
        if watermark := HttpSource.of(source).watermark:
            try:
                await read_watermark(self._http, watermark, context)
                findings.append(Finding("ok", "watermark", "It can be read."))
            except GatewayError as error:
                findings.append(Finding("warning", "watermark", f"With no caller's identity: {error.message}"))
        return findings

    async def close(self) -> None:
        await self._http.close()

    async def _exchange(self, call: Call) -> tuple[Request, Reply | BrokenReply]:
        """Built anew for each attempt, so that a file credential is read just before it is sent."""
        if (builder := self._builders.get(call.schema)) is None:
            builder = self._builders[call.schema] = RequestBuilder(call.target.tool)
        request = builder.build(call.target, call.arguments, call.trace.headers())
        try:
            return request, await self._http.send(request, call.target.tool.execution.max_bytes or DEFAULT_MAX_BYTES)
        except BrokenReply as broken:
            return request, broken

"""Sends a result through the plugins that are bound to its tool."""

import logging
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Any

from tools.credentials import Credential
from tools.errors import GatewayError, UpstreamError
from tools.http.client import HttpClient
from tools.http.transport import Request
from tools.manifests.kinds import PluginBindingSpec, PluginSpec
from tools.tracing import Trace
from tools.values import jsonvalue

MAX_BYTES = 2**20
logger = logging.getLogger(__name__)


class PluginFailed(UpstreamError):
    name = "PLUGIN_FAILED"


@dataclass(frozen=True, slots=True)
class Binding:
    spec: PluginBindingSpec
    plugin: PluginSpec
    revision: str

    @property
    def credential(self) -> Credential | None:
        return Credential.of_plugin(self.plugin.auth) if self.plugin.auth else None


class PluginRun:
    """The plugins of one computation. `skipped` says that one failed under `continue`."""

    def __init__(self, bindings: tuple[Binding, ...], http: HttpClient, deadline: float, trace: Trace) -> None:
        self.raw: list[Binding] = []
        self.after: list[Binding] = []
        for binding in bindings:
            (self.raw if binding.spec.phase == "raw_response" else self.after).append(binding)
        self.skipped = False
        self._http, self._deadline, self._trace = http, deadline, trace

    async def process_raw(self, raw: dict[str, Any], unprocessed: Callable[[], Any]) -> Any:
        processed = False
        for binding in self.raw:
            if reply := await self._call(binding, {"rawResponse": raw}):
                raw = {**raw, "contentType": "application/json", "body": {"encoding": "json", "value": reply["result"]}}
                processed = True
        return raw["body"]["value"] if processed else unprocessed()

    async def process_result(self, value: Any) -> Any:
        for binding in self.after:
            if reply := await self._call(binding, {"result": value}):
                value = reply["result"]
        return value

    async def _call(self, binding: Binding, payload: dict[str, Any]) -> dict[str, Any] | None:
        try:
            return await self._exchange(binding, payload)
        except (GatewayError, jsonvalue.InvalidJson) as error:
            name = binding.spec.plugin_ref.name
            logger.warning("The plugin %s failed: %s", name, type(error).__name__)
            if binding.spec.failure_policy == "fail":
                why = error.message if isinstance(error, GatewayError) else "Its reply is not JSON."
                raise PluginFailed(f"The plugin {name} failed. {why.replace('The source', 'It')}") from None
            self.skipped = True
            return None

    async def _exchange(self, binding: Binding, payload: dict[str, Any]) -> dict[str, Any]:
        spec = binding.spec
        envelope = {
            "protocolVersion": "v1",
            "invocationId": str(uuid.uuid4()),
            "tool": spec.tool_ref,
            "config": spec.config,
        }
        body = jsonvalue.encode(envelope | payload)
        if len(body) > MAX_BYTES:
            raise UpstreamError("The result is larger than the 1 MiB that a plugin takes.")
        base, mark, query = binding.plugin.endpoint.partition("?")
        url = f"{base.rstrip('/').removesuffix('/v1/process')}/v1/process{mark}{query}"
        headers = {"Content-Type": "application/json", **self._trace.headers()}
        if binding.credential:
            headers.update([binding.credential.header_for(url)])
        deadline = min(self._deadline, monotonic() + binding.plugin.timeout_milliseconds / 1000)
        reply = await self._http.send_before(deadline, Request("POST", url, headers, body), MAX_BYTES)
        if not 200 <= reply.status < 300:
            raise UpstreamError(f"It answered with status {reply.status}.")
        answer = jsonvalue.decode(reply.body, jsonvalue.MAX_RESULT_DEPTH)
        if not isinstance(answer, dict) or "result" not in answer:
            raise UpstreamError("Its reply has no result.")
        return answer

"""An operator's call as a principal, for `call` and the admin's "try it". It is audited under both names."""

from dataclasses import dataclass
from typing import Any

from cachegov.entry import Entry
from cachegov.outcome import CallOptions
from toolplane.pipeline import ToolCall
from toolplane.runtime import Runtime
from toolplane.web import provenance
from tools.identity.callers import Impersonation
from tools.values import jsonvalue


@dataclass(frozen=True, slots=True)
class TrialReply:
    # JSON.
    result: bytes
    provenance: dict[str, Any]
    upstream: dict[str, Any] | None


async def call_as(
    runtime: Runtime, login: Impersonation, interface: str, name: str, arguments: dict[str, Any], options: CallOptions
) -> TrialReply:
    record = runtime.trail.begin(interface, "call", login.operator)
    try:
        caller = await runtime.pipeline.sign_in(login, record)
    except Exception as error:
        raise record.fail(error) from None
    outcome = await runtime.pipeline.run(ToolCall(login, caller, name, arguments, options), record)
    if not isinstance(entry := outcome.result, Entry):
        raise entry
    upstream = jsonvalue.restore(entry.upstream) if entry.upstream else None
    return TrialReply(entry.body, jsonvalue.restore(provenance.of_outcome(outcome)), upstream)

"""An operator's call as a principal, for `call` and the admin's "try it". It is audited under both names."""

from dataclasses import dataclass
from typing import Any

from cachegov.audit.record import new_record
from toolplane import pipeline
from toolplane.web import provenance
from tools.identity.callers import Impersonation
from tools.values import jsonvalue


@dataclass(frozen=True, slots=True)
class TrialReply:
    # JSON.
    result: bytes
    provenance: dict[str, Any]
    upstream: dict[str, Any] | None


def call_as(
    login: Impersonation,
    interface: str,
    name: str,
    arguments: dict[str, Any],
    *,
    role: str | None = None,
    no_cache: bool = False,
) -> TrialReply:
    record = new_record(interface, "call")
    record.via = login.operator
    try:
        caller = pipeline.sign_in(login, record)
    except Exception as error:
        raise pipeline.record_failure(record, error) from None
    entry = pipeline.finish(
        pipeline.run(pipeline.ToolCall(login, caller, name, arguments, role, None, no_cache), record)
    )
    upstream = jsonvalue.restore(entry.upstream) if entry.upstream else None
    return TrialReply(entry.body, jsonvalue.restore(provenance.of_answer(record, entry)), upstream)

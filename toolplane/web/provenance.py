"""How an answer came about, as replies state it."""

import time
from math import inf

from cachegov.audit.record import Record
from cachegov.entry import Entry
from tools.values import jsonvalue

_CACHE_STATUS = {
    "hit": "ToolPlane; hit",
    "miss": "ToolPlane; fwd=miss",
    "coalesced": "ToolPlane; fwd=miss; collapsed",
    "bypass": "ToolPlane; fwd=bypass",
}
_FORWARDED = {"no_cache": "ToolPlane; fwd=request", "source_changed": "ToolPlane; fwd=stale"}


def of_answer(record: Record, entry: Entry) -> bytes:
    """Written by hand, since every value is our own and this is on the path of each hit."""
    reason = f'"{record.reason}"' if record.reason else "null"
    age = max(0, int((time.time() - entry.computed_at) * 1000))
    head = f'{{"outcome":"{record.outcome}","reason":{reason},"requestId":"{record.id}","key":"{record.key}"'
    return b'%b,"ageMs":%d,%b}' % (head.encode(), age, entry.provenance)


def of_failure(record: Record) -> bytes:
    tried = record.outcome != "refused"
    outcome, reason = (record.outcome, record.reason or None) if tried else ("bypass", "refused")
    return jsonvalue.encode({"outcome": outcome, "reason": reason, "requestId": record.id, "key": record.key or None})


def cache_status(record: Record, entry: Entry | None = None) -> str:
    """RFC 9211."""
    if record.reason:
        return f"{_FORWARDED.get(record.reason) or _CACHE_STATUS[record.outcome]}; detail={record.reason}"
    if record.outcome == "hit" and entry and entry.expires_at < inf:
        return f"ToolPlane; hit; ttl={int(entry.expires_at - time.time())}"
    return _CACHE_STATUS.get(record.outcome, "ToolPlane; fwd=bypass")

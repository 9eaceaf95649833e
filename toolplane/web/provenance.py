"""How an answer came about, as replies state it."""

import time
from math import inf

from cachegov.entry import Entry
from cachegov.outcome import Outcome
from tools.values import jsonvalue

# For a call that did not reach the cache.
REFUSED_STATUS = "ToolPlane; fwd=bypass"
_CACHE_STATUS = {
    "hit": "ToolPlane; hit",
    "miss": "ToolPlane; fwd=miss",
    "coalesced": "ToolPlane; fwd=miss; collapsed",
    "bypass": "ToolPlane; fwd=bypass",
}
_FORWARDED = {"no_cache": "ToolPlane; fwd=request", "source_changed": "ToolPlane; fwd=stale"}


def of_outcome(outcome: Outcome) -> bytes:
    """Written by hand, since every value is our own and this is on the path of each hit."""
    request, entry = outcome.request, outcome.result
    reason = f'"{outcome.reason}"' if outcome.reason else "null"
    head = (
        f'{{"outcome":"{outcome.kind}","reason":{reason},"requestId":"{request.id}","key":"{request.fingerprint.key}"'
    )
    if not isinstance(entry, Entry):
        return head.encode() + b"}"
    return b'%b,"ageMs":%d,%b}' % (
        head.encode(),
        max(0, int((time.time() - entry.computed_at) * 1000)),
        entry.provenance,
    )


def of_refusal(request_id: str) -> bytes:
    return jsonvalue.encode({"outcome": "bypass", "reason": "refused", "requestId": request_id, "key": None})


def cache_status(outcome: Outcome) -> str:
    """RFC 9211."""
    if outcome.reason:
        return f"{_FORWARDED.get(outcome.reason) or _CACHE_STATUS[outcome.kind]}; detail={outcome.reason}"
    if outcome.kind == "hit" and isinstance(entry := outcome.result, Entry) and entry.expires_at < inf:
        return f"ToolPlane; hit; ttl={int(entry.expires_at - time.time())}"
    return _CACHE_STATUS[outcome.kind]


def listing_status(*, cached: bool) -> str:
    return _CACHE_STATUS["hit" if cached else "miss"]

"""What is asked of the cache, and how it answered."""

import asyncio
from typing import Any, Literal

from msgspec import Struct

from cachegov.entry import Entry
from cachegov.keys.fingerprint import Fingerprint
from cachegov.keys.plans import Plan
from tools.errors import GatewayError
from tools.tracing import Trace

Kind = Literal["hit", "miss", "coalesced", "bypass"]


class CallOptions(Struct, frozen=True, gc=False):
    role: str | None = None
    no_cache: bool = False
    trace: Trace | None = None
    # Seconds that the caller will wait.
    timeout: float | None = None


class CacheRequest(Struct, frozen=True, gc=False):
    id: str
    # On the monotonic clock.
    arrived: float
    plan: Plan
    canonical_arguments: bytes
    fingerprint: Fingerprint
    options: CallOptions


class Miss(Struct, frozen=True, gc=False):
    """What a look into the store found in place of an entry."""

    # Why the cache takes no part in this call.
    bypass: str | None = None
    # The origin of a stored entry that the source no longer vouches for.
    rejected: str | None = None


class Outcome(Struct, frozen=True):
    """The reply, its provenance, the audit record and the statistics are all derived from this."""

    request: CacheRequest
    kind: Kind
    # One of `explain.REASONS`, or empty.
    reason: str
    result: Entry | GatewayError
    # A write that was sent, and goes on after its caller has left or run out of time.
    unfinished_write: asyncio.Task[Any] | None = None


class CallerLeft(asyncio.CancelledError):
    """The cancellation of a call that had reached the cache, with how far it had come."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome

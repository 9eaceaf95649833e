"""Single flight across processes: whoever holds a key's lease computes, and the others wait for its note."""

import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from cachegov.entry import Entry, Failure
from cachegov.store.base import Handover, Lease, Store, StoreUnavailable
from tools.cancellation import Cancellation
from tools.errors import Cancelled, GatewayError

# How long one blocking wait lasts. A note ends it at once; this only bounds how late a dead owner is noticed.
FOLLOW_SECONDS = 0.25
KEEPER_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class Computation:
    entry: Entry
    # When this process began to compute it (monotonic). None if it came from another.
    began: float | None = None
    # The result is right only for requests that were already waiting when it began.
    unstorable: str | None = None
    # Why the store did not take part, or did not take the entry.
    store_fault: str | None = None
    too_large: bool = False

    def unstored(self, store_fault: str | None = None, *, too_large: bool = False) -> "Computation":
        return replace(self, entry=self.entry.unstored(), store_fault=store_fault, too_large=too_large)


@dataclass(slots=True)
class _Held:
    abandoned: Cancellation
    upstream: Cancellation
    renewed: float


class Leases:
    def __init__(self, store: Store, seconds: float, max_entry_bytes: int) -> None:
        self._store, self._seconds, self._max_entry_bytes = store, seconds, max_entry_bytes
        self._held: dict[Lease, _Held] = {}
        threading.Thread(target=self._keep, name="lease-keeper", daemon=True).start()

    def compute_once(
        self,
        name: str,
        work: Callable[[Cancellation], Computation],
        abandoned: Cancellation,
        *,
        rejected: str | None = None,
        insist: bool = False,
    ) -> Computation:
        """`rejected` is the origin of a stored entry that was found stale. `insist` takes the lease from any holder."""
        lease = Lease(name, secrets.token_hex(16))
        try:
            while (holder := self._store.claim(lease, self._seconds, steal=insist)) != lease:
                note = self._follow(holder, abandoned)
                if note.failure:
                    raise note.failure.error()
                if note.entry:
                    return Computation(note.entry)
                if note.compute_alone:
                    return work(abandoned).unstored()
            # An earlier owner may have finished between our miss and our claim.
            if not insist and (entry := self._store.get(name)) and entry.origin != rejected:
                self._store.release(lease, None, Handover())
                return Computation(entry)
        except StoreUnavailable as fault:
            return work(abandoned).unstored(fault.reason)
        return self._lead(lease, work, abandoned)

    def _follow(self, holder: Lease, abandoned: Cancellation) -> Handover:
        while (note := self._store.follow(holder, FOLLOW_SECONDS)) is None:
            abandoned.check()
        abandoned.check()
        return note

    def _lead(self, lease: Lease, work: Callable[[Cancellation], Computation], abandoned: Cancellation) -> Computation:
        held = self._held[lease] = _Held(abandoned, Cancellation(), time.monotonic())
        try:
            computed = work(held.upstream)
        except BaseException as error:
            # Our own cancellation or limit says nothing about the source, so followers try for themselves.
            shared = isinstance(error, GatewayError) and not isinstance(error, Cancelled) and not error.is_refusal
            with suppress(StoreUnavailable):
                self._store.release(lease, None, Handover(failure=Failure.of(error)) if shared else Handover())  # type: ignore[arg-type]
            raise
        finally:
            del self._held[lease]
        too_large = computed.entry.size > self._max_entry_bytes
        entry = None if too_large or computed.unstorable else computed.entry
        try:
            stored = self._store.release(lease, entry, Handover(compute_alone=True))
        except StoreUnavailable as fault:
            return computed.unstored(fault.reason)
        return computed if stored else computed.unstored(too_large=too_large)

    def _keep(self) -> None:
        """Renews the leases in use, and cancels work for which nobody waits, here or elsewhere."""
        while True:
            time.sleep(KEEPER_SECONDS)
            for lease, held in self._held.copy().items():
                if held.abandoned.cancelled or time.monotonic() - held.renewed > self._seconds / 4:
                    held.renewed, followed = time.monotonic(), False
                    with suppress(StoreUnavailable):
                        followed = self._store.renew(lease, self._seconds)
                    if held.abandoned.cancelled and not followed:
                        held.upstream.cancel()

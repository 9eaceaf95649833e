"""Single flight across processes: whoever holds a key's lease computes, and the others wait for its handover."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from cachegov.entry import Entry, Failure
from cachegov.store.base import Handover, Lease, Store, StoreUnavailable
from tools.errors import GatewayError

# How long one blocking wait lasts. A handover ends it at once; this only bounds how late a dead owner is noticed.
FOLLOW_SECONDS = 0.25


class Computation(Struct, frozen=True):
    entry: Entry
    # When this process began to compute it (monotonic). None if it came from another.
    began: float | None = None
    # The result is right only for requests that were already waiting when it began.
    unstorable: str | None = None
    # Why the store did not take part, or did not take the entry.
    store_fault: StoreUnavailable | None = None
    too_large: bool = False

    def unstored(self, store_fault: StoreUnavailable | None = None, *, too_large: bool = False) -> "Computation":
        return replace(self, entry=self.entry.unstored(), store_fault=store_fault, too_large=too_large)


Work = Callable[[], Awaitable[Computation]]


class Leases:
    def __init__(self, store: Store, seconds: float, max_entry_bytes: int) -> None:
        self._store, self._seconds, self._max_entry_bytes = store, seconds, max_entry_bytes
        self._held: set[Lease] = set()
        self._renewing: asyncio.Task[None] | None = None

    def close(self) -> None:
        if self._renewing:
            self._renewing.cancel()

    async def compute_once(
        self, lease: Lease, work: Work, *, rejected: str | None = None, steal: bool = False
    ) -> Computation:
        """`rejected` is the origin of a stored entry that was found stale. `steal` takes the lease from any holder."""
        try:
            found = await self._win_or_follow(lease, rejected, steal)
        except StoreUnavailable as fault:
            return (await work()).unstored(fault)
        except asyncio.CancelledError:
            # The claim may have been granted already.
            await self._give_up(lease, Handover())
            raise
        if found is None:
            return await self._lead(lease, work)
        if found.failure:
            raise found.failure.error()
        return Computation(found.entry) if found.entry else (await work()).unstored()

    async def has_followers(self, lease: Lease) -> bool:
        """Whether another process waits for this lease's result. Asking also renews it."""
        with suppress(StoreUnavailable):
            return lease in self._held and await self._store.renew(lease, self._seconds)
        return False

    async def _win_or_follow(self, lease: Lease, rejected: str | None, steal: bool) -> Handover | None:
        """None once the lease is ours."""
        while (holder := await self._store.claim(lease, self._seconds, steal=steal)) != lease:
            while (handover := await self._store.follow(holder, FOLLOW_SECONDS)) is None:
                pass
            if handover.entry or handover.failure or handover.compute_alone:
                return handover
        # An earlier owner may have finished between our miss and our claim.
        if not steal and (entry := await self._store.get(lease.name)) and entry.origin != rejected:
            await self._store.release(lease, None, Handover())
            return Handover(entry)
        return None

    async def _lead(self, lease: Lease, work: Work) -> Computation:
        self._held.add(lease)
        if self._renewing is None or self._renewing.done():
            self._renewing = asyncio.create_task(self._renew())
        try:
            computed = await work()
        except BaseException as error:
            # Our own cancellation or limit says nothing about the source, so followers try for themselves.
            failure = Failure.of(error) if isinstance(error, GatewayError) and not error.is_refusal else None
            await self._give_up(lease, Handover(failure=failure))
            raise
        finally:
            self._held.discard(lease)
        too_large = computed.entry.size > self._max_entry_bytes
        entry = None if too_large or computed.unstorable else computed.entry
        try:
            stored = await self._store.release(lease, entry, Handover(compute_alone=True))
        except StoreUnavailable as fault:
            return computed.unstored(fault)
        return computed if stored else computed.unstored(too_large=too_large)

    async def _give_up(self, lease: Lease, handover: Handover) -> None:
        with suppress(StoreUnavailable):
            await self._store.release(lease, None, handover)

    async def _renew(self) -> None:
        while self._held:
            await asyncio.sleep(self._seconds / 4)
            await asyncio.gather(*map(self.has_followers, self._held))

"""What every backend does."""

from collections.abc import AsyncIterator
from typing import NamedTuple, Protocol

from msgspec import Struct

from cachegov.entry import Entry, Failure


class StoreUnavailable(Exception):
    def __init__(self, reason: str = "cache_unavailable", cause: str = "") -> None:
        self.reason, self.cause = reason, cause


class Lease(NamedTuple):
    """The right to compute and store the entry `name`."""

    name: str
    token: str


class Handover(Struct, frozen=True, array_like=True):
    """What a lease's owner leaves for those who wait elsewhere. An empty one tells them to try for the lease."""

    entry: Entry | None = None
    failure: Failure | None = None
    # The result cannot be handed over, so each waiter computes its own.
    compute_alone: bool = False


class Batch(NamedTuple):
    names: list[str]
    # How many keys of any kind were looked at, and where a later scan can resume.
    examined: int
    cursor: int


class Usage(NamedTuple):
    entries: int
    bytes: int
    evictions: int
    # What the backend itself uses, with everything else that it holds.
    backend_bytes: int
    estimated: bool = False


class Store(Protocol):
    """Any method may raise `StoreUnavailable`."""

    backend: str

    async def get(self, name: str) -> Entry | None:
        """None also for an entry that has expired or cannot be trusted."""

    async def claim(self, lease: Lease, seconds: float, *, steal: bool = False) -> Lease:
        """The lease in force: this one if it was won, and otherwise the one to follow."""

    async def renew(self, lease: Lease, seconds: float) -> bool:
        """Extends the lease if it is still held. True if someone elsewhere is waiting for it."""

    async def release(self, lease: Lease, entry: Entry | None, handover: Handover) -> bool:
        """Ends the lease and stores `entry`, both only if the lease is still held. True if it was stored.

        Followers get `entry` if there is one, and otherwise `handover`.
        """

    async def follow(self, lease: Lease, seconds: float) -> Handover | None:
        """Waits for the owner's handover. None if the owner is still at work after `seconds`."""

    def scan(self, pattern: str, cursor: int = 0) -> AsyncIterator[Batch]:
        """The names of entries that match a glob."""

    async def delete(self, names: list[str]) -> int: ...

    async def key_count(self) -> int:
        """How many keys a full scan will examine."""

    async def usage(self) -> Usage: ...

    async def close(self) -> None: ...

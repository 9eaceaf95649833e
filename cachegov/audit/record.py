"""What is kept about a request. No argument value, result or secret is."""

from random import getrandbits
from time import time_ns

from msgspec import Struct


class Record(Struct, array_like=True, gc=False):
    """Filled in as the request proceeds. Spools store it by position, so add fields only at the end."""

    id: str
    # rest, mcp, stdio, command or admin.
    interface: str
    # `call`, `list`, or the name of another route or method.
    action: str
    # hit, miss, coalesced or bypass; `refused` if the request got no further; `ok` where no cache is involved.
    outcome: str = "refused"
    reason: str = ""
    status: int = 0
    error: str = ""
    tenant: str = ""
    principal: str = ""
    environment: str = ""
    # The token's id, `jwt`, or the operator who called as the principal.
    via: str = ""
    role: str = ""
    module: str = ""
    tool: str = ""
    # Only if the caller sent one. Otherwise the request's id is its trace id.
    trace_id: str | None = None
    # The request whose result this one reused.
    origin_id: str | None = None
    key: str = ""
    # A keyed digest.
    arguments: str = ""
    # `fingerprint.Boundary` as JSON.
    boundary: str = ""
    # For a request that computed or waited: its times and evidence, as JSON members.
    provenance: str = ""
    micros: int = 0
    saved_micros: int = 0


def new_record(interface: str, action: str) -> Record:
    """The id is 32 hex digits: the time in microseconds, then 72 random bits."""
    return Record(f"{(time_ns() // 1000) << 72 | getrandbits(72):032x}", interface, action)


def time_of(request_id: str) -> float:
    return int(request_id[:14], 16) / 1e6


def first_id_at(seconds: float) -> str:
    """Sorts before the id of every request from that time on."""
    return f"{min(max(int(seconds * 1e6), 0), 16**14 - 1):014x}"

"""What a result was computed under, and so what must be unchanged for it to hold."""

from functools import lru_cache

import msgspec
from msgspec import Struct

from tools.connectors.postgres.link import Link
from tools.connectors.postgres.statements import own


class Moment(Struct, frozen=True, array_like=True):
    """Two equal moments on a primary have no commit between them, anywhere in the cluster."""

    snapshot: str
    # Transaction ids are reused after a restore, a failover or a crash, each of which changes this.
    incarnation: str
    is_standby: bool


class Proof(Struct, frozen=True, array_like=True, cache_hash=True):
    moment: Moment
    # The tables that were read, when the log records every change to them.
    tables: tuple[int, ...] = ()
    # A digest of what no trigger sees: roles, owners and the tracking itself. None unless every table is tracked.
    seal: str | None = None

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)


@lru_cache(maxsize=16_384)
def decode_proof(encoded: bytes) -> Proof | None:
    try:
        return msgspec.msgpack.decode(encoded, type=Proof)
    except msgspec.DecodeError:
        return None


def read_moment(link: Link) -> Moment:
    return Moment(*link.ask(own("moment")))


def prove(link: Link, moment: Moment, tables: list[int]) -> Proof:
    """In a transaction whose snapshot is the moment's. Tracking must be installed, and cover the tables."""
    seal = link.ask_aside("SET LOCAL ROLE NONE", own("seal", tables))
    return Proof(moment, tuple(tables), seal)


def unchanged(link: Link, proofs: list[Proof]) -> set[Proof]:
    """Those that the log vouches for."""
    asked = [{"snapshot": proof.moment.snapshot, "tables": proof.tables, "seal": proof.seal} for proof in proofs]
    verdicts = link.ask(own("unchanged", asked)) or ()
    return {proof for proof, holds in zip(proofs, verdicts, strict=False) if holds}


def is_installed(link: Link) -> bool:
    return link.run(own("installed"))[0].get_value(0, 0) == b"t"

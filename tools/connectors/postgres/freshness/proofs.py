"""What a result was computed under, and so what must be unchanged for it to hold."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tools.connectors.postgres.connection.session import Session
from tools.connectors.postgres.connection.statements import own

# From this version on, a session can set `event_triggers = off`, and so keep its DDL out of the log.
_UNLOGGED_DDL_VERSION = 17
# Left to itself, the planner would plan this at each check, and scan whole catalogs for a guessed hundred tables.
_BY_INDEX = ("SET LOCAL plan_cache_mode = force_generic_plan", "SET LOCAL enable_seqscan = off")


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
    # A digest of the catalogs that the result rests on, where the log can miss DDL. A schema tool's rests on them all.
    definitions: str | None = None
    reads_schema: bool = False

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)


@lru_cache(maxsize=16_384)
def decode_proof(encoded: bytes) -> Proof | None:
    try:
        return msgspec.msgpack.decode(encoded, type=Proof)
    except msgspec.DecodeError:
        return None


def read_moment(session: Session) -> Moment:
    return Moment(*session.ask(own("moment")))


def prove(session: Session, moment: Moment, tables: list[int], *, reads_schema: bool = False) -> Proof:
    """In a transaction whose snapshot is the moment's. Tracking must be installed, and cover the tables."""
    seal = session.ask_aside("SET LOCAL ROLE NONE", own("seal", tables))
    proof = Proof(moment, tuple(tables), seal)
    if session.version < _UNLOGGED_DDL_VERSION:
        return proof
    proof = replace(proof, reads_schema=reads_schema)
    return replace(proof, definitions=_definitions(session.ask_aside, [proof])[0])


def unchanged(session: Session, proofs: list[Proof]) -> set[Proof]:
    """Those that the log vouches for."""
    asked = [{"snapshot": proof.moment.snapshot, "tables": proof.tables, "seal": proof.seal} for proof in proofs]
    verdicts = session.ask(own("unchanged", asked)) or ()
    vouched = [proof for proof, holds in zip(proofs, verdicts, strict=False) if holds]
    if session.version < _UNLOGGED_DDL_VERSION or not vouched:
        return set(vouched)
    current = _definitions(session.ask_alone, vouched)
    return {proof for proof, digest in zip(vouched, current, strict=True) if proof.definitions == digest}


def _definitions(ask: Callable[..., Any], proofs: list[Proof]) -> list[str]:
    digests = ask(*_BY_INDEX, own("definitions", [proof.tables for proof in proofs]))
    version = ask(own("version")) if any(proof.reads_schema for proof in proofs) else None
    return [version if proof.reads_schema and version else each for proof, each in zip(proofs, digests, strict=True)]


def is_installed(session: Session) -> bool:
    return session.run(own("installed"))[0].get_value(0, 0) == b"t"

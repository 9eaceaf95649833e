"""The freshness check. Requests that arrive while one check runs all share the next, on one connection."""

import asyncio
from dataclasses import dataclass, field
from functools import partial
from math import inf
from time import monotonic

import psycopg

from tools.access.context import ExecutionContext
from tools.concurrency import Threads
from tools.connectors.base import Uncacheable
from tools.connectors.postgres.connection.pools import Pools
from tools.connectors.postgres.connection.session import Session
from tools.connectors.postgres.freshness import proofs
from tools.connectors.postgres.freshness.proofs import Moment, Proof
from tools.connectors.postgres.freshness.versions import Observation, observe

CHECK_SECONDS = 2.0
# Catalogs can be large. Requests do not wait this long.
OBSERVE_SECONDS = 30.0
# Under `freshness: ttl`, a change of schema or grants is noticed within this time.
SCHEMA_SECONDS = 2.0
RECENT_PROOFS = 16
UNVERIFIED = "source_unverified"


@dataclass(slots=True, eq=False)
class Check:
    asked: set[Proof] = field(default_factory=set)
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    began: float = -inf
    # None if the check failed.
    moment: Moment | None = None
    failure: str = ""
    # Tracked proofs that hold at the moment.
    vouched: set[Proof] = field(default_factory=set)
    schema: Observation | None = None

    def confirms(self, proof: Proof) -> bool:
        return proof.moment == self.moment or proof in self.vouched


class Watcher:
    def __init__(self, pools: Pools, context: ExecutionContext) -> None:
        self._pools, self._context = pools, context
        self._thread = Threads("postgres-check", 1)
        self._checking: asyncio.Task[None] | None = None
        # The check that has not begun yet, if anyone wants one.
        self._next: Check | None = None
        # The last that succeeded.
        self._latest = Check()
        # Tested by every check, unasked, so that on a busy source a hit needs one check and not two.
        self._recent: list[Proof] = []
        # While the source hangs, requests ask for a check but do not wait for it.
        self._hangs = False

    def close(self) -> None:
        if self._checking:
            self._checking.cancel()
        self._thread.close()

    async def schema_version(self, *, exact: bool) -> str:
        check = self._latest
        if exact or monotonic() - check.began > SCHEMA_SECONDS:
            check = await self._await(None)
        assert check.moment and check.schema
        if exact and check.moment.is_standby:
            raise Uncacheable("standby")
        return check.schema.version

    async def holds(self, proof: Proof, since: float) -> bool:
        check = self._latest
        if check.began < since or (proof.seal is not None and not check.confirms(proof)):
            check = await self._await(proof)
        return check.confirms(proof)

    async def _await(self, proof: Proof | None) -> Check:
        check = self._next = self._next or Check()
        if self._checking is None or self._checking.done():
            self._checking = asyncio.create_task(self._check_while_wanted())
        if self._hangs:
            raise Uncacheable(UNVERIFIED, "TimeoutError")
        if proof is not None:
            check.asked.add(proof)
        try:
            async with asyncio.timeout(CHECK_SECONDS):
                await check.ended.wait()
        except TimeoutError:
            self._hangs = True
            raise Uncacheable(UNVERIFIED, "TimeoutError") from None
        if check.moment is None:
            raise Uncacheable(UNVERIFIED, check.failure)
        return check

    async def _check_while_wanted(self) -> None:
        while check := self._next:
            self._next, check.began = None, monotonic()
            try:
                await self._thread.run(partial(self._run, check))
                self._latest, self._hangs = check, False
            except Exception as error:
                check.failure, self._hangs = type(error).__name__, monotonic() - check.began >= CHECK_SECONDS
            finally:
                check.ended.set()

    def _run(self, check: Check) -> None:
        with self._pools.borrow(self._context, check.began + CHECK_SECONDS, purpose="checks") as session:
            self._ask(session, check)

    def _ask(self, session: Session, check: Check) -> None:
        moment, latest, schema = proofs.read_moment(session), self._latest, self._latest.schema
        if moment == latest.moment:
            check.vouched = latest.vouched
        doubtful = [
            proof
            for proof in {*check.asked, *self._recent, *([schema.proof] if schema else ())} - check.vouched
            if proof.seal is not None and proof.moment != moment and proof.moment.incarnation == moment.incarnation
        ]
        if doubtful and not moment.is_standby:
            check.vouched = check.vouched | _unchanged(session, doubtful)
            recent = dict.fromkeys([*check.asked, *self._recent])
            # A digest of all the catalogs is too dear to make unasked.
            self._recent = [each for each in recent if each in check.vouched and not each.reads_schema][:RECENT_PROOFS]
        if schema is None or schema.is_due(moment, is_vouched=schema.proof in check.vouched):
            session.deadline = monotonic() + OBSERVE_SECONDS
            schema = observe(session)
        check.schema, check.moment = schema, moment


def _unchanged(session: Session, doubtful: list[Proof]) -> set[Proof]:
    try:
        return proofs.unchanged(session, doubtful)
    except psycopg.ProgrammingError:
        # Tracking has been removed, or closed to the login role.
        return set()

"""The freshness check. Requests that arrive while one check runs all share the next, on one connection."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from math import inf
from time import monotonic

import psycopg

from tools.access.context import ExecutionContext
from tools.connectors.base import Uncacheable
from tools.connectors.postgres.connection.pools import borrow
from tools.connectors.postgres.connection.session import Session
from tools.connectors.postgres.freshness import proofs
from tools.connectors.postgres.freshness.proofs import Moment, Proof
from tools.connectors.postgres.freshness.versions import Observation, observe
from tools.errors import GatewayError

CHECK_SECONDS = 2.0
# Catalogs can be large. Requests do not wait this long.
OBSERVE_SECONDS = 30.0
# Under `freshness: ttl`, a change of schema or grants is noticed within this time.
SCHEMA_SECONDS = 2.0
RECENT_PROOFS = 16
UNVERIFIED = "source_unverified"


@dataclass(slots=True, eq=False)
class Check:
    # Guarded by the watcher's lock until the check begins.
    asked: set[Proof] = field(default_factory=set)
    # Held until the check has ended. Each waiter takes it and passes it on, which costs less than an event.
    gate: threading.Lock = field(default_factory=threading.Lock)
    began: float = -inf
    # None if the check failed.
    moment: Moment | None = None
    # Tracked proofs that hold at the moment.
    vouched: set[Proof] = field(default_factory=set)
    schema: Observation | None = None

    def confirms(self, proof: Proof) -> bool:
        return proof.moment == self.moment or proof in self.vouched


class Watcher:
    def __init__(self, context: ExecutionContext) -> None:
        self._context = context
        self._thread = ThreadPoolExecutor(1, "postgres-check")
        self._lock = threading.Lock()
        # The check that has not begun yet, if anyone wants one.
        self._next: Check | None = None
        # The last that succeeded.
        self._latest = Check()
        # Tested by every check, unasked, so that on a busy source a hit needs one check and not two.
        self._recent: list[Proof] = []
        # While the source hangs, requests ask for a check but do not wait for it.
        self._hangs = False

    def schema_version(self, *, exact: bool) -> str:
        check = self._latest
        if exact or monotonic() - check.began > SCHEMA_SECONDS:
            check = self._await(None)
        assert check.moment and check.schema
        if exact and check.moment.is_standby:
            raise Uncacheable("standby")
        return check.schema.version

    def holds(self, proof: Proof, since: float) -> bool:
        check = self._latest
        if check.began < since or (proof.seal is not None and not check.confirms(proof)):
            check = self._await(proof)
        return check.confirms(proof)

    def _await(self, proof: Proof | None) -> Check:
        with self._lock:
            if (check := self._next) is None:
                check = self._next = Check()
                check.gate.acquire()
                self._thread.submit(self._run, check)
            if self._hangs:
                raise Uncacheable(UNVERIFIED)
            if proof is not None:
                check.asked.add(proof)
        if not check.gate.acquire(timeout=CHECK_SECONDS):
            self._hangs = True
            raise Uncacheable(UNVERIFIED)
        check.gate.release()
        if check.moment is None:
            raise Uncacheable(UNVERIFIED)
        return check

    def _run(self, check: Check) -> None:
        with self._lock:
            self._next, check.began = None, monotonic()
        try:
            with borrow(self._context, check.began + CHECK_SECONDS, purpose="checks") as session:
                self._ask(session, check)
            self._latest, self._hangs = check, False
        except (psycopg.Error, GatewayError):
            self._hangs = monotonic() - check.began >= CHECK_SECONDS
        finally:
            check.gate.release()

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


_watchers: dict[object, Watcher] = {}


def watcher_for(context: ExecutionContext) -> Watcher:
    key = context.target, context.credential
    return _watchers.get(key) or _watchers.setdefault(key, Watcher(ExecutionContext(*key)))

"""A source's schema version: a digest of its catalogs, observed again when they may have changed."""

from functools import partial
from time import monotonic
from typing import NamedTuple

from tools.concurrency import Tasks
from tools.connectors.postgres.connection.session import BEGIN_READ, Session
from tools.connectors.postgres.connection.statements import own
from tools.connectors.postgres.freshness import proofs
from tools.connectors.postgres.freshness.proofs import Moment, Proof
from tools.control.database import DatabaseThreads
from tools.errors import ControlUnavailable
from tools.models import SchemaVersion

# An observation that takes longer than this is not repeated for every commit.
_QUICK_SECONDS = 0.05
_MAX_PAUSE_SECONDS = 2.0
# The log misses a few changes, such as a partition's pending detachment.
_RECHECK_SECONDS = 2.0


class Observation(NamedTuple):
    version: str
    proof: Proof
    began: float
    took: float

    def is_due(self, now: Moment, *, is_vouched: bool) -> bool:
        """Exactness never rests on this: each entry has a proof of its own."""
        if now == self.proof.moment and not now.is_standby:
            return False
        age = monotonic() - self.began
        if is_vouched or now.is_standby:
            return age >= _RECHECK_SECONDS
        return self.took < _QUICK_SECONDS or age >= min(10 * self.took, _MAX_PAUSE_SECONDS)


def observe(session: Session) -> Observation:
    began = monotonic()
    session.run(BEGIN_READ)
    moment, version = proofs.read_moment(session), session.ask_aside(own("version"))
    is_tracked = not moment.is_standby and proofs.is_installed(session)
    proof = proofs.prove(session, moment, []) if is_tracked else Proof(moment)
    session.run("ROLLBACK")
    return Observation(version, proof, began, monotonic() - began)


class VersionLog:
    """Keeps the observed versions in the control database, for the admin."""

    def __init__(self) -> None:
        self._recorded: dict[tuple[str, str], str] = {}
        self._writer, self._tasks = DatabaseThreads("schema-versions", 1, timeout=20), Tasks()

    def record(self, source: str, environment: str, version: str) -> None:
        """Returns at once, and writes only on a change."""
        if self._recorded.get((source, environment)) != version:
            self._recorded[source, environment] = version
            self._tasks.start(self._save(source, environment, version))

    async def close(self) -> None:
        await self._tasks.finish()
        self._writer.close()

    async def _save(self, source: str, environment: str, version: str) -> None:
        try:
            await self._writer.run(partial(_write, source, environment, version))
        except ControlUnavailable:
            self._recorded.pop((source, environment), None)


def _write(source: str, environment: str, version: str) -> None:
    last = SchemaVersion.objects.filter(source=source, environment=environment).order_by("id").last()
    if last is None or last.version != version:
        SchemaVersion.objects.create(source=source, environment=environment, version=version)

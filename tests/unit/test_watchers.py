"""The PostgreSQL freshness check, against a source whose every check ends when and how the test says."""

from contextlib import nullcontext
from functools import partial
from queue import SimpleQueue
from time import monotonic
from types import SimpleNamespace

import psycopg
import pytest
from anyio.from_thread import start_blocking_portal

from tests.support.waiting import eventually, in_background
from tools.access.context import ExecutionContext
from tools.connectors.base import Uncacheable
from tools.connectors.postgres.freshness import proofs, watchers
from tools.connectors.postgres.freshness.proofs import Moment, Proof
from tools.connectors.postgres.freshness.versions import Observation
from tools.errors import UpstreamError

WAIT = 30


class Source:
    """A check sees the commits made before it began, and then waits for `end`."""

    def __init__(self):
        self.commits, self.checks, self.incarnation, self.written = 0, 0, "first", set()
        self._endings = SimpleQueue()

    @property
    def moment(self):
        return Moment(str(self.commits), self.incarnation, False)

    def commit(self, table=1):
        self.commits += 1
        self.written.add(table)

    def end(self, error=None):
        self._endings.put(error)

    def await_check(self, number):
        eventually(lambda: self.checks == number, pause=0.001)

    def read_moment(self, link):
        link.moment = self.moment
        self.checks += 1
        if error := self._endings.get(timeout=2 * WAIT):
            raise error
        return link.moment

    def unchanged(self, link, asked):
        return {proof for proof in asked if self.written.isdisjoint(proof.tables)}

    def observe(self, link):
        return Observation(f"schema-{link.moment.snapshot}", Proof(link.moment), monotonic(), 0)


@pytest.fixture
def source(monkeypatch):
    source = Source()
    monkeypatch.setattr(watchers, "CHECK_SECONDS", 2 * WAIT)
    monkeypatch.setattr(watchers, "observe", source.observe)
    monkeypatch.setattr(proofs, "read_moment", source.read_moment)
    monkeypatch.setattr(proofs, "unchanged", source.unchanged)
    return source


@pytest.fixture
def watcher(source):
    """On a loop of its own, with blocking methods."""
    pools = SimpleNamespace(borrow=lambda *_, **__: nullcontext(SimpleNamespace()))
    inner = watchers.Watcher(pools, ExecutionContext("postgresql://source.test/db"))
    with start_blocking_portal() as portal:
        yield SimpleNamespace(
            inner=inner,
            holds=partial(portal.call, inner.holds),
            schema_version=lambda exact: portal.call(partial(inner.schema_version, exact=exact)),
        )
        portal.call(inner.close)


def ask(watcher, proof, since=None):
    """A request, by default one that arrives now. Its future gives the verdict, or the reason for a bypass."""

    def verdict(since):
        try:
            return watcher.holds(proof, since)
        except Uncacheable as refusal:
            return refusal.reason

    return in_background(verdict, since or monotonic())


def queue(watcher, proof):
    """Returns once the request is waiting for the check after the running one."""
    request = ask(watcher, proof)
    eventually(lambda: (check := watcher.inner._next) and proof in check.asked, pause=0.001)
    return request


def test_requests_that_arrive_during_a_check_share_the_next_and_see_the_commit_between(source, watcher):
    before = source.moment
    early = ask(watcher, Proof(before))
    source.await_check(1)
    source.commit()
    late = [queue(watcher, Proof(moment, (table,))) for moment in (before, source.moment) for table in range(5)]
    source.end()
    assert early.result(WAIT) is True
    source.await_check(2)
    assert not any(request.done() for request in late)
    source.end()
    assert ([request.result(WAIT) for request in late], source.checks) == ([False] * 5 + [True] * 5, 2)


def test_a_finished_check_serves_only_requests_that_arrived_before_it_began(source, watcher):
    proof, before = Proof(source.moment), monotonic()
    first = ask(watcher, proof)
    source.await_check(1)
    source.commit()
    during = monotonic()
    source.end()
    assert (first.result(WAIT), ask(watcher, proof, before).result(WAIT), source.checks) == (True, True, 1)
    source.end()
    assert (ask(watcher, proof, during).result(WAIT), source.checks) == (False, 2)


@pytest.mark.parametrize(("exact", "version"), [(True, "schema-1"), (False, "schema-0")])
def test_an_exact_source_is_checked_for_each_schema_version(source, watcher, monkeypatch, exact, version):
    monkeypatch.setattr(watchers, "SCHEMA_SECONDS", 10 * WAIT)
    source.end()
    assert watcher.schema_version(exact=exact) == "schema-0"
    source.commit()
    source.end()
    assert watcher.schema_version(exact=exact) == version


@pytest.mark.parametrize("error", [psycopg.OperationalError(), UpstreamError("Away."), RuntimeError()])
def test_a_failed_check_confirms_nothing_and_does_not_fail_the_next(source, watcher, error):
    proof = Proof(source.moment)
    source.end()
    assert ask(watcher, proof).result(WAIT) is True
    doomed = ask(watcher, proof)
    source.await_check(2)
    behind = queue(watcher, proof)
    source.end(error)
    source.end()
    assert (doomed.result(WAIT), behind.result(WAIT)) == ("source_unverified", True)


def test_while_a_check_hangs_requests_do_not_wait_and_only_one_more_check_is_queued(source, watcher, monkeypatch):
    proof = Proof(source.moment)
    with monkeypatch.context() as patch:
        patch.setattr(watchers, "CHECK_SECONDS", 0.01)
        assert ask(watcher, proof).result(WAIT) == "source_unverified"
    source.await_check(1)
    assert {ask(watcher, proof).result(WAIT) for _ in range(20)} == {"source_unverified"}
    source.commit()
    source.end()
    source.await_check(2)
    # The first check has answered, though too late, and with a moment that is over.
    recovered = queue(watcher, proof)
    source.end()
    source.end()
    assert (recovered.result(WAIT), source.checks) == (False, 3)


@pytest.mark.parametrize("change", ["its table", "a restore"])
def test_a_tracked_proof_outlives_only_commits_to_other_tables(source, watcher, change):
    proof = Proof(source.moment, (1,), "seal")
    source.commit(table=2)
    source.end()
    assert ask(watcher, proof).result(WAIT) is True
    if change == "its table":
        source.commit(table=1)
    else:
        source.incarnation = "second"
    source.end()
    assert ask(watcher, proof).result(WAIT) is False

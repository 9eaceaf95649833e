"""Single flight across processes, on forced schedules. tests/cachegov/test_stores.py holds Redis to the same rules."""

import asyncio
from collections import defaultdict
from math import inf

import pytest

from cachegov.coalescing.leases import Computation, Leases
from cachegov.entry import Entry, Form
from cachegov.store.base import Handover, Lease, StoreUnavailable
from tools.errors import GatewayError, Overloaded, UpstreamTimeout


def entry(origin, body=b"{}"):
    return Entry(body, b"", Form.OBJECT, origin, 0, inf, 1, b'"expiresAt":"later"')


class SharedStore:
    """One key, as several processes see it."""

    def __init__(self):
        self.holder = self.entry = None
        self.is_away, self.renewals = False, 0
        self.handovers = defaultdict(lambda: asyncio.get_running_loop().create_future())

    async def get(self, name):
        return self.entry

    async def claim(self, lease, seconds, *, steal=False):
        if self.is_away:
            raise StoreUnavailable
        self.holder = lease if steal or self.holder is None else self.holder
        return self.holder

    async def renew(self, lease, seconds):
        self.renewals += 1
        return lease in self.handovers

    async def release(self, lease, stored, handover):
        if self.is_away:
            raise StoreUnavailable
        is_held = self.holder == lease
        if is_held:
            self.holder, self.entry = None, stored or self.entry
        if not self.handovers[lease].done():
            self.handovers[lease].set_result(Handover(stored) if stored else handover)
        return is_held and stored is not None

    async def follow(self, lease, seconds):
        return await asyncio.shield(self.handovers[lease])

    def lapse(self):
        lease, self.holder = self.holder, None
        self.handovers[lease].set_result(Handover())


class Process:
    def __init__(self, loop, store, name, seconds=60, **options):
        self.loop, self.name, self.work = loop, name, None
        self.leases, self.lease = Leases(store, seconds, 2000), Lease("key", name)
        self.call = loop.start(self.leases.compute_once(self.lease, self._compute, **options))

    async def _compute(self):
        self.work = asyncio.get_running_loop().create_future()
        return await self.work

    def finish(self, body=b"{}", **facts):
        self.work.set_result(Computation(entry(self.name, body), 0, **facts))
        self.loop.settle()
        return self.call.result()


@pytest.fixture
def store():
    return SharedStore()


@pytest.fixture
def start(loop, store):
    return lambda name, **options: Process(loop, store, name, **options)


def test_a_follower_gets_the_leaders_result_and_computes_nothing(loop, start):
    leader = start("leader")
    assert loop.run(leader.leases.has_followers(leader.lease)) is False
    follower = start("follower")
    assert loop.run(leader.leases.has_followers(leader.lease)) is True
    leader.finish()
    assert (follower.call.result().entry.origin, follower.work) == ("leader", None)


@pytest.mark.parametrize(("rejected", "computes"), [(None, False), ("earlier", True)])
def test_an_owner_that_finished_between_our_miss_and_our_claim_is_noticed(store, start, rejected, computes):
    store.entry = entry("earlier")
    late = start("late", rejected=rejected)
    assert (late.work is not None, store.holder is not None) == (computes, computes)


def test_the_sources_failure_is_shared(loop, start):
    leader, follower = start("leader"), start("follower")
    leader.work.set_exception(UpstreamTimeout())
    loop.settle()
    failures = [each.call.exception() for each in (leader, follower)]
    assert [(isinstance(each, GatewayError), each.status) for each in failures] == [(True, 504)] * 2


@pytest.mark.parametrize("ending", ["refused", "cancelled", "dead"])
def test_one_follower_takes_over_from_a_leader_that_ends_for_its_own_reasons(loop, store, start, ending):
    leader, first, second = start("leader"), start("first"), start("second")
    {
        "refused": lambda: leader.work.set_exception(Overloaded("Full.")),
        "cancelled": leader.call.cancel,
        "dead": store.lapse,
    }[ending]()
    loop.settle()
    assert (first.work is not None, second.work) == (True, None)
    first.finish()
    assert second.call.result().entry.origin == "first"
    assert ending != "refused" or isinstance(leader.call.exception(), Overloaded)


def test_a_leader_whose_lease_was_taken_cannot_replace_the_newer_entry(store, start):
    slow, fresh = start("slow"), start("fresh", steal=True)
    fresh.finish()
    assert (slow.finish().entry.provenance, store.entry.origin) == (b'"expiresAt":null', "fresh")


@pytest.mark.parametrize("facts", [{"unstorable": "pending"}, {"body": b"x" * 2000}])
def test_a_result_that_cannot_be_stored_is_not_handed_over(store, start, facts):
    leader, follower = start("leader"), start("follower")
    leader.finish(**facts)
    assert (follower.finish().entry.origin, store.entry) == ("follower", None)


@pytest.mark.parametrize("when", ["before", "during"])
def test_a_store_that_goes_away_costs_no_answer(store, start, when):
    store.is_away = when == "before"
    leader = start("leader")
    store.is_away = True
    computed = leader.finish()
    assert (computed.entry.origin, computed.store_fault.reason) == ("leader", "cache_unavailable")


def test_a_lease_is_renewed_for_as_long_as_its_work_runs(loop, store, start):
    leader = start("leader", seconds=0.004)
    loop.until(lambda: store.renewals >= 3)
    leader.finish()
    assert loop.run(leader.leases.has_followers(leader.lease)) is False

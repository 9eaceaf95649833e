"""The contract that both backends keep, then what is particular to each."""

import asyncio
import time
from math import inf

import pytest
from redis.asyncio import ConnectionPool

from cachegov.entry import Entry, Failure, Form
from cachegov.limits.counters import LocalLimits, RedisLimits
from cachegov.store.base import Handover, Lease, StoreUnavailable
from cachegov.store.connection import MAX_BLOCKED_CONNECTIONS, RedisConnection
from cachegov.store.memory import MemoryStore
from cachegov.store.redis import RedisStore
from tests.support.manifests import unique
from tests.support.waiting import eventually
from tools.errors import UpstreamTimeout


def entry(body=b"{}", life=inf):
    return Entry(body, b"", Form.OBJECT, "origin", time.time(), time.time() + life, 1, b"", b"proof")


def put(store, name, value):
    return store.release(store.claim(Lease(name, unique("token")), 5), value, Handover())


def names(store, pattern="*"):
    return sorted(name for batch in store.scan(pattern) for name in batch.names)


@pytest.fixture
def namespace():
    return unique("test")


@pytest.fixture
def connection(loop, redis_server):
    connection = RedisConnection(ConnectionPool.from_url(redis_server.url, protocol=2))
    yield connection
    loop.run(connection.close())


@pytest.fixture
def redis_store(loop, connection, namespace):
    return loop.blocking(RedisStore(connection, namespace, b"k" * 32))


@pytest.fixture(params=["memory", "redis"])
def store(request, loop, redis_store):
    return loop.blocking(MemoryStore(100, 2**20)) if request.param == "memory" else redis_store


def test_what_was_stored_comes_back_whole(store):
    value = entry(b"\x00\xff" * 1000)
    assert (store.get("a"), put(store, "a", value), store.get("a"), store.get("b")) == (None, True, value, None)


def test_an_entry_is_gone_after_its_expiry(store):
    put(store, "brief", value := entry(life=0.2))
    eventually(lambda: time.time() > value.expires_at)
    assert store.get("brief") is None


def test_entries_are_found_by_pattern_deleted_and_counted(store):
    for name in ("m:a:1", "m:b:1", "n:a:1"):
        put(store, name, entry())
    assert (names(store, "*:a:*"), store.usage().entries) == (["m:a:1", "n:a:1"], 3)
    assert (store.delete(["m:a:1", "absent"]), store.delete([]), names(store)) == (1, 0, ["m:b:1", "n:a:1"])
    assert store.usage().bytes > 0


def test_only_the_leases_owner_can_store_or_release(store):
    old, new = Lease("a", "old"), Lease("a", "new")
    assert (store.claim(old, 5), store.claim(new, 5, steal=True)) == (old, new)
    assert (store.release(old, entry(b"1"), Handover()), store.get("a")) == (False, None)
    assert (store.release(new, entry(b"2"), Handover()), store.release(new, entry(b"3"), Handover())) == (True, False)
    assert store.get("a").body == b"2"


def test_the_least_recently_used_entry_goes_first_and_alone(loop):
    store = loop.blocking(MemoryStore(3, 2**20))
    for name in "abc":
        put(store, name, entry())
    store.get("a"), store.drop_expired(), put(store, "d", entry())
    assert (names(store), store.usage().evictions) == (["a", "c", "d"], 1)


def test_memory_is_bounded_in_bytes_and_can_be_zero(loop):
    store = loop.blocking(MemoryStore(1000, 50_000))
    for number in range(20):
        put(store, str(number), entry(b"x" * 10_000))
    assert (names(store), put(store, "huge", entry(b"x" * 60_000))) == (["16", "17", "18", "19"], False)
    empty = loop.blocking(MemoryStore(0, 2**20))
    assert (put(empty, "a", entry()), empty.get("a")) == (False, None)


def test_memory_falls_back_after_many_brief_entries(loop):
    store = loop.blocking(MemoryStore(200_000, 2**30))

    async def fill(memory):
        for number in range(100_000):
            await memory.release(await memory.claim(Lease(str(number), "t"), 5), last := entry(life=1), Handover())
        return last

    last = loop.run(fill(store.subject))
    eventually(lambda: time.time() > last.expires_at)
    store.drop_expired()
    assert store.usage()[:2] == (0, 0)


def test_redis_keeps_no_key_but_the_entry_and_that_one_expires(redis_store, redis_server, namespace):
    put(redis_store, "brief", entry(life=100)), put(redis_store, "lasting", entry())
    lives = {
        key.decode().rpartition(":")[2]: redis_server.client.ttl(key)
        for key in redis_server.client.keys(f"{namespace}:*")
    }
    assert (set(lives), lives["lasting"], 90 < lives["brief"] <= 100) == ({"brief", "lasting"}, -1, True)


def test_a_lease_lapses_unless_it_is_renewed(redis_store):
    first, second = Lease("a", "first"), Lease("a", "second")
    redis_store.claim(first, 30)
    assert (redis_store.renew(first, 30), redis_store.claim(second, 30), redis_store.renew(first, 0.05)) == (
        False,
        first,
        True,
    )
    eventually(lambda: redis_store.claim(second, 30) == second)
    redis_store.renew(first, 0.001)
    assert (redis_store.follow(first, 0.01), redis_store.follow(second, 0.01)) == (Handover(), None)


async def follow(store, lease):
    while (handover := await store.follow(lease, 1)) is None:
        pass
    return handover


def test_a_follower_does_not_queue_behind_the_followers_of_slower_keys(loop, redis_store, redis_server):
    leases = [
        redis_store.claim(Lease(str(number), f"leader-{number}"), 600) for number in range(MAX_BLOCKED_CONNECTIONS + 1)
    ]
    stuck = [loop.start(redis_store.subject.follow(lease, 600)) for lease in leases[1:]]
    loop.until(lambda: redis_server.client.info("clients")["blocked_clients"] >= MAX_BLOCKED_CONNECTIONS)
    following = loop.start(follow(redis_store.subject, redis_store.claim(Lease("0", "follower"), 600)))
    redis_store.release(leases[0], value := entry(), Handover())
    assert (loop.run(following), any(each.done() for each in stuck)) == (Handover(value), False)
    for each in stuck:
        each.cancel()
    loop.until(lambda: not redis_server.client.info("clients")["blocked_clients"])


@pytest.mark.parametrize("outcome", ["entry", "failure"])
def test_a_follower_is_woken_with_the_outcome(loop, redis_store, redis_server, outcome):
    lease, value, failed = Lease("a", "leader"), entry(), Handover(failure=Failure.of(UpstreamTimeout()))
    redis_store.claim(lease, 60)
    following = loop.start(follow(redis_store.subject, redis_store.claim(Lease("a", "follower"), 60)))
    loop.until(lambda: redis_server.client.info("clients")["blocked_clients"])
    redis_store.release(lease, value if outcome == "entry" else None, failed)
    assert loop.run(following) == (Handover(value) if outcome == "entry" else failed)
    assert redis_store.get("a") == (value if outcome == "entry" else None)


@pytest.fixture(params=["local", "redis"])
def limits(request, loop, connection, namespace):
    return loop.blocking(LocalLimits() if request.param == "local" else RedisLimits(connection, namespace))


def test_a_rate_limit_allows_its_burst_and_then_says_how_long_to_wait(limits):
    waits = [limits.throttle("a", 0.01, 3) for _ in range(5)]
    assert (waits[:3], [round(wait, -1) for wait in waits[3:]], limits.throttle("b", 0.01, 1)) == (
        [0] * 3,
        [100] * 2,
        0,
    )
    assert limits.throttle("fast", 20, 1) == 0
    eventually(lambda: limits.throttle("fast", 20, 1) == 0)


def test_places_are_limited_and_come_free(limits):
    assert [limits.occupy("a", holder, 2, 60) for holder in "xyz"] == [True, True, False]
    limits.vacate("a", "x")
    assert limits.occupy("a", "z", 2, 60)


def test_concurrent_commands_each_get_their_own_reply_though_some_fail_or_are_cancelled(loop, connection):
    async def crowd():
        commands = [("NO-SUCH",) if number % 7 == 0 else ("ECHO", number) for number in range(1000)]
        tasks = [asyncio.create_task(connection.call(*command)) for command in commands]
        await asyncio.sleep(0)
        for task in tasks[1::7]:
            task.cancel()
        return await asyncio.gather(*tasks, return_exceptions=True)

    for number, reply in enumerate(loop.run(crowd())):
        expected = {0: StoreUnavailable, 1: asyncio.CancelledError}.get(number % 7)
        assert isinstance(reply, expected) if expected else reply == b"%d" % number


def test_a_busy_event_loop_is_not_taken_for_a_silent_redis(loop, connection):
    async def stalled():
        asking = asyncio.create_task(connection.call("ECHO", "here"))
        for _ in range(3):
            await asyncio.sleep(0)
            time.sleep(0.8)
        return await asking

    assert loop.run(stalled()) == b"here"

import pytest

from tests.support.manifests import CACHED, tool, unique
from tests.support.waiting import eventually, in_background


def open_stream(user, name):
    """An MCP call that has become an event stream. Closing the response is the client leaving."""
    connection = user.rpc("tools/call", {"name": name}, send=user.server.send)
    response = connection.getresponse()
    assert response.headers["Content-Type"] == "text/event-stream"
    connection.sock.close()
    return response


def make(gateway, upstream, **spec):
    name = unique("tool")
    gateway.apply(tool(name, {"endpoint": upstream.url + "/x"}, cache=CACHED, **spec))
    return name


def test_the_upstream_read_is_cancelled_only_when_the_last_caller_leaves(gateway, upstream):
    name, user = make(gateway, upstream), gateway.user()
    with upstream.holding("/x"):
        first, second = open_stream(user, name), open_stream(user, name)
        eventually(lambda: upstream.calls)
        first.close()
        eventually(lambda: gateway.waiting() == 1)
        assert [seen.abandoned for seen in upstream.calls] == [False]
        second.close()
        eventually(lambda: upstream.calls[0].abandoned)
    eventually(lambda: len(gateway.records(f"tool={name}")) >= 2)
    assert [record["error"] for record in gateway.records(f"tool={name}")] == ["CANCELLED"] * 2
    assert user.call(name).outcome == "miss"


@pytest.mark.parametrize("cache", [CACHED, {}], ids=["cached", "uncached"])
def test_a_caller_that_leaves_cancels_a_read_also_with_no_stream(gateway, upstream, interface, cache):
    name, user = unique("tool"), gateway.user()
    gateway.apply(tool(name, {"endpoint": upstream.url + "/x"}, cache=cache))
    with upstream.holding("/x"):
        if interface == "rest":
            connection = gateway.send("POST", "/api/tools/invoke", {"name": name}, user.token)
        else:
            connection = user.rpc(
                "tools/call", {"name": name}, headers={"Accept": "application/json"}, send=gateway.send
            )
        eventually(lambda: upstream.calls)
        connection.close()
        eventually(lambda: upstream.calls[0].abandoned)
    (record,) = eventually(lambda: gateway.records(f"tool={name}"))
    assert (record["error"], record["outcome"]) == ("CANCELLED", "miss" if cache else "bypass")


def test_a_leader_that_leaves_does_not_fail_a_waiter_on_another_server(
    redis_gateway, redis_replica, redis_server, upstream
):
    name, user = make(redis_gateway, upstream), redis_gateway.user()
    with upstream.holding("/x"):
        leader = open_stream(user, name)
        eventually(lambda: upstream.calls)
        waiter = in_background(user.on(redis_replica).call, name)
        eventually(lambda: redis_server.client.keys("*:follower:*"))
        leader.close()
        eventually(lambda: redis_gateway.records(f"tool={name}"))
    assert (waiter.result().outcome, len(upstream.calls)) == ("coalesced", 1)


def test_one_callers_deadline_does_not_end_anothers_wait(gateway, upstream):
    name, user = make(gateway, upstream), gateway.user()
    with upstream.holding("/x"):
        hasty = in_background(user.call, name, timeoutMs=2000)
        eventually(lambda: upstream.calls)
        patient = in_background(user.call, name)
        assert hasty.result().response.status == 504
    assert (patient.result().outcome, len(upstream.calls)) == ("coalesced", 1)
    hit = user.call(name)
    assert gateway.audit(hit.id)["evidence"] == hit.provenance["evidence"]


def test_a_write_whose_caller_left_is_seen_through_and_flushes(gateway, upstream):
    read, write, user = make(gateway, upstream), unique("write"), gateway.user()
    gateway.apply(tool(write, {"endpoint": upstream.url + "/w", "method": "POST"}, cache={"flushOn": [read]}))
    with upstream.holding("/w"):
        with open_stream(user, write):
            eventually(lambda: upstream.seen("/w"))
        eventually(lambda: gateway.records(f"tool={write}"))
        assert [user.call(read).outcome for _ in range(2)] == ["miss", "hit"]
    eventually(lambda: user.call(read).outcome == "miss")
    assert [seen.abandoned for seen in upstream.seen("/w")] == [False]
    (ended,) = eventually(lambda: gateway.records(f"tool={write}&action=write-ended"))
    assert (ended["status"], gateway.audit(ended["traceId"])["error"]) == (200, "CANCELLED")


def test_a_write_that_outlasts_its_callers_deadline_flushes_before_the_reply_and_after_its_end(gateway, upstream):
    read, write, user = make(gateway, upstream), unique("write"), gateway.user()
    gateway.apply(tool(write, {"endpoint": upstream.url + "/w", "method": "POST"}, cache={"flushOn": [read]}))
    user.call(read)
    with upstream.holding("/w"):
        assert user.call(write, timeoutMs=1000).response.status == 504
        assert [user.call(read).outcome for _ in range(2)] == ["miss", "hit"]
    eventually(lambda: user.call(read).outcome == "miss")


def test_a_write_that_fails_after_its_callers_deadline_is_recorded_and_its_reason_is_not_logged(gateway, upstream):
    write, user = unique("write"), gateway.user()
    upstream.answer("/w", {"error": "bad MARKER"}, 422)
    gateway.apply(tool(write, {"endpoint": upstream.url + "/w", "method": "POST"}))
    with upstream.holding("/w"):
        late = user.call(write, timeoutMs=1000)
    (ended,) = eventually(lambda: gateway.records(f"tool={write}&action=write-ended"))
    assert (late.response.status, ended["error"], ended["traceId"]) == (504, "VALIDATION_FAILED", late.id)
    assert "MARKER" not in gateway.installation.logs()

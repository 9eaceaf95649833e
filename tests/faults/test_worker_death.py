import http.client
import os
import shutil
import signal
import sqlite3
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

import pytest

from cachegov.invalidation.intents import LEAD_SECONDS
from tests.support.manifests import CACHED, tool, unique
from tests.support.servers import is_listening
from tests.support.waiting import eventually, in_background
from tools.control.changes import outlast_read_windows


def start(installation, upstream, **options):
    server = installation.serve(**options)
    write = {"endpoint": upstream.url + "/w", "method": "POST", "timeoutMs": 4000}
    server.apply(
        tool("read", {"endpoint": upstream.url + "/x"}, cache=CACHED), tool("write", write, cache={"flushOn": ["read"]})
    )
    return server


def hammer(user, answered):
    with suppress(OSError, http.client.HTTPException):
        while True:
            answered.append(user.call("read").id)


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_after_kill_9_under_load_every_answered_request_has_exactly_one_record(
    install, upstream, control_postgres, database
):
    installation = install(DATABASE_URL=control_postgres.new_database() if database == "postgres" else None)
    server, answered = start(installation, upstream), []
    user = server.user()
    load = [in_background(hammer, user.on(interface=interface), answered) for interface in ("rest", "mcp") * 4]
    eventually(lambda: len(answered) > 1500, 120)
    server.kill()
    for each in load:
        each.result()
    # A death between the commit and the file's removal leaves a segment that is loaded twice.
    for segment in list((installation.data / "spool").iterdir()):
        shutil.copy(segment, segment.with_name(f"again{segment.name}"))

    restarted = installation.serve()
    recorded = [record["requestId"] for record in restarted.records("action=call")]
    assert len(recorded) == len(set(recorded))
    assert set(answered) <= set(recorded)
    stats = restarted.stats()
    assert stats["hits"] + stats["misses"] + stats["coalesced"] == len(recorded) <= len(answered) + len(load)
    assert stats["workers"] == 1


def test_a_killed_worker_is_replaced_and_its_records_are_kept(install, upstream):
    server = start(install(), upstream)
    user = server.user()
    with closing(sqlite3.connect(server.installation.data / "toolplane.sqlite3")) as database:
        ((worker,),) = database.execute("SELECT pid FROM cachegov_worker")
    last = user.call("read")
    os.kill(worker, signal.SIGKILL)

    def record():
        with suppress(OSError, http.client.HTTPException):
            return server.audit(last.id)

    assert eventually(record)["outcome"] == "miss"


def test_a_worker_killed_between_a_write_and_its_flush_still_flushes_and_again_after_the_grace(
    install, redis, upstream
):
    installation = install(REDIS_URL=redis.url, FLUSH_GRACE_SECONDS=600)
    doomed, survivor = start(installation, upstream), installation.serve()
    user = survivor.user()
    user.call("read")

    def intent():
        (row,) = installation.sql("SELECT due_at, final_at FROM cachegov_flushintent")
        return [datetime.fromisoformat(each).replace(tzinfo=UTC) for each in row]

    def two_reads():
        # A commit that was seen from outside holds only once the read leases have run out.
        outlast_read_windows()
        return [user.call("read").outcome for _ in range(2)]

    with upstream.holding("/w"):
        earliest = datetime.now(UTC) + timedelta(seconds=4)
        in_background(user.on(doomed).call, "write")
        eventually(lambda: upstream.seen("/w"))
        latest = datetime.now(UTC) + timedelta(seconds=4)
        doomed.kill()
    due, final = intent()
    deadline = final - timedelta(seconds=600)
    assert earliest <= deadline <= latest
    # It is due at the end of the grace once its first flush is done.
    assert due in (deadline - timedelta(seconds=LEAD_SECONDS), final)
    eventually(lambda: intent() == [final, final])
    assert (two_reads(), survivor.metric("flush_intents")) == (["miss", "hit"], 1)

    installation.sql("UPDATE cachegov_flushintent SET due_at = CURRENT_TIMESTAMP, final_at = CURRENT_TIMESTAMP")
    eventually(lambda: survivor.metric("flush_intents") == 0)
    assert two_reads() == ["miss", "hit"]


def test_a_stopping_server_finishes_its_calls_and_loads_its_records(install, upstream):
    server = start(install(), upstream)
    with upstream.holding("/x"):
        call = in_background(server.user().call, "read")
        eventually(lambda: upstream.calls)
        server.process.terminate()
        eventually(lambda: not is_listening(server.port))
    assert (call.result().outcome, server.process.wait(60)) == ("miss", 0)
    assert list((server.installation.data / "spool").iterdir()) == []
    assert server.installation.json("cache", "explain", call.result().id)["outcome"] == "miss"
    assert server.installation.json("cache", "stats")["stats"]["workers"] == 0


def test_no_call_is_served_while_the_spool_cannot_be_written(install, upstream):
    server = start(install(), upstream)
    user, spool = server.user(), server.installation.data / "spool"
    served = [user.call("read")]
    while spool.is_dir():
        spool.rename(spool.with_name(unique("moved")))
        # The server may have made the folder anew.
        with suppress(IsADirectoryError):
            spool.write_text("A file, where the folder should be.")
    while (answer := user.call("read")).error is None:
        served.append(answer)
    refused = [answer, user.call("write"), user.on(interface="mcp").call("read")]
    assert {(each.error, each.response.status) for each in refused} == {("AUDIT_UNAVAILABLE", 503)}
    assert (upstream.seen("/w"), server.request("GET", "/readyz").status) == ([], 503)
    spool.unlink()
    served.append(user.call("read"))
    assert {each.id for each in served} == {record["requestId"] for record in server.records("action=call")}


def test_no_call_is_served_once_the_spool_passes_its_bound(install, upstream):
    server = start(install(AUDIT_SPOOL_MAX_BYTES=2**20), upstream)
    user = server.user()
    served = [user.call("read")]
    # Policy can still be read, but no record can be loaded.
    with closing(sqlite3.connect(server.installation.data / "toolplane.sqlite3", timeout=30)) as database:
        database.execute("BEGIN IMMEDIATE")
        while (answer := user.call("read")).error is None:
            served.append(answer)
            assert len(served) < 10_000
        assert (answer.error, "full" in answer.message) == ("AUDIT_UNAVAILABLE", True)
        assert {user.call(name).error for name in ("write", "read") * 5} == {"AUDIT_UNAVAILABLE"}
        assert len(list((server.installation.data / "spool").iterdir())) == 2
    served.append(eventually(lambda: (again := user.call("read")).error is None and again))
    assert {each.id for each in served} <= {record["requestId"] for record in server.records("action=call")}

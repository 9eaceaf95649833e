"""Only a whole, finished answer is stored."""

import gzip
import time
from datetime import datetime
from email.utils import formatdate

import pytest

from tests.support.manifests import CACHED, tool, unique
from tests.support.servers import RedisServer
from tests.support.waiting import eventually, in_background

TIMED = {"cache": {"enabled": True, "ttlSeconds": 600}}
PAGE = b"<!DOCTYPE html><html><form>Sign in</form></html>"
UNFRAMED = {"Content-Length": None, "Connection": "close"}


def outcomes(call):
    return [(answer.outcome, answer.provenance["reason"]) for answer in (call(), call())]


def life(answer):
    expires, computed = (datetime.fromisoformat(answer.provenance[name]) for name in ("expiresAt", "computedAt"))
    return (expires - computed).total_seconds()


@pytest.mark.parametrize(
    ("status", "headers", "body", "reason"),
    [
        (202, {}, {"state": "running"}, "pending"),
        (206, {"Content-Range": "items 0-0/9"}, [1], "partial"),
        (201, {}, {"id": 1}, "status_not_storable"),
        (207, {}, [{"status": 500}], "status_not_storable"),
        (200, {}, b"", "empty_reply"),
        (204, {}, b"", "empty_reply"),
        (200, {}, {"error": "busy"}, "error_in_reply"),
        (200, {}, {"data": {}, "errors": [{"message": "partly failed"}]}, "error_in_reply"),
        (200, {"Content-Type": "text/html"}, {"Error": {"code": 5}}, "error_in_reply"),
        (200, {}, [{"jsonrpc": "2.0", "result": 1}, {"jsonrpc": "2.0", "error": {"code": 1}}], "error_in_reply"),
        (200, {"Content-Type": "text/html; charset=utf-8"}, PAGE, "html_page"),
        (200, {"Content-Type": None}, PAGE, "html_page"),
        (200, {"Content-Type": "text/csv", **UNFRAMED}, b"id,name\n1,Ad", "cut_short"),
    ],
)
def test_an_unfinished_reply_is_returned_and_never_stored(make, upstream, status, headers, body, reason):
    upstream.answer("/x", body, status, headers)
    call = make(spec=TIMED)
    assert outcomes(call) == [("bypass", reason)] * 2
    assert call().provenance["expiresAt"] is None
    upstream.answer("/x", {"state": "done"})
    assert [(answer.outcome, answer.result) for answer in (call(), call())] == [
        (outcome, {"state": "done"}) for outcome in ("miss", "hit")
    ]


@pytest.mark.parametrize(
    ("headers", "body", "execution"),
    [
        ({}, {"error": None, "errors": []}, {}),
        ({}, {"error": 0, "rows": [{"error": "a row's own"}]}, {}),
        ({}, [], {}),
        (UNFRAMED, {"whole": True}, {}),
        ({"Content-Type": "text/html"}, PAGE, {"accept": "text/html"}),
        ({}, {}, {"method": "HEAD"}),
    ],
)
def test_a_finished_reply_that_looks_alike_is_stored(make, upstream, headers, body, execution):
    upstream.answer("/x", body, 200, headers)
    assert outcomes(make(spec=TIMED, **execution)) == [("miss", None), ("hit", None)]
    assert upstream.calls[0].headers["accept"].startswith(execution.get("accept", "application/json"))


@pytest.mark.parametrize(
    "headers",
    [{"Content-Length": 9000, "Connection": "close"}, {"Content-Encoding": "gzip"}, {"Content-Encoding": "br"}],
)
def test_a_body_that_stops_early_is_an_error(make, upstream, headers):
    upstream.answer("/x", gzip.compress(bytes(range(32, 127)) * 50)[:-20], 200, {"Content-Type": "text/csv", **headers})
    answer = make(spec=TIMED)()
    assert (answer.error, "cut short" in answer.message) == ("UPSTREAM_ERROR", True)


@pytest.mark.parametrize(
    ("headers", "reason"),
    [
        ({"Cache-Control": "no-store"}, "no_store"),
        ({"Cache-Control": "max-age=60, No-Store"}, "no_store"),
        ({"Vary": "Accept, *"}, "no_store"),
        ({"Cache-Control": "private, max-age=60"}, "private"),
        ({"Cache-Control": "no-cache"}, "already_stale"),
        ({"Cache-Control": "max-age=0, must-revalidate"}, "already_stale"),
        ({"Cache-Control": "max-age=soon"}, "already_stale"),
        ({"Cache-Control": "max-age=60", "Age": "60"}, "already_stale"),
        ({"Expires": "0"}, "already_stale"),
        ({"Expires": "Thu, 01 Jan 1970 00:00:00 GMT"}, "already_stale"),
    ],
)
def test_the_source_may_forbid_storing_unless_the_operator_set_a_ttl(make, upstream, headers, reason):
    upstream.answer("/x", {"a": 1}, 200, headers)
    assert outcomes(make(spec={"cache": CACHED})) == [("bypass", reason)] * 2
    assert outcomes(make(spec=TIMED)) == [("miss", None), ("hit", None)]


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Cache-Control": 'public, max-age="500"'}, 500),
        ({"Cache-Control": "max-age=9000, s-maxage=500"}, 500),
        ({"Cache-Control": "max-age=900", "Age": "400", "Expires": "0"}, 500),
        ({"Cache-Control": "private, max-age=500"}, 500),
        ({"Expires": None}, 500),
    ],
)
def test_an_entry_lives_as_long_as_the_source_says(make, upstream, headers, seconds):
    upstream.answer(
        "/x",
        {"a": 1},
        200,
        {"Expires": formatdate(time.time() + 500, usegmt=True)} | {k: v for k, v in headers.items() if v},
    )
    call = make(spec={"cache": CACHED | {"scope": "principal"}})
    assert seconds - 60 < life(call()) <= seconds
    assert call().outcome == "hit"


def test_the_sources_lifetime_runs_out(make, upstream):
    upstream.answer("/x", lambda seen: (200, {"Cache-Control": "max-age=1"}, {"serial": seen.serial}))
    call = make(spec={"cache": CACHED})
    assert call().result == {"serial": 0}
    assert eventually(lambda: call().result != {"serial": 0}, pause=0.2)


@pytest.mark.parametrize(
    ("body", "execution"),
    [
        ({"jsonrpc": "2.0", "id": 1, "error": {"code": 100, "message": "Session expired"}}, {}),
        ({"Fault": {"Error": [{"Message": "Session expired"}]}}, {"errorPath": "Fault.Error[0].Message"}),
        ({"data": None, "errors": [{"message": "Session expired"}]}, {"responsePath": "data.orders"}),
    ],
)
def test_an_error_in_a_success_is_a_failure_with_its_message(make, upstream, body, execution):
    upstream.answer("/x", body)
    call = make(spec=TIMED, **execution)
    assert [(each.error, "Session expired" in each.message) for each in (call(), call())] == [
        ("UPSTREAM_REFUSED", True)
    ] * 2
    upstream.answer("/x", {"data": {"orders": []}, "Fault": {"Error": [{"Message": ""}]}})
    assert outcomes(call) == [("miss", None), ("hit", None)]


@pytest.mark.parametrize("label", ["application/json", "text/plain"])
def test_json_is_utf8_whatever_its_label_says(make, upstream, label):
    upstream.answer("/x", '{"name": "Müller"}'.encode(), 200, {"Content-Type": f"{label}; charset=ISO-8859-1"})
    assert "Müller" in make()().response.body.decode()


def test_a_result_that_the_store_refused_reports_no_expiry(install, upstream):
    with RedisServer() as redis:
        server = install(REDIS_URL=redis.url, CACHE_MAX_ENTRY_BYTES=5000).serve()
        small, large, user = unique("tool"), unique("tool"), server.user()
        upstream.answer("/large", ["x" * 5000])
        server.apply(
            *(
                tool(name, {"endpoint": upstream.url + path}, **TIMED)
                for name, path in ((small, "/x"), (large, "/large"))
            )
        )
        how = user.call(large).provenance
        assert (how["reason"], how["expiresAt"]) == ("too_large_to_store", None)
        with upstream.holding("/x"):
            calling = in_background(user.call, small)
            eventually(lambda: upstream.seen("/x"))
            redis.client.config_set("maxmemory", 1)
        for how in (calling.result().provenance, user.call(small).provenance):
            assert (how["outcome"], how["reason"], how["expiresAt"]) == ("bypass", "cache_full", None)


def test_a_reply_is_as_old_as_its_date_says(make, upstream):
    dates = {"Date": formatdate(time.time() - 600, usegmt=True), "Cache-Control": "max-age=60"}
    upstream.answer("/x", {"a": 1}, 200, dates)
    assert outcomes(make(spec={"cache": CACHED})) == [("bypass", "already_stale")] * 2


def test_a_gzip_body_may_have_many_members_within_the_limit(make, upstream):
    members = gzip.compress(b"[0") + gzip.compress(b",0") * 5000 + gzip.compress(b"," + b" " * 200_000 + b"0]")
    upstream.answer("/x", members, 200, {"Content-Encoding": "gzip"})
    assert make()().result == [0] * 5002
    assert "larger than" in make(maxBytes=200_000)().message


def test_half_of_a_surrogate_pair_is_not_text(make, upstream):
    upstream.answer("/x", b"+2AA-", 200, {"Content-Type": "text/plain; charset=utf-7"})
    assert make()().result["encoding"] == "base64"

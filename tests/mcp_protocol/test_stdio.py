"""`toolplane stdio`, line by line."""

import json
import subprocess
from contextlib import contextmanager

from tests.conftest import UPSTREAM_SECRET
from tests.support.gateway import BIN
from tests.support.manifests import CACHED, tool, unique
from tests.support.waiting import eventually


def line(method, request_id=None, **params):
    identity = {} if request_id is None else {"id": request_id}
    return json.dumps({"jsonrpc": "2.0", **identity, "method": method, "params": params}) + "\n"


@contextmanager
def running(user):
    """Gives the process, and a function that sends lines and reads one reply."""
    environment = user.server.installation.environment | {"TOOLPLANE_TOKEN": user.token}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([BIN / "toolplane", "stdio"], env=environment, text=True, bufsize=1, **pipes) as process:

        def ask(text):
            process.stdin.write(text)
            return json.loads(process.stdout.readline())

        try:
            yield process, ask
        finally:
            process.kill()


def test_calls_are_cached_and_audited_and_a_revocation_holds_at_once(gateway, user, make):
    name = make(cache=CACHED)
    with running(user) as (process, ask):
        answers = [ask(line("tools/call", n, name=name))["result"]["_meta"]["toolplane/provenance"] for n in range(2)]
        assert [each["outcome"] for each in answers] == ["miss", "hit"]
        gateway.admin("DELETE", f"/api/auth/tokens/{user.token_id}")
        assert ask(line("tools/call", 3, name=name))["error"]["data"]["error"] == "AUTHENTICATION_FAILED"
        process.terminate()
        assert process.wait() == 0
    record = gateway.audit(answers[1]["requestId"])
    assert (record["interface"], record["principal"]) == ("stdio", user.name)


def test_a_slow_call_holds_up_no_other_and_can_be_cancelled(user, make, upstream):
    with running(user) as (process, ask), upstream.holding("/read"):
        assert ask(line("tools/call", "slow", name=make()) + line("ping", 2))["id"] == 2
        eventually(lambda: upstream.calls)
        process.stdin.write(line("notifications/cancelled", requestId="slow"))
        eventually(lambda: upstream.calls[0].abandoned)
        assert process.communicate()[0] == "" and process.returncode == 0


def test_faulty_lines_get_errors_and_the_rest_is_answered_before_the_end(gateway, user, make):
    name = make()
    make(module="other")
    lines = ["{\n", "\r\n", "x" * 3 * 2**20 + "\n", f"[{line('ping', 1).strip()}]\n", line("tools/list", 2).strip()]
    done = gateway.installation.run("stdio", "--module", "desk", input="".join(lines), TOOLPLANE_TOKEN=user.token)
    malformed, large, *rest = map(json.loads, done.stdout.splitlines())
    assert (malformed["error"]["code"], large["error"]["data"]["code"]) == (-32700, 413)
    batch, listed = sorted(rest, key=lambda reply: isinstance(reply, dict))
    assert batch[0]["id"] == 1 and [each["name"] for each in listed["result"]["tools"]] == [name]


def test_it_does_not_start_without_a_token_that_may_call_tools(gateway, user):
    for token in ("", "wrong", gateway.token(user.name, scopes=["metrics"])["token"]):
        done = gateway.installation.run("stdio", check=False, input="", TOOLPLANE_TOKEN=token)
        assert (done.returncode, done.stdout) == (1, "") and "token" in done.stderr.lower()


def test_a_result_made_with_a_desktops_credential_is_not_served_to_others(redis_gateway, upstream):
    name, user = unique("tool"), redis_gateway.user()
    security = {"authType": "bearer", "credentialRef": "UPSTREAM_SECRET"}
    redis_gateway.apply(tool(name, {"endpoint": upstream.url}, cache=CACHED, security=security))
    call = line("tools/call", 1, name=name)
    redis_gateway.installation.run("stdio", input=call, TOOLPLANE_TOKEN=user.token, UPSTREAM_SECRET="personal")
    assert (upstream.calls[0].headers["authorization"], user.call(name).outcome) == ("Bearer personal", "miss")
    for secret, outcome in ((UPSTREAM_SECRET, "hit"), ("rotated", "miss")):
        shown = redis_gateway.installation.run("call", name, "--as", user.name, "-o", "json", UPSTREAM_SECRET=secret)
        assert json.loads(shown.stdout)["provenance"]["outcome"] == outcome

import os

import pytest

from tests.support.manifests import CACHED, manifest, tool, unique
from tests.support.waiting import at_once, eventually


@pytest.fixture
def secret(gateway):
    return gateway.installation.folder / "credentials" / unique("KEY").replace("-", "_")


def from_file(path):
    return {"authType": "bearer", "credentialRef": path.name, "credentialSource": "file"}


@pytest.fixture(params=["tool", "source"])
def name(request, gateway, upstream, secret):
    name, on_tool = unique("tool"), request.param == "tool"
    gateway.apply(
        manifest("Source", name, url=upstream.url, security=None if on_tool else from_file(secret)),
        tool(name, {"source": name, "endpoint": "/x"}, cache=CACHED, security=from_file(secret) if on_tool else None),
    )
    return name


def test_it_bypasses_the_cache_and_is_never_coalesced(gateway, upstream, secret, name):
    secret.write_text("one")
    user, entries = gateway.user(), gateway.stats()["exactKeys"]
    with upstream.holding("/x"):
        calls = at_once([lambda: user.call(name)] * 4)
        eventually(lambda: len(upstream.calls) == 4)
    answers = [call.result() for call in calls] + [user.call(name)]
    assert {(answer.outcome, answer.provenance["reason"]) for answer in answers} == {("bypass", "file_credential")}
    assert gateway.stats()["exactKeys"] <= entries


def test_the_first_request_after_a_symlink_swap_uses_the_new_secret(gateway, upstream, secret, name, tmp_path):
    user = gateway.user()
    secret.symlink_to(tmp_path / "..data" / "key")
    for version, content in enumerate([b"first\n", b"second\r\n", b"\xef\xbb\xbfthird"]):
        (tmp_path / str(version)).mkdir()
        (tmp_path / str(version) / "key").write_bytes(content)
        (tmp_path / "..new").symlink_to(str(version))
        os.replace(tmp_path / "..new", tmp_path / "..data")
        user.call(name)
    assert [seen.headers["authorization"] for seen in upstream.calls] == [
        "Bearer first",
        "Bearer second",
        "Bearer third",
    ]


@pytest.mark.parametrize(
    "content", ["missing", "fifo", "folder", b"", b"\n", b"\xff", b"a\x00b", b"a\n\n", b"a\nb", "large"]
)
def test_an_unusable_file_fails_before_any_connection_with_no_fallback(memory_gateway, upstream, content):
    path = memory_gateway.installation.folder / "credentials" / "UPSTREAM_SECRET"
    makers = {"missing": lambda: None, "fifo": lambda: os.mkfifo(path), "folder": path.mkdir}
    makers.get(content, lambda: path.write_bytes(b"a" * 65_537 if content == "large" else content))()
    accepted, accept = [], upstream.get_request
    upstream.get_request = lambda: accepted.append(1) or accept()
    name = unique("tool")
    memory_gateway.apply(tool(name, {"endpoint": upstream.url}, security=from_file(path)))
    try:
        assert (memory_gateway.user().call(name).error, accepted) == ("TOOL_MISCONFIGURED", [])
    finally:
        path.rmdir() if path.is_dir() else path.unlink(missing_ok=True)


def test_a_write_with_a_file_credential_still_flushes(gateway, upstream, secret):
    secret.write_text("one")
    read, write, user = unique("read"), unique("write"), gateway.user()
    gateway.apply(
        tool(read, {"endpoint": upstream.url}, cache=CACHED),
        tool(
            write, {"endpoint": upstream.url, "method": "POST"}, cache={"flushOn": [read]}, security=from_file(secret)
        ),
    )
    assert [user.call(name).outcome for name in (read, read, write, read)] == ["miss", "hit", "bypass", "miss"]


@pytest.mark.parametrize(
    "ref", ["SECRET_KEY", "DATABASE_URL", "REDIS_URL", "API_AUTH_TOKEN", "TOOLPLANE_TOKEN", "../key"]
)
def test_a_manifest_cannot_name_the_gateways_own_secrets(memory_gateway, ref):
    security, url = {"authType": "bearer", "credentialRef": ref}, "http://127.0.0.1:1"
    for each in (
        tool("t", {"endpoint": url}, security=security),
        manifest("Source", "s", url=url, security=security),
        manifest("Source", "s", url=url, environments={"staging": {"url": url, "security": security}}),
        manifest("Plugin", "p", endpoint=url, auth={"type": "bearer", "credentialRef": ref}),
    ):
        response = memory_gateway.post(each)
        assert (response.status, "credentialRef" in response.json["message"]) == (400, True)

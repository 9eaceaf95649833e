"""Who may call an imported tool, which tools count as reads, and what is cached."""

import json
from unittest.mock import AsyncMock

import pytest

from tests.support.manifests import unique
from tools.errors import ValidationFailed
from tools.importers import mcp
from tools.importers.drafts import Destination
from tools.importers.policy import Policy

PARTS = {
    "/Parts": {"get": {"operationId": "list"}, "options": {"operationId": "options"}},
    "/Parts({id})": {"patch": {"operationId": "change"}, "delete": {"operationId": "delete"}},
    "/Parts/search": {"post": {"operationId": "parts.find"}, "put": {"operationId": "save"}},
}


def specs(draft):
    return {name: manifest["spec"] for name, manifest in draft.tools.items()}


@pytest.fixture
def run_import(memory_gateway, upstream, fastmcp):
    """Imports with the command and applies. Gives the name of a tool that reads, and what the operator was told."""

    def run(kind, *options):
        prefix, installation = unique("p"), memory_gateway.installation
        origin = ("-", "--url", upstream.url) if kind == "openapi" else ("--url", fastmcp.url())
        place = "--source", unique("source"), "--module", "shop", "--prefix", prefix, "-o", "json"
        document = json.dumps({"openapi": "3.1.0", "paths": PARTS})
        printed = installation.run("import", kind, *origin, *place, *options, input=document)
        memory_gateway.apply(*json.loads(printed.stdout))
        return prefix + ("list" if kind == "openapi" else "orders"), printed.stderr

    return run


@pytest.mark.parametrize("kind", ["openapi", "mcp"])
def test_a_new_tool_is_open_to_its_modules_role_and_is_not_cached(memory_gateway, run_import, kind):
    name, told = run_import(kind)
    assert "the role shop, in any tenant" in told and "Nothing is cached" in told
    for interface in ("rest", "mcp"):
        member, other = (memory_gateway.user(roles=[role]).on(interface=interface) for role in ("shop", "other"))
        assert [member.call(name).outcome for _ in range(2)] == ["bypass"] * 2
        assert other.call(name).error


@pytest.mark.parametrize("kind", ["openapi", "mcp"])
def test_the_options_choose_the_roles_the_tenants_and_the_cache(memory_gateway, run_import, kind):
    tenant = memory_gateway.tenant()
    name, told = run_import(kind, "--role", "a", "--role", "b", "--tenant", tenant, "--ttl", "0", "--read", "typo*")
    assert f"the role a or b, in the tenant {tenant}" in told and "--read typo* matches no" in told
    member = memory_gateway.user(roles=["b"], tenant=tenant)
    assert [member.call(name).outcome for _ in range(2)] == ["miss", "hit"]
    assert memory_gateway.user(roles=["shop"], tenant=tenant).call(name).error
    assert memory_gateway.user(roles=["b"]).call(name).error


def test_a_write_flushes_every_read_of_its_source_and_a_marked_read_flushes_none(
    memory_gateway, upstream, draft_of, interface
):
    prefix, policy = unique("p"), {"ttl_seconds": 60, "read_patterns": ["*/search"]}
    memory_gateway.apply(*draft_of(PARTS, destination={"url": upstream.url, "prefix": prefix}, policy=policy).manifests)
    user = memory_gateway.user(roles=["clerk"]).on(interface=interface)

    def read():
        return [user.call(prefix + name).outcome for name in ("list", "parts_find")]

    assert (read(), read()) == (["miss"] * 2, ["hit"] * 2)
    assert user.call(f"{prefix}change", {"id": "1"}).error is None
    assert read() == ["miss"] * 2


@pytest.mark.parametrize("pattern", ["x_parts_find", "parts.find", "/Parts/search", "*"])
def test_a_pattern_marks_only_post_operations_and_leaves_their_scope_narrow(draft_of, pattern):
    draft = draft_of(PARTS, destination={"prefix": "x_"}, policy={"ttl_seconds": 5, "read_patterns": [pattern]})
    cached = {name: spec["cache"] for name, spec in specs(draft).items() if "cache" in spec}
    assert cached == {name: {"enabled": True, "ttlSeconds": 5, "scope": "role"} for name in ("x_list", "x_parts_find")}
    assert not draft.unused_patterns


@pytest.mark.parametrize(("patterns", "marked"), [([], []), (["*find"], ["parts_find"]), (["save", "/Parts"], [])])
def test_a_read_only_import_leaves_out_the_writes(draft_of, patterns, marked):
    draft = draft_of(PARTS, policy={"read_only": True, "read_patterns": patterns})
    assert (list(draft.tools), draft.skipped) == (["list", "options", *marked], [])
    assert draft.unused_patterns == ([] if marked else patterns)


def test_a_pattern_does_not_overrule_an_mcp_server_that_says_a_tool_writes(monkeypatch):
    hints = {"reads": {"readOnlyHint": True}, "writes": {"readOnlyHint": False}, "get_a": None, "set_a": None}
    listed = [{"name": name, "inputSchema": {"type": "object"}, "annotations": hint} for name, hint in hints.items()]
    monkeypatch.setattr(mcp, "_list_tools", AsyncMock(return_value=listed))
    policy = Policy(["r"], read_only=True, read_patterns=["get_*", "writes"], ttl_seconds=5)
    draft = mcp.import_mcp(Destination("s", "m", url="https://mcp.test"), policy)
    assert {name: spec["cache"]["scope"] for name, spec in specs(draft).items()} == {
        "reads": "principal",
        "get_a": "principal",
    }
    assert draft.unused_patterns == ["writes"]


def test_a_tool_with_a_credential_of_its_own_is_closed_too(draft_of):
    schemes = {"securitySchemes": {"s": {"type": "http", "scheme": "bearer"}}}
    draft = draft_of({"/a": {"get": {}}, "/b": {"get": {"security": []}}}, security=[{"s": []}], components=schemes)
    assert specs(draft)["get_b"]["security"] == {"allowedRoles": ["clerk"], "authType": "none"}


@pytest.mark.parametrize(
    ("option", "given"),
    [
        ("--role", {"roles": [""]}),
        ("--tenant", {"tenants": ["a b"]}),
        ("--ttl", {"ttl_seconds": -1}),
        ("--ttl", {"ttl_seconds": 2**70}),
    ],
)
def test_a_bad_option_is_named(option, given):
    with pytest.raises(ValidationFailed) as refusal:
        Policy(**{"roles": ["r"], **given})
    assert refusal.value.message.startswith(f"{option}: ")

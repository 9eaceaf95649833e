"""Applying, showing, exporting and deleting, by command and over HTTP."""

import json
from pathlib import Path

import pytest

from tests.support.manifests import manifest, tool, unique

ROUTES = "/apis/erpbridge.io/v1"
FIXTURES = Path(__file__).parents[2] / "fixtures/erp/manifests"


@pytest.fixture
def cli(memory_gateway):
    return memory_gateway.installation


def stored(gateway, plural, name):
    return gateway.admin("GET", f"{ROUTES}/{plural}?name={name}").json


def test_apply_is_all_or_nothing_and_names_every_fault(cli, memory_gateway):
    good = unique("tenant")
    faults = tool("t", {"source": "absent"}), manifest("Principal", "p", groups=["absent"])
    done = cli.apply(manifest("Tenant", good), *faults, check=False)
    assert done.returncode == 1 and "Source/absent does not exist" in done.stderr and "Group/absent" in done.stderr
    assert stored(memory_gateway, "tenants", good) == []


def test_a_dry_run_shows_the_difference_and_changes_nothing(cli, memory_gateway):
    name = unique("tool")
    memory_gateway.apply(tool(name, {"endpoint": "/old"}))
    shown = cli.run("apply", "-f", "-", "--dry-run", input=json.dumps(tool(name, {"endpoint": "/new"}))).stdout
    assert "updated (dry run)" in shown and "-    endpoint: /old\n+    endpoint: /new" in shown
    assert memory_gateway.post(tool(name, {"endpoint": "/old"})).json["status"]["action"] == "unchanged"


def test_the_first_version_serves_until_another_says_so_or_it_is_deleted(gateway, upstream):
    name, user = unique("tool"), gateway.user()
    first, second = (tool(name, {"endpoint": f"{upstream.url}/{each}"}, version=each) for each in "12")
    gateway.apply(first, second)
    assert [user.call(each).result["target"] for each in (name, f"{name}@2")] == ["/1", "/2"]
    second["metadata"]["isServing"] = True
    gateway.apply(second, first)
    assert user.call(name).result["target"] == "/2"
    assert "several versions" in gateway.admin("DELETE", f"{ROUTES}/tools?name={name}").json["message"]
    assert gateway.admin("DELETE", f"{ROUTES}/tools?name={name}&version=2&hard=true").status == 204
    assert user.call(name).result["target"] == "/1"


def test_what_is_in_use_can_be_neither_deleted_nor_changed_under_its_user(gateway):
    source, name = unique("source"), unique("tool")
    gateway.apply(manifest("Source", source, url="https://a.test"), tool(name, {"source": source, "endpoint": "/a"}))
    refused = gateway.admin("DELETE", f"{ROUTES}/sources?name={source}")
    assert refused.status == 409 and name in refused.json["message"]
    assert name in gateway.post(manifest("Source", source, type="mcp", url="https://a.test")).json["message"]
    gateway.delete("tools", name)
    gateway.delete("sources", source)
    assert gateway.admin("DELETE", f"{ROUTES}/sources?name={source}").status == 404


def test_a_group_of_another_tenant_is_refused_and_an_unknown_flush_target_is_a_warning(memory_gateway):
    group = unique("group")
    memory_gateway.apply(manifest("Group", group, tenant=memory_gateway.tenant()))
    assert "another tenant" in memory_gateway.post(manifest("Principal", "p", groups=[group])).json["message"]
    applied = memory_gateway.post(tool(unique("tool"), {"endpoint": "/a"}, cache={"flushOn": ["absent*"]}))
    assert "matches no tool" in applied.json["status"]["warnings"][0]


def test_the_routes_need_the_admin_scope_and_a_manifest_of_their_own_kind(memory_gateway):
    body = manifest("Tenant", unique("tenant"))
    statuses = [
        memory_gateway.request("POST", f"{ROUTES}/tenants", body, token).status
        for token in (None, memory_gateway.user().token)
    ]
    statuses += [
        memory_gateway.admin("POST", f"{ROUTES}/{plural}", body).status for plural in ("tools", "things", "tenants/")
    ]
    assert statuses == [401, 403, 400, 404, 201]


def test_an_export_rebuilds_the_installation(install):
    old, new = install(), install()
    old.run("apply", "-f", FIXTURES)
    later = tool(
        "list_orders", {"endpoint": "/v2"}, version="2.0", routing={"priority": 0.10, "signals": ["no", "1e3", "Łódź"]}
    )
    later["metadata"]["isServing"] = True
    approval = manifest("Approval", "a", principal="acme-sales-agent", tool="get_stock", expiresAt="2030-01-01")
    old.apply(later, approval)
    exported = old.run("export", PYTHONIOENCODING="ascii").stdout
    new.run("apply", "-f", "-", input=exported)
    assert new.run("export").stdout == exported
    again = old.run("apply", "-f", "-", input=new.run("export", "-o", "json").stdout).stdout
    assert all(line.endswith("unchanged") for line in again.splitlines())
    assert new.json("tool", "describe", "list_orders")["metadata"]["version"] == "2.0"
    assert "acme-finance-agent" in new.run("get", "principals").stdout
    new.run("delete", "principal", "acme-sales-agent")
    assert new.json("get", "approvals") == []


def test_an_erpbridge_export_and_its_commands_work(cli, memory_gateway, upstream, tmp_path):
    name, plugin = unique("tool"), unique("plugin")
    exported = manifest(
        "MCPTool",
        name,
        {"version": "1.0.0", "module": "hr", "status": "ready", "isActive": True},
        description={"short": "List staff.", "whenToUse": None, "whenNotToUse": None, "examples": None},
        inputSchema={
            "type": "object",
            "properties": {"unit": {"type": ""}, "range": {"type": "object", "properties": None}},
        },
        execution={"type": "http", "method": "GET", "endpoint": f"{upstream.url}/staff", "mapping": {"unit": "dept"}},
        security={"authType": "api-key", "credentialRef": ""},
        cache={"enabled": True, "ttlSeconds": 0, "isReadOnly": False, "flushOn": None},
        routing={"priority": 0, "signals": None, "antiSignals": None},
        lifecycle={"status": "stable"},
    )
    (tmp_path / "tool.json").write_text(json.dumps([exported]))
    assert "valid" in cli.run("tool", "validate", "-f", tmp_path, TOOLPLANE_DATA_DIR=str(tmp_path / "none")).stdout
    cli.run("tool", "apply", "-f", tmp_path)
    assert memory_gateway.user().call(name, {"unit": "a"}).result["target"] == "/staff?dept=a"
    assert json.loads(cli.run("-o", "json", "tool", "get", name).stdout)["metadata"]["module"] == "hr"

    refs = {"pluginRef": {"name": plugin, "version": "1.0.0"}, "toolRef": {"name": name, "version": "1.0.0"}}
    both = [
        manifest("Plugin", plugin, {"isActive": True}, endpoint=upstream.url),
        manifest("PluginBinding", plugin, **refs),
    ]
    cli.run("plugin", "apply", "-f", "-", input=json.dumps(both))
    assert cli.json("plugin", "binding", "get", plugin)["kind"] == "PluginBinding"
    cli.run("plugin", "binding", "delete", plugin)
    cli.run("plugin", "delete", plugin, "1.0.0")
    cli.run("tool", "delete", name, "1.0.0", "--hard", "--yes")
    assert stored(memory_gateway, "tools", name) == stored(memory_gateway, "plugins", plugin) == []
    assert "HTTP routes" in cli.run("tool", "get", "--context", "prod", check=False).stderr

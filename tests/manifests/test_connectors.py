"""A connector from outside the project, and what is left when it is uninstalled."""

import json
import os
import shutil
from pathlib import Path

import jsonschema_rs
import pytest

from tests.admin.staff import Staff, create_staff
from tests.support.manifests import SHARED, manifest, tool

SOURCE = manifest("Source", "lobby", url="greeter://lobby", type="greeter", greetingWord="Hello")
TOOL = tool("greet", {"type": "greeter", "source": "lobby", "times": 2}, cache=SHARED)


@pytest.fixture
def package(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "support/outside_connector.py", tmp_path)
    metadata = tmp_path / "outside_connector-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: outside-connector\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[toolplane.connectors]\ngreeter = outside_connector:Greeter\n")
    return metadata


@pytest.fixture
def site(install, package):
    site = install(PYTHONPATH=os.pathsep.join(filter(None, [str(package.parent), os.environ.get("PYTHONPATH")])))
    site.apply(SOURCE, TOOL)
    return site


def specs(documents):
    return [each["spec"] for each in documents if each["kind"] in ("Source", "MCPTool")]


def test_an_outside_connector_is_validated_called_cached_and_exported(site):
    server = site.serve()
    user = server.user()
    answers = [user.on(interface=each).call("greet", {"name": "Ada"}) for each in ("rest", "mcp")]
    assert [answer.outcome for answer in answers] == ["miss", "hit"]
    assert answers[0].result == ["Hello, Ada"] * 2
    assert specs(site.json("export")) == specs([SOURCE, TOOL])

    faults = {
        "missing required field `greetingWord`": manifest("Source", "s", url="x", type="greeter"),
        "spec.execution.times: expected `int` >= 1": tool("t", {"type": "greeter", "source": "lobby", "times": 0}),
        "unknown field. The nearest is times": tool("t", {"type": "greeter", "source": "lobby", "time": 2}),
        "does not apply to execution.type http, only to greeter": tool("t", {"times": 2}),
        "must be one of greeter, http, mcp, postgres": tool("t", {"type": "greter"}),
    }
    described = server.admin("GET", "/api/openapi.json").body
    validators = [
        jsonschema_rs.validator_for(site.json("schema")),
        jsonschema_rs.validator_for(
            {
                "components": json.loads(described)["components"],
                "anyOf": [{"$ref": f"#/components/schemas/{kind}"} for kind in ("Source", "MCPTool")],
            }
        ),
    ]
    assert all(each.is_valid(SOURCE) and each.is_valid(TOOL) for each in validators)
    for said, faulty in faults.items():
        assert said in server.post(faulty).body.decode()
        assert not any(each.is_valid(faulty) for each in validators)


def test_without_its_connector_a_tool_fails_clearly_and_nothing_else_does(site, package):
    shutil.rmtree(package)
    create_staff(site)
    server = site.serve()
    user = server.user()
    for interface in ("rest", "mcp"):
        answer = user.on(interface=interface).call("greet", {"name": "Ada"})
        assert answer.error == "TOOL_MISCONFIGURED"
        assert "No connector for the type greeter is installed." in answer.message
    assert user.tool_names() == ["greet"]
    assert specs(site.json("export")) == specs([SOURCE, TOOL])
    assert "greet" in site.run("get", "tools").stdout
    assert "No connector" in site.run("source", "check", "lobby", check=False).stdout

    staff = Staff(server)
    staff.log_in("boss")
    ids = dict(site.sql("SELECT name, id FROM tools_resource"))
    source, greet = f"/admin/tools/source/{ids['lobby']}", f"/admin/tools/tool/{ids['greet']}"
    for path in ("/admin/", "/admin/tools/source/", "/admin/tools/tool/", f"{greet}/change/", f"{greet}/try/"):
        assert staff.get(path).status == 200, path
    assert staff.get(f"{source}/change/").status == 200
    assert "greetingWord: Hello" in staff.get(f"{source}/edit/").markup
    server.delete("mcptools", "greet")
    server.delete("sources", "lobby")


def test_commands_on_http_tools_import_no_other_driver(install):
    script = """
import sys
from tools.catalog.descriptions import describe, load_tools
from tools.manifests import applying, documents, editors
applying.apply([documents.Document({document!r}, "test")], "test")
print([describe(each)["name"] for each in load_tools(only_serving=True)], bool(editors.manifest_schema()))
print(sorted({{"psycopg", "postgast", "mcp"}} & sys.modules.keys()))
""".format(document=tool("plain", {"endpoint": "/a", "mode": "read"}))
    assert install().run("shell", "-v", "0", "-c", script).stdout.split("\n")[:2] == ["['plain'] True", "[]"]

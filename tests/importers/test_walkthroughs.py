"""Runs the commands of docs/importing.md as they are written."""

import json
import os
import re
from pathlib import Path

from tests.support.gateway import BIN, kill_group
from tests.support.servers import free_port

PAGE = Path(__file__).parents[2] / "docs/importing.md"


def follow(heading, installation, **environment):
    section = PAGE.read_text().partition(f"## {heading}\n")[2].partition("\n## ")[0]
    script = "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
    shell = installation.spawn("bash", "-euc", script, PATH=f"{BIN}:{os.environ['PATH']}", **environment)
    try:
        assert shell.wait(200) == 0, shell.log.read_text()
    finally:
        kill_group(shell)
    return shell.log.read_text()


def test_the_openapi_walkthrough(install, upstream):
    given = {"ORDERS_URL": upstream.url, "ORDERS_CREDENTIAL": "secret", "PORT": str(free_port())}
    printed = follow("An OpenAPI service", install(), **given)
    assert re.findall(r'"outcome":"(\w+)"', printed) == ["miss", "hit", "bypass", "miss"]
    assert {seen.headers["authorization"] for seen in upstream.calls} == {"Bearer secret"}


def test_the_mcp_walkthrough(install, fastmcp):
    printed = follow("An MCP server", install(), MCP_URL=fastmcp.url())
    answer = json.loads(printed[printed.index("\n{\n") :])
    assert (answer["result"]["structuredContent"]["tenant"], answer["provenance"]["scope"]) == ("default", "principal")

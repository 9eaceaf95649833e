"""The built package, installed as a user would install it, runs the demo from an empty folder."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.gateway import Server, clean_environment, kill_group
from tests.support.servers import free_port
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def toolplane(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True, capture_output=True)
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    (wheel,) = folder.glob("*.whl")
    install = [
        folder / "venv/bin/pip",
        "install",
        "--quiet",
        "--no-compile",
        "--constraint",
        ROOT / "constraints.txt",
        wheel,
    ]
    subprocess.run(install, check=True, capture_output=True, env=without_our_path())
    return folder / "venv/bin/toolplane"


def without_our_path():
    return {name: value for name, value in clean_environment().items() if name != "PYTHONPATH"}


def test_the_wheels_demo_gives_its_tour_and_serves_and_does_so_twice(toolplane, tmp_path):
    (folder := tmp_path / "empty").mkdir()
    for _ in range(2):
        port, log = free_port(), tmp_path / "output"
        with log.open("w") as output:
            process = subprocess.Popen(
                [toolplane, "demo", "--port", str(port)],
                cwd=folder,
                # The demo must not go near a real installation that the shell points to.
                env=without_our_path() | {"DATABASE_URL": "postgresql://nobody@127.0.0.1:1/real"},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            eventually(lambda process=process, log=log: "Ctrl-C" in log.read_text() or process.poll() is not None, 120)
            check_demo(log.read_text(), Server(None, process, port))
            process.terminate()
            assert process.wait(60) == 0
        finally:
            kill_group(process)


def check_demo(text, server):
    assert re.findall(r"^   \w+: (\w+)", text, re.MULTILINE) == ["miss", "hit", "miss", "bypass", "miss", "hit"], text
    assert re.search(r"Password: +\S{16}", text)
    client = json.loads(re.search(r'\{"mcpServers.*', text)[0])["mcpServers"]["toolplane"]
    body = re.search(r"-d '(.*)'", text)[1].encode()
    answer = server.request("POST", "/api/tools/invoke", body, headers=client["headers"]).json
    assert (client["url"], answer["result"]["unitCost"]) == (f"{server.url}/mcp", "[redacted]")

    login = server.request("GET", "/admin/login/")
    assets = re.findall(r'(?:src|href)="(/static/[^"]+)"', login.body.decode())
    assert (login.status, {server.request("GET", asset).status for asset in assets}) == (200, {200})

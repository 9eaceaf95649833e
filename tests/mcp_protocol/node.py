"""Node and the official npm packages, installed on first use into a folder that git ignores."""

import fcntl
import subprocess
from functools import cache
from pathlib import Path

from tests.support.programs import program

FOLDER = Path(__file__).parent
PACKAGES = [
    "node@22.24.0",
    "@modelcontextprotocol/client@2.6.0",
    "@modelcontextprotocol/sdk@1.32.3",
    "@modelcontextprotocol/conformance@0.2.0-alpha.12",
]
CONFORMANCE = FOLDER / "node_modules/@modelcontextprotocol/conformance/dist/index.js"


@cache
def _installed_node():
    marker = FOLDER / "node_modules/installed.txt"
    # Test workers share the folder.
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not marker.exists() or marker.read_text().split() != PACKAGES:
            options = ["--prefix", FOLDER, "--no-save", "--no-package-lock", "--no-audit", "--no-fund"]
            done = subprocess.run([program("npm"), "install", *options, *PACKAGES], capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            marker.write_text("\n".join(PACKAGES))
    return FOLDER / "node_modules/node/bin/node"


def node(*arguments, cwd=None):
    return subprocess.run([_installed_node(), *map(str, arguments)], capture_output=True, text=True, cwd=cwd)

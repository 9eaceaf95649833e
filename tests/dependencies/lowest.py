"""Prints what `make test-lowest` installs: each dependency at its declared minimum, and the test runner."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
RUNNER = ("hypothesis", "pytest", "pytest-timeout", "pytest-xdist")


def minimums():
    """By name, such as {"redis": "6.4"}. A dependency with no minimum is an error."""
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return dict(re.match(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", each).groups() for each in declared)


if __name__ == "__main__":
    tested = (ROOT / "constraints.txt").read_text().splitlines()
    print(*(f"{name}=={version}" for name, version in minimums().items()), sep="\n")
    print(*(line for line in tested if line.partition("==")[0] in RUNNER), sep="\n")

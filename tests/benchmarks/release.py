"""Today's code beside release 0.1.0, which served on threads. It needs the repository's history."""

import subprocess
from pathlib import Path

from tests.benchmarks.load import compare
from tests.benchmarks.report import Row
from tests.benchmarks.stage import staged

COMMIT, PARTS = "c595268", ("cachegov", "templates", "toolplane", "tools")
CALLS = [
    ("Uncached call to an instant HTTP source", "fetch_orders", 1.5),
    ("Warm call, 2 KB, memory", "list_orders", 0.55),
]


def run(folder, scale):
    (release := folder / "release").mkdir()
    archive = subprocess.check_output(["git", "archive", COMMIT, *PARTS], cwd=Path(__file__).parents[2])
    subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
    with staged(folder, "memory") as new, staged(release, "memory", bare=True, PYTHONPATH=release) as old:
        for work, name, floor in CALLS:
            ours, theirs = compare(*(stage.calls(stage.server, name=name) for stage in (new, old)))
            ratio = ours.per_second / theirs.per_second
            yield Row(f"{work}, beside 0.1.0", f"{ratio:.2f}x: {ours}; 0.1.0 {theirs}", f"{floor}x", ratio >= floor)

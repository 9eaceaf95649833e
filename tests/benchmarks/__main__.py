"""`make bench`: runs the suites one after another, and prints one table."""

import argparse
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from tabulate import tabulate

import tests.conftest  # noqa: F401 - sets Django up, apart from any real installation
from tests.benchmarks import load

SUITES = [
    "warm",
    "large",
    "uncached",
    "release",
    "listing",
    "freshness",
    "spread",
    "flushing",
    "hung",
    "postgres",
    "imports",
    "admin",
    "soak",
]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="suite", help=f"Default: all of {', '.join(SUITES)}")
    parser.add_argument("--scale", type=float, default=1.0, help="Multiplies the size of each suite that has one")
    parser.add_argument("--rounds", type=int, default=load.ROUNDS)
    parser.add_argument("--seconds", type=int, default=load.SECONDS, help="The length of a round")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    if len(os.sched_getaffinity(0)) < 2:
        sys.exit("The benchmarks need two cores: one for the server, and one for the load.")
    load.ROUNDS, load.SECONDS = options.rounds, options.seconds

    rows = []
    for suite in options.suites or SUITES:
        with tempfile.TemporaryDirectory(prefix="toolplane-bench-") as folder:
            for row in import_module(f"tests.benchmarks.{suite}").run(Path(folder), options.scale):
                rows.append([row.work, row.measured, row.floor, {True: "met", False: "MISSED", None: ""}[row.met]])
                print(" | ".join(rows[-1]), file=sys.stderr, flush=True)
    print(tabulate(rows, ["Work", "Measured", "Floor", ""], tablefmt="github"))
    sys.exit(any(row[3] == "MISSED" for row in rows))


if __name__ == "__main__":
    main()

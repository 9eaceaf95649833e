"""Warm calls with large results."""

from tests.benchmarks.load import compare
from tests.benchmarks.stage import against_peer, staged


def run(folder, scale):
    for backend in ("Redis", "memory"):
        with staged(folder, backend) as stage:
            peer = stage.start_peer()
            for size in (100, 400):
                rates = compare(stage.calls(stage.server, size), stage.calls(peer, size))
                yield against_peer(f"Warm MCP call, {size} KB, {backend}", *rates, 5)

"""A warm 2 KB call, against FastMCP's response cache."""

from tests.benchmarks.load import HIT, Load, compare, rest_request
from tests.benchmarks.source import LAST_ROW
from tests.benchmarks.stage import against_peer, share_of, staged


def run(folder, scale):
    for backend, floor in (("Redis", 4), ("memory", 6)):
        with staged(folder, backend) as stage:
            rest = Load(
                stage.server, folder, [rest_request(stage.user.token, "list_orders", {"kilobytes": 2})], (LAST_ROW, HIT)
            )
            ours, theirs, over_rest = compare(stage.calls(stage.server), stage.calls(stage.start_peer()), rest)
        yield against_peer(f"Warm MCP call, 2 KB, {backend}", ours, theirs, floor, p99=True)
        yield share_of(f"The same over REST, {backend}", over_rest, ours, 1.0)

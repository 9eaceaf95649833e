"""A warm tools/list of 1,000 tools, in one page."""

from tests.benchmarks.load import Load, compare, mcp_request
from tests.benchmarks.stage import against_peer, orders_tool, staged


def run(folder, scale):
    with staged(folder, "memory") as stage:
        stage.installation.apply(*(orders_tool(f"tool_{number:05}") for number in range(998)))
        servers = stage.server, stage.start_peer(more_tools=998)
        request = mcp_request(stage.user.token)
        # With more connections, the peer finishes no reply within a round.
        rates = compare(*(Load(server, folder, [request], ("tool_00997",), connections=2) for server in servers))
    yield against_peer("Warm tools/list, 1,000 tools", *rates, 3)

"""A warm tools/list of 1,000 tools, in one page."""

from tests.benchmarks.load import Load, compare, mcp_request
from tests.benchmarks.stage import against_peer, orders_tool, staged


def run(folder, scale):
    with staged(folder, "memory") as stage:
        stage.installation.apply(*(orders_tool(f"tool_{number:05}") for number in range(998)))
        servers = stage.server, stage.start_peer(more_tools=998)
        rates = compare(*(Load(server, folder, [mcp_request(stage.user.token)], ("tool_00997",)) for server in servers))
    yield against_peer("Warm tools/list, 1,000 tools", *rates, 3)

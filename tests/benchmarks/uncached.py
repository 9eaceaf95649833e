"""A call that always goes to an instant HTTP source."""

from tests.benchmarks.load import compare
from tests.benchmarks.stage import against_peer, staged


def run(folder, scale):
    with staged(folder, "memory") as stage:
        rates = compare(*(stage.calls(server, name="fetch_orders") for server in (stage.server, stage.start_peer())))
    yield against_peer("Uncached call to an instant HTTP source", *rates, 2)

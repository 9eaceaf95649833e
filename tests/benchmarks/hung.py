"""Hits, while callers with distinct arguments pile up behind a source that never answers."""

import subprocess

from tests.benchmarks.load import Load, compare, rest_request
from tests.benchmarks.stage import share_of, staged
from tests.support.manifests import manifest, tool
from tests.support.waiting import eventually


class WhileHanging:
    """Each hanging caller calls again as soon as it is turned away, whatever Retry-After says."""

    def __init__(self, stage, hits, callers):
        self.server, self.hits, self.callers = stage.server, hits, callers
        requests = [rest_request(stage.user.token, "hang", {"n": number}) for number in range(10 * callers)]
        self.hanging = Load(stage.server, stage.folder, requests, (), connections=callers)

    def run(self, seconds, *, strict=True):
        crowd = subprocess.Popen(self.hanging.command(600), stdout=subprocess.DEVNULL)
        try:
            eventually(lambda: self.server.waiting() >= min(0.9 * self.callers, 900), 60, pause=0.3)
            return self.hits.run(seconds, strict=strict)
        finally:
            crowd.kill()
            crowd.wait()
            eventually(lambda: self.server.waiting() == 0, 90, pause=0.3)


def run(folder, scale):
    callers = int(1000 * scale)
    with staged(folder, "Redis") as stage:
        stage.server.apply(
            manifest("Source", "hung", url=stage.source_url),
            tool("hang", {"source": "hung", "endpoint": "/hang", "timeoutMs": 8000}, cache={"enabled": True}),
        )
        hits = stage.calls(stage.server)
        usual, during = compare(hits, WhileHanging(stage, hits, callers))
    yield share_of(f"Hits while another source hangs under {callers:,} callers", during, usual, 0.5)

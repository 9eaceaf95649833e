"""A worker's memory over ten minutes of hits, misses and evictions."""

import random
import re
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.benchmarks.load import Load, mcp_request
from tests.benchmarks.report import Row
from tests.benchmarks.source import LAST_ROW
from tests.benchmarks.stage import staged

CACHE_MEGABYTES, KEYS, SAMPLES = 16, 20_000, 10


def run(folder, scale):
    with staged(folder, "memory", CACHE_MEMORY_MAX_BYTES=CACHE_MEGABYTES * 2**20) as stage:
        with closing(sqlite3.connect(stage.installation.data / "toolplane.sqlite3")) as database:
            ((worker,),) = database.execute("SELECT pid FROM cachegov_worker")
        requests = [
            mcp_request(stage.user.token, "list_orders", {"kilobytes": 2, "status": str(n)}) for n in range(KEYS)
        ]
        order = random.Random(1).choices(range(KEYS), [1 / rank for rank in range(1, KEYS + 1)], k=1_000_000)
        load, sizes = Load(stage.server, folder, requests, (LAST_ROW,), order), []
        for _ in range(SAMPLES):
            load.run(max(1, int(60 * scale)))
            sizes.append(int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{worker}/status").read_text())[1]) / 1024)
        stats = stage.server.stats()
    calls = stats["hits"] + stats["misses"] + stats["coalesced"]
    measured = f"{sizes[0]:.0f}, {sizes[4]:.0f} and {sizes[-1]:.0f} MB after a tenth, half and all of {calls:,} calls"
    met = max(sizes) < 150 + CACHE_MEGABYTES and sizes[-1] < 1.05 * sizes[4]
    yield Row(f"A worker's memory over {10 * scale:g} minutes", measured, f"Flat; {150 + CACHE_MEGABYTES} MB", met)

"""How long a flush takes to hold, and `cache stats` to answer, as Redis fills."""

import time
from statistics import median

from tests.benchmarks.report import Row
from tests.benchmarks.stage import staged
from tests.support.servers import RedisServer

FILL = "for n = ARGV[2], ARGV[3] do redis.call('SET', ARGV[1] .. n, 'x') end"


def timed(work):
    began = time.monotonic()
    work()
    return time.monotonic() - began


def run(folder, scale):
    with RedisServer() as broker, staged(folder, "Redis", CELERY_BROKER_URL=broker.url) as stage:

        def call():
            return stage.user.call("list_orders", {"kilobytes": 2}).outcome

        def flush_time():
            assert call() == "hit"
            seconds = timed(lambda: stage.server.admin("POST", "/api/cache/flush?module=sales"))
            assert call() == "miss"
            return seconds * 1000

        call()
        (key,) = stage.redis.client.keys("*:entry:*")
        filled, times, large = 0, [], int(1_000_000 * scale)
        for size in (1000, large):
            for start in range(filled, size, 100_000):
                stage.redis.client.eval(FILL, 0, key, start + 1, min(start + 100_000, size))
            filled = size
            if size == large:
                stats = median(timed(lambda: stage.installation.run("cache", "stats")) for _ in range(3))
                assert abs(stage.server.stats()["exactKeys"] / size - 1) < 0.05
            times.append(median(flush_time() for _ in range(9)))
    met = max(times) < 100 and times[1] < 1.25 * times[0]
    yield Row(
        f"Module flush at 1,000 and {large:,} entries",
        f"{times[0]:.0f} ms and {times[1]:.0f} ms",
        "The same; 100 ms",
        met,
    )
    yield Row(f"`cache stats` at {large:,} entries", f"{stats:.2f} s", "1.5 s", stats < 1.5)

"""Waiting for a condition, and doing things at one moment."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta


def eventually(condition, seconds=30, pause=0.02):
    """Gives the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(pause)
    return value


def outlive(use):
    """Gives what `use(expiry)` gave before that expiry, once it has passed. If it took too long, it gets more time."""
    for seconds in (3, 10, 60):
        # Whole seconds, as in a JWT.
        expiry = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=seconds)
        value = use(expiry)
        if datetime.now(UTC) < expiry:
            break
    eventually(lambda: datetime.now(UTC) >= expiry, 90)
    return value


def in_background(work, *arguments, **options):
    pool = ThreadPoolExecutor(1)
    future = pool.submit(work, *arguments, **options)
    pool.shutdown(wait=False)
    return future


def at_once(jobs):
    """Starts every job at the same moment, and gives their futures."""
    barrier = threading.Barrier(len(jobs))
    return [in_background(lambda job=job: (barrier.wait(), job())[1]) for job in jobs]

"""What a serving process does besides answering requests."""

import logging
import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from django.conf import settings
from django.utils import timezone

from cachegov.audit import trail
from cachegov.backend import backend, seats
from cachegov.invalidation import flush, intents
from cachegov.invalidation.reaper import reaper
from cachegov.jobs import periodic
from cachegov.models import Worker
from cachegov.stats.workers import REPORT_SECONDS, ROLL_CALL
from cachegov.store.base import Usage
from cachegov.store.memory import MemoryStore
from tools.control.database import borrowed
from tools.control.state import Touched, state
from tools.errors import AuditUnavailable, ControlUnavailable

TICK_SECONDS = 0.2
logger = logging.getLogger(__name__)


class Background:
    def __init__(self) -> None:
        self._started_at = timezone.now()
        self._stopping = threading.Event()
        self._called = threading.Event()
        self._report_at = 0.0
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        """Returns after a first round, so that a dead worker's flushes hold before this one serves."""
        state.listeners.append(self._notice)
        state.ask_for_repair()
        for step in (trail.adopt_orphans, self._keep_house):
            _attempt(step)
        # Apart, so that a long sweep delays no flush and no audit record.
        self._repeat("housekeeping", self._keep_house, TICK_SECONDS, wake=self._called)
        self._repeat("flush-intents", intents.settle_due, TICK_SECONDS)
        self._repeat("periodic", self._run_periodic, 2.0)

    def stop(self) -> None:
        self._stopping.set()
        self._called.set()
        for thread in self._threads:
            thread.join(2)
        finish()
        _attempt(Worker.objects.filter(pk=trail.PROCESS_ID).delete)

    def _repeat(
        self, name: str, step: Callable[[], object], seconds: float, wake: threading.Event | None = None
    ) -> None:
        def loop() -> None:
            while True:
                (wake or self._stopping).wait(seconds)
                if self._stopping.is_set():
                    return
                if not _attempt(step):
                    self._stopping.wait(1)

        self._threads.append(threading.Thread(target=loop, name=name, daemon=True))
        self._threads[-1].start()

    def _notice(self, touched: Touched) -> None:
        if touched is None or ROLL_CALL in touched:
            self._called.set()

    def _keep_house(self) -> None:
        try:
            state.sync()
        finally:
            called = self._called.is_set()
            self._called.clear()
        if called:
            # Listeners hear of a change just before its number is set.
            state.sync(0)
        number, store = state.number, backend().store
        (trail.drain if called else trail.drain_if_due)()
        # Opens the next segment now, which spares a request the wait and shows others that we are alive.
        with suppress(AuditUnavailable):
            trail.spool.check()
        usage = Usage(0, 0, 0, 0)
        if isinstance(store, MemoryStore):
            reaper.reap(store, now=called)
            usage = store.usage()
        if called or monotonic() >= self._report_at:
            self._report(number, usage)

    def _report(self, number: int, usage: Usage) -> None:
        self._report_at = monotonic() + REPORT_SECONDS
        Worker(
            id=trail.PROCESS_ID,
            host=socket.gethostname(),
            pid=os.getpid(),
            started_at=self._started_at,
            seen_at=timezone.now(),
            change_number=number,
            entries=usage.entries,
            bytes=usage.bytes,
            evictions=usage.evictions,
            waiting=seats.taken,
            spool_bytes=trail.spool.backlog_bytes,
        ).save()

    def _run_periodic(self) -> None:
        trail.adopt_orphans()
        flush.resume_stalled_jobs()
        if not settings.CELERY_BROKER_URL:
            for name, task in periodic.TASKS.items():
                if periodic.take_turn(name):
                    task.run()


def finish() -> None:
    """For any process that wrote audit records. What cannot be loaded now stays on disk for the next one."""
    _attempt(trail.drain)
    trail.spool.close()


def _attempt(step: Callable[[], object]) -> bool:
    try:
        with borrowed():
            step()
    except ControlUnavailable:
        return False
    except Exception:
        logger.exception("A background step failed.")
        return False
    return True

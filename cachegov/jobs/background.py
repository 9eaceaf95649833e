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

from cachegov.invalidation import intents
from cachegov.jobs import periodic
from cachegov.limits.admission import WaitingLimit
from cachegov.models import Worker
from cachegov.operations import Operations
from cachegov.stats.workers import REPORT_SECONDS, ROLL_CALL
from cachegov.store.base import Usage
from tools.control.database import borrowed
from tools.control.state import Touched
from tools.errors import AuditUnavailable, ControlUnavailable

TICK_SECONDS = 0.2
logger = logging.getLogger(__name__)


class Background:
    """Three threads, since nearly all of this work is the ORM's. `start` and `stop` block too."""

    def __init__(self, operations: Operations, waiting: WaitingLimit) -> None:
        self._operations, self._trail, self._waiting = operations, operations.trail, waiting
        self._portal, self._state = operations.sweeper.portal, operations.sweeper.state
        self._state.listeners.append(self._notice)
        self._state.ask_for_repair()
        self._started_at = timezone.now()
        self._stopping = threading.Event()
        self._called = threading.Event()
        self._report_at = 0.0
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        """Returns after a first round, so that a dead worker's flushes hold before this one serves."""
        for step in (self._trail.adopt_orphans, self._keep_house):
            attempt(step)
        # Apart, so that a long sweep delays no flush and no audit record.
        self._repeat("housekeeping", self._keep_house, TICK_SECONDS, wake=self._called)
        self._repeat("flush-intents", intents.settle_due, TICK_SECONDS)
        self._repeat("periodic", self._run_periodic, 2.0)

    def stop(self) -> None:
        self._stopping.set()
        self._called.set()
        for thread in self._threads:
            thread.join(2)
        attempt(self._trail.drain)
        attempt(Worker.objects.filter(pk=self._trail.owner).delete)

    def _repeat(
        self, name: str, step: Callable[[], object], seconds: float, wake: threading.Event | None = None
    ) -> None:
        def loop() -> None:
            while True:
                (wake or self._stopping).wait(seconds)
                if self._stopping.is_set():
                    return
                if not attempt(step):
                    self._stopping.wait(1)

        self._threads.append(threading.Thread(target=loop, name=name, daemon=True))
        self._threads[-1].start()

    def _notice(self, touched: Touched) -> None:
        if touched is None or ROLL_CALL in touched:
            self._called.set()

    def _keep_house(self) -> None:
        try:
            self._portal.run(self._state.sync())
        finally:
            called = self._called.is_set()
            self._called.clear()
        if called:
            # Listeners hear of a change just before its number is set.
            self._portal.run(self._state.sync(0))
        number = self._state.number
        (self._trail.drain if called else self._trail.drain_if_due)()
        # Opens the next segment now, which spares a request the wait and shows others that we are alive.
        with suppress(AuditUnavailable):
            self._trail.spool.check()
        if memory := self._operations.memory_sweeper:
            memory.sweep_if_due(now=called)
        if called or monotonic() >= self._report_at:
            store = self._operations.sweeper.store
            self._report(number, self._portal.run(store.usage()) if memory else Usage(0, 0, 0, 0))

    def _report(self, number: int, usage: Usage) -> None:
        self._report_at = monotonic() + REPORT_SECONDS
        Worker(
            id=self._trail.owner,
            host=socket.gethostname(),
            pid=os.getpid(),
            started_at=self._started_at,
            seen_at=timezone.now(),
            change_number=number,
            entries=usage.entries,
            bytes=usage.bytes,
            evictions=usage.evictions,
            waiting=self._waiting.taken,
            spool_bytes=self._trail.spool.backlog_bytes,
        ).save()

    def _run_periodic(self) -> None:
        self._trail.adopt_orphans()
        self._operations.flusher.resume_stalled_jobs()
        if not settings.CELERY_BROKER_URL:
            for name, task in periodic.TASKS.items():
                if periodic.take_turn(name):
                    task.run(self._operations.sweeper)


def attempt(step: Callable[[], object]) -> bool:
    try:
        with borrowed():
            step()
    except ControlUnavailable:
        return False
    except Exception:
        logger.exception("A background step failed.")
        return False
    return True

"""The periodic tasks. Celery's beat runs them, or the servers do when there is no broker."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from django.conf import settings
from django.utils import timezone

from cachegov.audit.record import first_id_at
from cachegov.invalidation.sweep import FlushTarget, Sweeper
from cachegov.models import AuditRecord, Rollup, Schedule, Worker
from cachegov.stats import rollups
from cachegov.store.base import StoreUnavailable
from tools.connectors import connector_for
from tools.models import Change, Source

ROLLUP_RETENTION = {rollups.MINUTE: 2 * rollups.DAY, rollups.HOUR: 35 * rollups.DAY, rollups.DAY: 400 * rollups.DAY}
PRUNE_BATCH = 5000


def sweep_orphans(sweeper: Sweeper) -> None:
    """In memory there is nothing to do here: each worker purges its own."""
    if settings.REDIS_URL:
        with suppress(StoreUnavailable):
            for _ in sweeper.sweep(FlushTarget()):
                pass


def prune() -> None:
    old = AuditRecord.objects.filter(id__lt=first_id_at(time.time() - settings.AUDIT_RETENTION_DAYS * rollups.DAY))
    # In batches, so that no other writer waits long for SQLite's one lock.
    while AuditRecord.objects.filter(id__in=old.order_by("id").values("id")[:PRUNE_BATCH]).delete()[0]:
        time.sleep(0.05)
    for span, seconds in ROLLUP_RETENTION.items():
        Rollup.objects.filter(span=span, start__lt=time.time() - seconds).delete()
    an_hour_ago = timezone.now() - timedelta(hours=1)
    Change.objects.filter(at__lt=an_hour_ago).delete()
    Worker.objects.filter(seen_at__lt=an_hour_ago).delete()


def prune_tracking_logs() -> None:
    for row in Source.objects.all():
        connector_for(row.manifest.spec.type).prune(row.name, row.manifest.spec)


class Periodic(NamedTuple):
    seconds: float
    run: Callable[[Sweeper], None]


TASKS = {
    "roll_up": Periodic(30, lambda _: rollups.fold()),
    "sweep_orphans": Periodic(300, sweep_orphans),
    "prune": Periodic(900, lambda _: prune()),
    "prune_tracking_logs": Periodic(60, lambda _: prune_tracking_logs()),
}


def run_now(name: str, sweeper: Sweeper) -> None:
    Schedule.objects.update_or_create(name=name, defaults={"ran_at": timezone.now()})
    TASKS[name].run(sweeper)


def take_turn(name: str) -> bool:
    """True for one of the servers that ask within a task's period."""
    now = timezone.now()
    schedule, created = Schedule.objects.get_or_create(name=name, defaults={"ran_at": now})
    if created or abs(now - schedule.ran_at) < timedelta(seconds=TASKS[name].seconds):
        return created
    return bool(Schedule.objects.filter(name=name, ran_at=schedule.ran_at).update(ran_at=now))

"""Which serving processes are alive, and a way to have them all catch up."""

import time
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from cachegov.audit.trail import AuditTrail
from cachegov.models import Worker
from tools.concurrency import Portal
from tools.control.changes import change
from tools.control.state import ControlState

ROLL_CALL = "roll-call"
REPORT_SECONDS = 5
ROLL_CALL_SECONDS = 3


def live_workers() -> QuerySet[Worker]:
    return Worker.objects.filter(seen_at__gte=timezone.now() - timedelta(seconds=4 * REPORT_SECONDS))


def roll_call(portal: Portal, state: ControlState, trail: AuditTrail) -> None:
    """Has every worker load its audit records, purge its memory and report. Call it outside any transaction.

    A worker that does not answer within a few seconds is left as it last reported.
    """
    trail.adopt_orphans()
    if not live_workers().exists():
        trail.drain()
        return
    with change(wait=False) as draft:
        draft.touched.add(ROLL_CALL)
    portal.run(state.sync(0))
    deadline = time.monotonic() + ROLL_CALL_SECONDS
    while live_workers().filter(change_number__lt=draft.number).exists() and time.monotonic() < deadline:
        time.sleep(0.01)

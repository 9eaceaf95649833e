"""An operator's flush: a new stamp at once, then a job that deletes the entries."""

import logging
from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from cachegov.invalidation.memory import JOB_TOPIC, MemorySweeper
from cachegov.invalidation.sweep import FlushTarget, Sweeper
from cachegov.keys.stamps import EVERYTHING, replace_stamps
from cachegov.models import FlushJob
from cachegov.store.base import StoreUnavailable
from tools.catalog.registry import TOOL_REFERENCE
from tools.control.changes import change
from tools.errors import NotFound, ValidationFailed
from tools.manifests.kinds import DEFAULT_TENANT
from tools.models import Tenant, Tool

# A job that has shown no sign of life for this long is started again.
STALLED_SECONDS = 10
logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Flushed:
    job: FlushJob
    # None while the job runs. In memory, the count of this process alone.
    deleted: int | None


def select(tool: str | None, module: str | None, everything: bool, tenant: str | None) -> FlushTarget:
    tool = tool and tool.partition("@")[0]
    chosen = sum(map(bool, (tool, module, everything)))
    if chosen > 1 or not (chosen or tenant) or "" in (tool, module, tenant):
        raise ValidationFailed("Name one of a tool, a module or all, or a tenant, which may also narrow one of those.")
    selection = FlushTarget(tool or "", module or "", tenant or "")
    for what, name, rows in (
        ("tool", selection.tool, Tool.objects.filter(name=selection.tool)),
        ("module", selection.module, Tool.objects.filter(module=selection.module)),
        ("tenant", selection.tenant if selection.tenant != DEFAULT_TENANT else "", Tenant.objects.filter(name=tenant)),
    ):
        if name and not (TOOL_REFERENCE.fullmatch(name) and rows.exists()):
            raise NotFound(f"There is no {what} named {name[:200]!r}, so nothing was flushed.")
    return selection


class Flusher:
    """Its methods block, so call them from a thread."""

    def __init__(self, sweeper: Sweeper, memory: MemorySweeper | None) -> None:
        self._sweeper, self._memory = sweeper, memory

    def flush(self, target: FlushTarget, actor: str) -> Flushed:
        """Holds on every worker when it returns, whatever becomes of the deleting. Call it outside any transaction."""
        if self._memory:
            portal, state = self._sweeper.portal, self._sweeper.state
            with self._memory.lock:
                portal.run(state.sync())
                job = _stamp(target, actor, finished=True)
                portal.run(state.sync(0))
                return Flushed(job, self._memory.sweep_if_due(now=True).get(job.pk, 0))
        job = _stamp(target, actor, finished=False)
        if settings.CELERY_BROKER_URL and not target.tool:
            self._start_job(job.pk)
            return Flushed(job, None)
        self.run_job(job.pk)
        job.refresh_from_db()
        return Flushed(job, job.deleted if job.finished_at else None)

    def run_job(self, job_id: int) -> None:
        """Resumes where the last run stopped. Of two runs at once, the one that falls behind gives up."""
        unfinished = FlushJob.objects.filter(pk=job_id, finished_at=None)
        job = unfinished.first()
        if job is None:
            return
        try:
            total = job.total or self._sweeper.portal.run(self._sweeper.store.key_count())
            for batch, deleted in self._sweeper.sweep(FlushTarget(job.tool, job.module, job.tenant), int(job.cursor)):
                job.deleted += deleted.total()
                job.examined += batch.examined
                now = timezone.now()
                if not unfinished.filter(cursor=job.cursor).update(
                    deleted=job.deleted,
                    examined=job.examined,
                    total=total,
                    cursor=str(batch.cursor),
                    updated_at=now,
                    finished_at=None if batch.cursor else now,
                ):
                    return
                job.cursor = str(batch.cursor)
        except StoreUnavailable:
            logger.warning("Redis is away, so flush job %s will continue later.", job_id)

    def resume_stalled_jobs(self) -> None:
        """For jobs whose message was lost, whose worker died, or that found Redis away."""
        stalled = FlushJob.objects.filter(
            finished_at=None, updated_at__lt=timezone.now() - timedelta(seconds=STALLED_SECONDS)
        )
        for job_id in list(stalled.values_list("pk", flat=True)):
            if stalled.filter(pk=job_id).update(updated_at=timezone.now()):
                self._start_job(job_id)

    def _start_job(self, job_id: int) -> None:
        if not settings.CELERY_BROKER_URL:
            self.run_job(job_id)
            return
        from cachegov.tasks import offer_flush_job  # Celery is slow to import, and unused without a broker.

        if not offer_flush_job(job_id):
            logger.warning("The broker did not take flush job %s. It will be offered again.", job_id)


def describe(job: FlushJob) -> dict[str, object]:
    return {
        "id": job.pk,
        "flushed": str(job),
        "state": "done" if job.finished_at else "running",
        "progress": job.progress,
        "deleted": job.deleted if job.finished_at else None,
    }


def _stamp(selection: FlushTarget, actor: str, *, finished: bool) -> FlushJob:
    target = (
        f"tool:{selection.tool}" if selection.tool else f"module:{selection.module}" if selection.module else EVERYTHING
    )
    with change() as draft:
        replace_stamps(draft, [target], selection.tenant)
        job = FlushJob.objects.create(
            **selection._asdict(), actor=actor, finished_at=timezone.now() if finished else None
        )
        if finished:
            draft.touched.add(f"{JOB_TOPIC}{job.pk}")
    return job

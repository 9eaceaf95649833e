"""Celery's entry points. Each is idempotent, and is acknowledged only when it has finished."""

from celery import Celery
from django.conf import settings
from django.utils import timezone

app = Celery("toolplane")
app.config_from_object(settings.CELERY)


@app.task(name="toolplane.delete_flushed")  # type: ignore[untyped-decorator]
def delete_flushed(job_id: int) -> None:
    from cachegov.invalidation.flush import run_job  # Models cannot be imported until Celery has set Django up.

    run_job(job_id)


@app.task(name="toolplane.periodic")  # type: ignore[untyped-decorator]
def run_periodic(name: str) -> None:
    from cachegov.jobs.periodic import TASKS
    from cachegov.models import Schedule

    Schedule.objects.update_or_create(name=name, defaults={"ran_at": timezone.now()})
    TASKS[name].run()

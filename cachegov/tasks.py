"""The Celery application, through which servers hand jobs on. `toolplane.celery` defines what the tasks do."""

from celery import Celery
from django.conf import settings
from kombu.exceptions import KombuError

DELETE_FLUSHED = "toolplane.delete_flushed"
app = Celery("toolplane")
app.config_from_object(settings.CELERY)


def offer_flush_job(job_id: int) -> bool:
    try:
        app.send_task(DELETE_FLUSHED, (job_id,), retry=False, ignore_result=True)
    except (KombuError, OSError):
        return False
    return True

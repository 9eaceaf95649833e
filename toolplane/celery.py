"""For `celery -A toolplane worker` and `celery -A toolplane beat`.

Each task is idempotent, and is acknowledged only when it has finished. Each builds a runtime of its own, since a worker
forks, and an event loop does not survive that. Models cannot be imported until Celery has set Django up.
"""

import os
from typing import Any

os.environ["DJANGO_SETTINGS_MODULE"] = "toolplane.settings"

from cachegov.tasks import DELETE_FLUSHED, app


@app.task(name=DELETE_FLUSHED)  # type: ignore[untyped-decorator]
def delete_flushed(job_id: int) -> None:
    from toolplane.runtime import running

    with running() as runtime:
        runtime.operations.flusher.run_job(job_id)


@app.task(name="toolplane.periodic")  # type: ignore[untyped-decorator]
def run_periodic(name: str) -> None:
    from cachegov.jobs import periodic
    from toolplane.runtime import running

    with running() as runtime:
        periodic.run_now(name, runtime.operations.sweeper)


@app.on_after_finalize.connect  # type: ignore[untyped-decorator]
def schedule(**_: Any) -> None:
    import django

    django.setup()
    from cachegov.jobs.periodic import TASKS

    for name, task in TASKS.items():
        # A run that has waited a whole period is dropped: the next one does the same work.
        app.add_periodic_task(task.seconds, run_periodic.s(name), name=name, expires=task.seconds)

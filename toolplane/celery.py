"""For `celery -A toolplane worker` and `celery -A toolplane beat`."""

import os
from typing import Any

os.environ["DJANGO_SETTINGS_MODULE"] = "toolplane.settings"

from cachegov.tasks import app, run_periodic


@app.on_after_finalize.connect  # type: ignore[untyped-decorator]
def schedule(**_: Any) -> None:
    import django

    django.setup()
    from cachegov.jobs.periodic import TASKS

    for name, task in TASKS.items():
        # A run that has waited a whole period is dropped: the next one does the same work.
        app.add_periodic_task(task.seconds, run_periodic.s(name), name=name, expires=task.seconds)

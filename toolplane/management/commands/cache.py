import time
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from tqdm import tqdm

from cachegov.audit import reading
from cachegov.invalidation import flush
from cachegov.models import FlushJob
from toolplane.management.base import GatewayCommand

# The flush already holds, so the command does not wait for ever for a Celery worker that is not there.
PATIENCE_SECONDS = 20


class Command(GatewayCommand):
    help = "Reports on, flushes and explains the running servers' cache."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = self.subcommands(parser)
        add(self.stats)
        selection = add(self.flush)
        selection.add_argument("tool", nargs="?")
        selection.add_argument("-m", "--module")
        selection.add_argument("-a", "--all", action="store_true")
        selection.add_argument("--tenant", help="Alone, or narrowing a tool, a module or all")
        selection.add_argument("--no-wait", action="store_true", help="Do not wait for Celery to delete the entries")
        add(self.explain).add_argument("request_id")

    def stats(self, **options: Any) -> None:
        """Entries, memory and outcomes."""
        document = self.runtime.operations.statistics.current().document()
        self.show({"status": document["status"], **document["stats"]} if self.format == "table" else document)

    def flush(self, **options: Any) -> None:
        """Flushes a tool, a module, a tenant or everything."""
        selection = flush.select(options["tool"], options["module"], options["all"], options["tenant"])
        flushed = self.runtime.operations.flusher.flush(selection, self.actor)
        job = flushed.job
        answer: dict[str, Any] = {"status": "ok"}
        if not settings.REDIS_URL:
            # The entries are in the servers' memory, and each server adds what it deleted to the job.
            self.runtime.operations.roll_call()
            job.refresh_from_db()
        elif flushed.deleted is None:
            answer["job"] = job.pk
            if settings.CELERY_BROKER_URL and not options["no_wait"]:
                self._watch(job)
        if not job.finished_at:
            self.stderr.write("The flush holds. Its entries can no longer be reached, and will be deleted later.")
        self.show({**answer, "deleted": job.deleted if job.finished_at else None})

    def explain(self, **options: Any) -> None:
        """Why a request was a hit, a miss, coalesced or bypassed."""
        record = self.runtime.operations.get_record(options["request_id"])
        explanation = self.runtime.operations.explain(record)
        related = explanation.related
        verdict = {
            "explanation": explanation.summary,
            "changed": explanation.changed,
            "comparedWith": related and related.id,
        }
        self.show(verdict | reading.describe(record, related if record.origin_id else None))

    def _watch(self, job: FlushJob) -> None:
        moved_at = time.monotonic()
        with tqdm(total=100, desc="Deleting", bar_format="{l_bar}{bar}| {elapsed}{postfix}") as bar:
            while not job.finished_at and time.monotonic() - moved_at < PATIENCE_SECONDS:
                time.sleep(0.1)
                examined = job.examined
                self.runtime.operations.flusher.resume_stalled_jobs()
                job.refresh_from_db()
                if job.examined != examined:
                    moved_at = time.monotonic()
                    bar.n = job.progress * 100
                    bar.set_postfix_str(f"{job.deleted:,} deleted")

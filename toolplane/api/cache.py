"""The cache's statistics, flushes and audit records."""

from typing import Any

from django.http import HttpRequest

from cachegov import flush
from cachegov.audit import reading
from cachegov.audit.explain import explain
from cachegov.models import FlushJob
from cachegov.stats import current_stats
from cachegov.workers import roll_call
from toolplane.api.base import ManagementView
from toolplane.api.http import Response, json_response
from toolplane.api.tools import page_limit
from tools.errors import NotFound, ValidationFailed


class StatsView(ManagementView):
    action = "stats"

    def get(self, request: HttpRequest) -> Response:
        return json_response(current_stats().document())


class FlushView(ManagementView):
    action = "flush"

    def post(self, request: HttpRequest) -> Response:
        given = self.query("tool", "module", "all", "tenant")
        if given.get("all", "false") not in ("true", "false"):
            raise ValidationFailed("all: must be true or false.")
        selection = flush.select(
            given.get("tool"), given.get("module"), given.get("all") == "true", given.get("tenant")
        )
        flushed = flush.flush(selection, self.actor)
        answer: dict[str, Any] = {"status": "ok", "deleted": flushed.deleted}
        return json_response(answer if flushed.deleted is not None else answer | {"job": flushed.job.pk})

    get = post


class FlushJobView(ManagementView):
    action = "flush-job"

    def get(self, request: HttpRequest, job_id: str) -> Response:
        if job := FlushJob.objects.filter(pk=int(job_id)).first():
            return json_response(flush.describe(job))
        raise NotFound("There is no such flush job.")


class AuditListView(ManagementView):
    action = "audit"

    def get(self, request: HttpRequest) -> Response:
        given = self.query(*reading.FILTERS, "cursor", "limit")
        limit, cursor = page_limit(given, default=100), given.pop("cursor", "")
        records = reading.search(given)
        if not cursor:
            roll_call()
        elif cursor.isalnum():
            records = records.filter(id__lt=cursor)
        else:
            raise ValidationFailed("cursor: is not one that this gateway gave out.")
        page = list(records[: limit + 1])
        next_cursor = page[limit - 1].id if len(page) > limit else None
        return json_response(
            {"records": [reading.describe(record) for record in page[:limit]], "nextCursor": next_cursor}
        )


class AuditRecordView(ManagementView):
    action = "audit"

    def get(self, request: HttpRequest, request_id: str) -> Response:
        record = reading.get_record(request_id)
        return json_response(
            reading.describe(record, reading.find_origin(record)) | {"explanation": explain(record).summary}
        )

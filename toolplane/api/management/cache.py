"""The cache's statistics and flushes."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from cachegov.invalidation import flush
from cachegov.models import FlushJob
from toolplane.api.management import replies
from toolplane.api.management.inputs import Flag, Query, optional_text
from toolplane.api.management.views import ManagementView
from tools.errors import NotFound


class StatsView(ManagementView):
    audit_action = "stats"

    @extend_schema(operation_id="cacheStats", responses=replies.CacheStats)
    def get(self, request: Request) -> Response:
        """The cache's figures"""
        return Response(self.runtime.operations.statistics.current().document())


class FlushQuery(Query):
    tool = optional_text()
    module = optional_text()
    all = Flag(default=False)
    tenant = optional_text("Alone, or to narrow one of the others")


class FlushView(ManagementView):
    audit_action = "flush"
    query_serializers = {"GET": FlushQuery, "POST": FlushQuery}

    @extend_schema(operation_id="postFlush", request=None, responses=replies.Flushed)
    def post(self, request: Request) -> Response:
        """Flush a tool, a module, a tenant or all"""
        given = self.query
        selection = flush.select(given.get("tool"), given.get("module"), given["all"], given.get("tenant"))
        flushed = self.runtime.operations.flusher.flush(selection, self.actor)
        answer: dict[str, Any] = {"status": "ok", "deleted": flushed.deleted}
        return Response(answer if flushed.deleted is not None else answer | {"job": flushed.job.pk})

    @extend_schema(operation_id="getFlush", responses=replies.Flushed)
    def get(self, request: Request) -> Response:
        """Flush, as POST does"""
        return self.post(request)


class FlushJobView(ManagementView):
    audit_action = "flush-job"

    @extend_schema(operation_id="getFlushJob", responses=replies.FlushJob)
    def get(self, request: Request, pk: int) -> Response:
        """A flush's progress"""
        if job := FlushJob.objects.filter(pk=pk).first():
            return Response(flush.describe(job))
        raise NotFound("There is no such flush job.")

"""Audit records."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework.fields import Field
from rest_framework.pagination import BasePagination
from rest_framework.request import Request
from rest_framework.response import Response

from cachegov.audit import reading
from toolplane.api.management import replies
from toolplane.api.management.inputs import Query, optional_text, page_limit
from toolplane.api.management.views import ManagementView
from tools.errors import ValidationFailed


class AuditQuery(Query):
    cursor = optional_text("The previous page's `nextCursor`")
    limit = page_limit(100)

    def get_fields(self) -> dict[str, Field[Any, Any, Any, Any]]:
        return {**{name: optional_text() for name in reading.FILTERS}, **super().get_fields()}


class AuditPagination(BasePagination):
    """Newest first. The cursor is the last record's id, so new records do not shift the pages."""

    next_cursor: str | None

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any]:
        cursor, limit = view.query.get("cursor"), view.query["limit"]
        if cursor and not cursor.isalnum():
            raise ValidationFailed("cursor: is not one that this gateway gave out.")
        page = list((queryset.filter(id__lt=cursor) if cursor else queryset)[: limit + 1])
        self.next_cursor = page[limit - 1].id if len(page) > limit else None
        return page[:limit]

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"records": data, "nextCursor": self.next_cursor})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        properties = {"records": schema, "nextCursor": {"type": ["string", "null"]}}
        return {"type": "object", "properties": properties, "required": list(properties)}


class AuditListView(ManagementView):
    audit_action = "audit"
    query_serializers = {"GET": AuditQuery}
    pagination_class = AuditPagination

    @extend_schema(operation_id="listAudit", responses=replies.AuditRecord(many=True))
    def get(self, request: Request) -> Response:
        """Audit records, newest first"""
        records = reading.search({name: value for name, value in self.query.items() if name in reading.FILTERS})
        if not self.query.get("cursor"):
            self.runtime.operations.roll_call()
        paginator = self.pagination_class()
        page = paginator.paginate_queryset(records, request, self)
        return paginator.get_paginated_response([reading.describe(record) for record in page])


class AuditRecordView(ManagementView):
    audit_action = "audit"

    @extend_schema(operation_id="getAudit", responses=replies.ExplainedAuditRecord)
    def get(self, request: Request, request_id: str) -> Response:
        """One request's record"""
        record = self.runtime.operations.get_record(request_id)
        explanation = self.runtime.operations.explain(record)
        origin = explanation.related if record.origin_id else None
        return Response(reading.describe(record, origin) | {"explanation": explanation.summary})

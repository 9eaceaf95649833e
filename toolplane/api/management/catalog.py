"""The tools that a caller may call."""

import msgspec
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from toolplane.api.management import replies
from toolplane.api.management.inputs import Query, optional_text, page_limit
from toolplane.api.management.views import AuditedView
from toolplane.web import provenance
from tools.catalog import discovery


class ToolQuery(Query):
    q = optional_text("Words to search for")
    module = optional_text()
    cursor = optional_text("The previous page's `nextCursor`")
    limit = page_limit(discovery.PAGE_SIZE)


class ToolListView(AuditedView):
    audit_action, scope = "list", "mcp"
    query_serializers = {"GET": ToolQuery}

    @extend_schema(operation_id="listTools", responses=replies.ToolPage)
    def get(self, request: Request) -> Response:
        """The tools that the caller may call"""
        given = self.query
        query = discovery.ToolQuery(given.get("module") or None, given.get("q"), given.get("cursor"), given["limit"])
        page, cached = self.runtime.portal.run(self.runtime.discovery.list_tools(self.caller, query))
        self.record.note_listing(cached=cached)
        return Response(
            {"tools": msgspec.Raw(page.tools), "nextCursor": page.next_cursor},
            headers={"Cache-Status": provenance.listing_status(cached=cached)},
        )

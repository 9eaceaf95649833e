"""Django's own admin, set up for tables that only grow and that nobody edits."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.db.models import QuerySet
from django.http import HttpRequest
from unfold.admin import ModelAdmin
from unfold.contrib.filters.admin import TextFilter
from unfold.paginator import InfinitePaginator

from tools.admin import cells
from tools.admin.pages import PAGE_SIZE
from tools.admin.panels import Button, Panel


def exactly(column: str, label: str = "") -> type[TextFilter]:
    """A text box for one column. Django's own filter would read the whole table to list the column's values."""

    class Exactly(TextFilter):  # type: ignore[misc]
        parameter_name, title = column, label or column

        def queryset(self, request: HttpRequest, rows: QuerySet[Any]) -> QuerySet[Any]:
            try:
                value = forms.CharField(required=False).clean(self.value())
            except forms.ValidationError as error:
                raise IncorrectLookupParameters from error
            return rows.filter(**{column: value}) if value else rows

    return Exactly


class ReadOnlyAdmin(ModelAdmin):  # type: ignore[misc]
    icon: str
    title: str
    # What the list is, for someone who has read no docs.
    lead: str
    change_list_template, change_form_template = "toolplane/change_list.html", "toolplane/change_form.html"
    actions = None
    list_filter_submit = True
    # No count, and no order but the primary key's, so a page costs the same however long the table is.
    paginator, list_per_page, show_full_result_count = InfinitePaginator, PAGE_SIZE, False
    ordering, sortable_by, show_facets = ("-id",), (), admin.ShowFacets.NEVER

    def panels(self, row: Any) -> Iterable[Panel]:
        """What a row's page shows below its fields."""
        return ()

    def buttons(self, request: HttpRequest, row: Any) -> Iterable[Button]:
        return ()

    @admin.display(description="When (UTC)")
    def when(self, row: Any) -> str:
        return cells.moment(row.at)

    @admin.display(description="By")
    def by(self, row: Any) -> str:
        return str(row.actor)

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], **options: Any) -> Any:
        context |= {"panels": self.panels(options["obj"]), "buttons": self.buttons(request, options["obj"])}
        return super().render_change_form(request, context, **options)

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        """Any but the filters' own leads back to the whole list, where False would give an error page."""
        if all(lookup != each.parameter_name for each in self.list_filter):
            raise IncorrectLookupParameters
        return True

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Django would also take the permission to change, which means nothing here."""
        return request.user.has_perm(f"{self.opts.app_label}.view_{self.opts.model_name}")

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_change_permission = has_delete_permission = has_add_permission

"""The base of the model admins that change something, or that need more than `listing` gives.

Django's own add, change and delete views write through the ORM, which no worker would hear of. So they get no
routes here: an admin has only the methods marked with `page`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.text import capfirst
from django.views.decorators.http import require_http_methods

from tools.admin import cells
from tools.admin.panels import Button, Panel
from tools.errors import GatewayError, ValidationFailed

PAGE_SIZE = 50
READ, WRITE, FORM = ("GET", "HEAD"), ("POST",), ("GET", "HEAD", "POST")
View = TypeVar("View", bound=Callable[..., HttpResponseBase])


@dataclass(frozen=True)
class Route:
    pattern: str
    name: str
    # The verb of the model's permission: `view` stands for `tools.view_tool`.
    verb: str
    methods: Sequence[str]


@dataclass(frozen=True)
class BulkAction:
    label: str
    verb: str
    # Gives a response, or None to go back to the list.
    run: Callable[[HttpRequest, list[Any]], HttpResponse | None]


def page(pattern: str, name: str, verb: str = "view", methods: Sequence[str] = READ) -> Callable[[View], View]:
    def mark(view: View) -> View:
        view.__dict__["route"] = Route(pattern, name, verb, methods)
        return view

    return mark


def actor_of(request: HttpRequest) -> str:
    return f"admin:{request.user.get_username()}"


def query_with(request: HttpRequest, name: str, value: object) -> str:
    query = request.GET.copy()
    query[name] = str(value)
    return f"?{query.urlencode()}"


class Filters(forms.Form):
    page = forms.IntegerField(required=False, min_value=1, max_value=100_000, widget=forms.HiddenInput)


class Search(Filters):
    q = forms.CharField(label="Search", required=False, max_length=300)


class Pages(admin.ModelAdmin):  # type: ignore[type-arg]
    icon: str
    # What the list is, for someone who has read no docs.
    lead: str
    columns: Sequence[str]
    filters: type[Filters] = Search
    heading = ""
    add_label = ""

    @property
    def title(self) -> str:
        return self.heading or capfirst(str(self.opts.verbose_name_plural))

    def matching(self, wanted: dict[str, Any]) -> QuerySet[Any]:
        raise NotImplementedError

    def table_rows(self, request: HttpRequest, rows: list[Any]) -> Iterable[Sequence[object]]:
        raise NotImplementedError

    def bulk_actions(self) -> dict[str, BulkAction]:
        return {}

    def list_buttons(self, request: HttpRequest) -> list[Button]:
        return (
            [Button(self.add_label, self.url("add"), "primary")] if self.add_label and self.may(request, "add") else []
        )

    def one_page(self, request: HttpRequest, wanted: dict[str, Any]) -> tuple[list[Any], list[Button]]:
        """The rows, and the ways to others. It reads one row too many instead of counting."""
        number = wanted["page"] or 1
        rows = list(self.matching(wanted)[(number - 1) * PAGE_SIZE : number * PAGE_SIZE + 1])
        steps = [("Previous", number - 1)] * (number > 1) + [("Next", number + 1)] * (len(rows) > PAGE_SIZE)
        return rows[:PAGE_SIZE], [Button(label, query_with(request, "page", to)) for label, to in steps]

    @page("", "changelist")
    def list_page(self, request: HttpRequest) -> HttpResponse:
        filters = self.filters(request.GET)
        rows, steps = self.one_page(request, filters.cleaned_data) if filters.is_valid() else ([], [])
        return self.render(
            request,
            "",
            lead=self.lead,
            buttons=self.list_buttons(request),
            template="toolplane/list.html",
            filters=filters,
            columns=self.columns,
            rows=list(zip(rows, self.table_rows(request, rows), strict=True)),
            steps=steps,
            bulk_actions={name: each for name, each in self.bulk_actions().items() if self.may(request, each.verb)},
            bulk_url=f"{self.url('bulk')}?{request.GET.urlencode()}",
        )

    @page("bulk/", "bulk", methods=WRITE)
    def bulk(self, request: HttpRequest) -> HttpResponse:
        action = self.bulk_actions().get(request.POST.get("action", ""))
        if action is None:
            raise ValidationFailed("There is no such action.")
        self.check_permission(request, action.verb)
        chosen = forms.ModelMultipleChoiceField(self.model._default_manager.all())
        response = None
        try:
            response = action.run(request, list(chosen.clean(request.POST.getlist("selected"))))
        except (forms.ValidationError, OverflowError):
            messages.error(request, "Tick one or more rows that still exist. Nothing was changed.")
        except GatewayError as error:
            messages.error(request, error.message)
        return response or HttpResponseRedirect(f"{self.url('changelist')}?{request.GET.urlencode()}")

    def get_urls(self) -> list[URLPattern]:
        marked = {name for base in type(self).__mro__ for name, each in vars(base).items() if hasattr(each, "route")}
        return [self._pattern(getattr(self, name)) for name in sorted(marked)]

    def url(self, name: str, *arguments: object, **query: str) -> str:
        return cells.url(self._route_name(name), *arguments, **query)

    def may(self, request: HttpRequest, verb: str) -> bool:
        return request.user.has_perm(f"{self.opts.app_label}.{verb}_{self.opts.model_name}")

    def check_permission(self, request: HttpRequest, verb: str) -> None:
        if not self.may(request, verb):
            raise PermissionDenied

    def render(
        self, request: HttpRequest, subject: str, *panels: Panel, template: str = "toolplane/page.html", **context: Any
    ) -> TemplateResponse:
        request.current_app = self.admin_site.name
        place = {"title": self.title, "subtitle": subject, "list_url": self.url("changelist"), "panels": panels}
        return TemplateResponse(request, template, self.admin_site.each_context(request) | place | context)

    def _route_name(self, name: str) -> str:
        return f"{self.opts.app_label}_{self.opts.model_name}_{name}"

    def _pattern(self, view: Any) -> URLPattern:
        route: Route = view.route

        @require_http_methods(list(route.methods))
        def guarded(request: HttpRequest, **arguments: Any) -> Any:
            self.check_permission(request, "view")
            self.check_permission(request, route.verb)
            try:
                return view(request, **arguments)
            except GatewayError as error:
                messages.error(request, error.message)
                response = self.render(request, "That did not work", lead=error.suggestion)
                response.status_code = error.status
                return response

        return path(route.pattern, self.admin_site.admin_view(guarded), name=self._route_name(route.name))

"""The page that calls a tool as a chosen principal."""

from collections.abc import Iterator
from typing import Any

import msgspec
from django import forms
from django.db import connection
from django.http import HttpRequest, HttpResponse

from cachegov.admin.outcomes import REUSED, TONES
from cachegov.admin.tools import ToolPages
from cachegov.outcome import CallOptions
from toolplane.trial import TrialReply, call_as
from toolplane.web.middleware import runtime_of
from tools.admin import cells
from tools.admin.fields import MappingField, NameField, names_of
from tools.admin.pages import FORM, actor_of, page
from tools.admin.panels import Button, Code, Facts, FormPanel, Panel
from tools.connectors import connector_for
from tools.errors import GatewayError
from tools.identity.callers import Impersonation
from tools.manifests.kinds import PRODUCTION
from tools.models import Principal, Resource
from tools.values import yamltext

MAX_SHOWN_BYTES = 100_000


class TrialForm(forms.Form):
    principal = NameField(names_of(Principal), label="Call as")
    role = forms.CharField(required=False, help_text="Leave empty for the first role that the tool allows.")
    environment = forms.CharField(initial=PRODUCTION)
    arguments = MappingField(6, required=False, help_text="A JSON or YAML object.")
    recompute = forms.BooleanField(
        required=False, initial=True, help_text="Without this you may get a hit, and a stored result is never shown."
    )
    writes = forms.BooleanField(label="This tool writes. Make the change at its source.")


class ToolPagesWithTrial(ToolPages):
    def detail_buttons(self, request: HttpRequest, row: Resource) -> Iterator[Button]:
        if self.may(request, "try"):
            yield Button("Try it", self.url("try", row.pk), "primary")
        yield from super().detail_buttons(request, row)

    @page("<int:pk>/try/", "try", "try", FORM)
    def trial(self, request: HttpRequest, pk: int) -> HttpResponse:
        row = self.row(pk)
        form = TrialForm(request.POST or None)
        spec = row.manifest.spec
        if not spec.writes:
            del form.fields["writes"]
        answered: list[Panel] = []
        if form.is_valid():
            try:
                answered = list(_answer_panels(_call(request, row, form.cleaned_data)))
            except GatewayError as error:
                form.add_error(None, f"{error.name}: {error.message} {error.suggestion}")
        return self.render(
            request,
            f"Try {row}",
            *answered,
            FormPanel(form, "Call", title="Call", note="The call is real, and is audited under both names.", half=True),
            Code(yamltext.dump(connector_for(spec.execution.type).input_schema(spec)), title="Input schema", half=True),
            buttons=[Button("Back to the tool", self.url("change", pk))],
        )


def _call(request: HttpRequest, row: Resource, given: dict[str, Any]) -> TrialReply:
    # The call may take long, and the pool's connections are few.
    connection.close()
    runtime, login = runtime_of(request), Impersonation(given["principal"], actor_of(request), given["environment"])
    options = CallOptions(given["role"] or None, no_cache=given["recompute"])
    return runtime.portal.run(call_as(runtime, login, "admin", str(row), given["arguments"], options))


def _answer_panels(answer: TrialReply) -> Iterator[Panel]:
    outcome, request_id = answer.provenance["outcome"], answer.provenance["requestId"]
    facts = [
        ("Outcome", cells.badge(outcome, TONES[outcome])),
        ("Reason", (answer.provenance["reason"] or cells.NOTHING).replace("_", " ")),
        ("Request", cells.link(cells.code(request_id), cells.url("cachegov_auditrecord_change", request_id))),
    ]
    if outcome in REUSED:
        yield Facts(
            facts, title="Answer", note="This is a stored result, so it is not shown. Tick Recompute to see one."
        )
        return
    yield Facts(facts, title="Answer")
    cut = len(answer.result) > MAX_SHOWN_BYTES
    text = answer.result[:MAX_SHOWN_BYTES] if cut else msgspec.json.format(answer.result)
    yield Code(text.decode(errors="replace"), title="Result", note="Only its start is shown." * cut)

"""Forms that edit a manifest. They check only their fields' types, and leave every rule to `apply`."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from django import forms
from django.contrib import messages
from django.http import HttpRequest
from msgspec import structs

from tools.admin.fields import MappingField
from tools.admin.pages import actor_of
from tools.errors import Conflict, GatewayError
from tools.manifests import kinds
from tools.manifests.applying import apply, validate_all
from tools.manifests.documents import Document
from tools.manifests.parsing import FieldError, new_document, to_document
from tools.models import Resource

# What messages call the text, where they would name a file.
ORIGIN = "Manifest"


def store(request: HttpRequest, documents: Sequence[dict[str, Any]], expected: Mapping[str, str]) -> None:
    report = apply([Document(each, ORIGIN) for each in documents], actor_of(request), expected=expected)
    changed = [step.manifest.name for step in report.steps if step.action != "unchanged"]
    if changed:
        messages.success(request, f"Saved {', '.join(changed)}. The change holds from the next call.")
    else:
        messages.info(request, "Nothing was different, so nothing was saved.")
    for warning in report.warnings[:10]:
        messages.warning(request, warning)


def with_fields(manifest: kinds.Manifest, section: str, **values: Any) -> dict[str, Any]:
    """Its document, with these values in the section at a dotted path."""
    document = place = to_document(manifest)
    for step in section.split("."):
        place = place.setdefault(step, {})
    place.update(values)
    return document


def store_each(request: HttpRequest, rows: Sequence[Resource], section: str, **values: Any) -> None:
    """Sets these fields on all of the rows, or on none."""
    documents = [with_fields(row.manifest, section, **values) for row in rows]
    store(request, documents, {row.address: row.revision_id for row in rows})


class ManifestForm(forms.Form):
    # The revision that the editor saw. A save fails if it is no longer the current one.
    revision_id = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, kind: str, row: Resource | None, data: Any = None) -> None:
        self.kind, self.row = kind, row
        super().__init__(data, initial={"revision_id": row.revision_id, **self.values_of(row.manifest)} if row else {})

    def values_of(self, manifest: Any) -> dict[str, Any]:
        return {}

    def document(self) -> dict[str, Any]:
        raise NotImplementedError

    def save(self, request: HttpRequest) -> kinds.Manifest | None:
        """None if the form now has errors."""
        if not self.is_valid():
            return None
        try:
            document = self.document()
            [(manifest, _)] = validate_all([Document(document, ORIGIN)]).values()
            # Permissions are by kind, and the lock is on one address.
            if manifest.kind != self.kind:
                raise FieldError("kind", f"must be {self.kind} on this page.")
            if self.row and manifest.address != self.row.address:
                raise FieldError("metadata", "the name and version cannot change. Add a new one instead.")
            seen = (self.cleaned_data["revision_id"] or "none") if self.row else ""
            store(request, [document], {manifest.address: seen})
        except FieldError as error:
            self._place(error)
        except Conflict as error:
            advice = " Nothing was saved. Open the page again to see their change." if self.row else ""
            self.add_error(None, error.message + advice)
        except GatewayError as error:
            self.add_error(None, error.message)
        else:
            return manifest
        return None

    def _place(self, error: FieldError) -> None:
        field = next((step for step in error.path if isinstance(step, str) and step in self.fields), None)
        if field and not self.fields[field].widget.is_hidden:
            self.add_error(field, error.problem[:1].upper() + error.problem[1:])
        else:
            self.add_error(None, error.message)


class YamlForm(ManifestForm):
    manifest = MappingField(
        28, help_text="As toolplane apply reads it. Name a secret by credentialRef, never paste it."
    )
    STARTERS: ClassVar[dict[str, dict[str, Any]]] = {
        "IdentityProvider": {"issuer": "https://", "audience": "toolplane", "jwksUrl": "https://", "tenants": []},
        "Source": {"type": "http", "url": "https://"},
        "MCPTool": {"description": "", "execution": {"source": "", "method": "GET", "endpoint": "/"}},
        "Plugin": {"endpoint": "https://"},
        "PluginBinding": {"pluginRef": {"name": "", "version": "1.0.0"}, "toolRef": {"name": "", "version": "1.0.0"}},
    }

    def __init__(self, kind: str, row: Resource | None, data: Any = None) -> None:
        super().__init__(kind, row, data)
        if row is None:
            self.initial["manifest"] = new_document(kind, "", self.STARTERS[kind])

    def values_of(self, manifest: kinds.Manifest) -> dict[str, Any]:
        return {"manifest": to_document(manifest)}

    def document(self) -> dict[str, Any]:
        document: dict[str, Any] = self.cleaned_data["manifest"]
        return document


class RollBackForm(ManifestForm):
    def __init__(self, row: Resource, earlier: kinds.Manifest, data: Any = None) -> None:
        super().__init__(row.kind, row, data)
        self.earlier = earlier

    def document(self) -> dict[str, Any]:
        return to_document(self.earlier)


class SpecForm(ManifestForm):
    """Has one field for each member of the spec, under the member's name."""

    name = forms.CharField()

    def __init__(self, kind: str, row: Resource | None, data: Any = None) -> None:
        super().__init__(kind, row, data)
        self.fields["name"].disabled = row is not None

    def values_of(self, manifest: Any) -> dict[str, Any]:
        spec = {field.encode_name: getattr(manifest.spec, field.name) for field in structs.fields(manifest.spec)}
        return {"name": manifest.name, **spec}

    def document(self) -> dict[str, Any]:
        spec = {name: value for name, value in self.cleaned_data.items() if name not in ("name", "revision_id")}
        return new_document(self.kind, self.cleaned_data["name"], spec)

"""Form fields that several pages use."""

from collections.abc import Callable, Iterable
from typing import Any

from django import forms
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from tools.errors import GatewayError
from tools.manifests import documents
from tools.manifests.kinds import DEFAULT_TENANT
from tools.models import OneKind, Tenant, Tool
from tools.values import yamltext

MAX_SUGGESTIONS = 1000
Names = Callable[[], Iterable[str]]


def names_of(model: type[OneKind]) -> Names:
    return lambda: model.objects.order_by("name").values_list("name", flat=True).distinct()[:MAX_SUGGESTIONS]


def tenant_names() -> list[str]:
    return sorted({DEFAULT_TENANT, *names_of(Tenant)()})


def module_names() -> Iterable[str]:
    return Tool.objects.order_by("module").values_list("module", flat=True).distinct()[:MAX_SUGGESTIONS]


class Suggesting(forms.TextInput):
    def __init__(self, names: Names, placeholder: str) -> None:
        super().__init__({"autocomplete": "off", "placeholder": placeholder})
        self.names = names

    def render(self, name: str, value: Any, attrs: dict[str, Any] | None = None, renderer: Any = None) -> SafeString:
        box = super().render(name, value, {**(attrs or {}), "list": f"{name}-suggestions"}, renderer)
        options = format_html_join("", '<option value="{}">', ((each,) for each in self.names()))
        return format_html('{}<datalist id="{}-suggestions">{}</datalist>', box, name, options)


class NameField(forms.CharField):
    """Text with suggestions, since there may be too many names for a menu."""

    def __init__(self, names: Names, placeholder: str = "", **options: Any) -> None:
        super().__init__(max_length=300, widget=Suggesting(names, placeholder), **options)


class NameFilter(NameField):
    def __init__(self, names: Names) -> None:
        super().__init__(names, "Any", required=False)


class LinesField(forms.CharField):
    """A list with one item on each line. Commas would not do: a role's name may hold one."""

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, widget=forms.Textarea({"rows": 3, "spellcheck": "false"}), **options)

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list | tuple) else value

    def clean(self, value: Any) -> list[str]:
        return list(dict.fromkeys(filter(None, map(str.strip, super().clean(value).split("\n")))))


class MappingField(forms.CharField):
    """One YAML or JSON object."""

    def __init__(self, rows: int, **options: Any) -> None:
        widget = forms.Textarea({"rows": rows, "spellcheck": "false", "class": "tp-mono"})
        super().__init__(strip=False, widget=widget, **options)

    def prepare_value(self, value: Any) -> Any:
        return (yamltext.dump(value) if value else "") if isinstance(value, dict) else value

    def clean(self, value: Any) -> dict[str, Any]:
        try:
            values = [each for each in documents.load(super().clean(value).encode(), "The text") if each is not None]
        except GatewayError as error:
            raise forms.ValidationError(error.message) from None
        if len(values) > 1 or (values and not isinstance(values[0], dict)):
            raise forms.ValidationError("Write one YAML or JSON object, such as name: value.")
        return values[0] if values else {}


class MomentField(forms.DateTimeField):
    def __init__(self, **options: Any) -> None:
        widget = forms.DateTimeInput({"type": "datetime-local", "step": 1}, "%Y-%m-%dT%H:%M:%S")
        super().__init__(required=False, widget=widget, **options)

"""What pages are made of. Each panel is drawn by the template of its name in templates/toolplane/panels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from django import forms


@dataclass(frozen=True)
class Button:
    label: str
    url: str
    style: Literal["", "primary", "danger"] = ""
    # It acts at once, where the others lead to a page.
    posts: bool = False


@dataclass(frozen=True, kw_only=True)
class Panel:
    title: str = ""
    note: str = ""
    # On a wide screen, two such panels stand side by side.
    half: bool = False
    more: Button | None = None

    @property
    def template(self) -> str:
        return f"toolplane/panels/{type(self).__name__.lower()}.html"


@dataclass(frozen=True)
class Facts(Panel):
    rows: Sequence[tuple[str, object]]
    # On a wide screen, two facts stand in each line.
    paired: bool = False


@dataclass(frozen=True)
class Table(Panel):
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    empty: str = "Nothing yet."


@dataclass(frozen=True)
class Code(Panel):
    text: str


@dataclass(frozen=True)
class Difference(Panel):
    # A unified diff.
    text: str

    @property
    def lines(self) -> list[tuple[str, str]]:
        styles = {"+": "added", "-": "removed", "@": "place"}
        return [(styles.get(line[:1], ""), line) for line in self.text.splitlines()]


@dataclass(frozen=True)
class FormPanel(Panel):
    """A form. With no `submit`, it is only shown."""

    form: forms.Form
    submit: str
    action: str = ""
    method: Literal["get", "post"] = "post"
    style: Literal["primary", "danger"] = "primary"


@dataclass(frozen=True)
class Figures(Panel):
    # Label, value, and a line that explains it.
    items: Sequence[tuple[str, object, object]]


@dataclass(frozen=True)
class Chart(Panel):
    # Read by static/toolplane/charts.js.
    data: dict[str, Any]

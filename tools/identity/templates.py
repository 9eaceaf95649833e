"""Identity templates, such as `{tenant}` and `{attributes.customers}`."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote

from tools.credentials import has_control_character
from tools.errors import AuthorizationDenied
from tools.identity.callers import Caller
from tools.values import jsonvalue

SLOT_NAMES = "{tenant}, {principal}, {role}, {environment}, {attributes.NAME}"
_SLOT = re.compile(r"\{([\w.-]+)\}")
_ALWAYS_KNOWN = {"tenant", "principal", "environment"}


def is_slot(name: str) -> bool:
    return name in _ALWAYS_KNOWN or name == "role" or name.startswith("attributes.")


def slots_in(template: str) -> list[str]:
    return _SLOT.findall(template)


def unknown_slot(template: str) -> str | None:
    return next((f"{{{slot}}}" for slot in slots_in(template) if not is_slot(slot)), None)


def needed_slots(templates: Iterable[str]) -> frozenset[str]:
    """The slots that some callers cannot fill."""
    return frozenset(slot for template in templates for slot in _SLOT.findall(template)) - _ALWAYS_KNOWN


def fillable_slots(caller: Caller) -> frozenset[str]:
    return frozenset([f"attributes.{name}" for name in caller.attributes] + ["role"] * bool(caller.roles))


def render(template: str, caller: Caller, role: str | None) -> str:
    def fill(match: re.Match[str]) -> str:
        slot = match[1]
        if slot.startswith("attributes."):
            value = caller.attributes.get(slot.removeprefix("attributes."))
        else:
            value = role if slot == "role" else getattr(caller, slot)
        if value is None:
            raise AuthorizationDenied(f"The source needs the caller's {slot}, which is missing or ambiguous.")
        text = jsonvalue.as_text(value)
        # Servers trim header values, which would turn "acme " into another caller's "acme".
        if has_control_character(text) or text != text.strip():
            raise AuthorizationDenied(f"The caller's {slot} holds characters that cannot be sent to the source.")
        return text

    return _SLOT.sub(fill, template)


def render_segment(slot: str, caller: Caller, role: str | None) -> str:
    """A slot's value for use in an address, not yet escaped."""
    text = render(f"{{{slot}}}", caller, role)
    if text in (".", ".."):
        raise AuthorizationDenied(f"The caller's {slot} cannot be a part of the source's address.")
    return text


def fill_address(url: str, values: Mapping[str, str]) -> str:
    return _SLOT.sub(lambda match: quote(values[match[1]], safe="") if match[1] in values else match[0], url)

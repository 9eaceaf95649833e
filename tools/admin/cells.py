"""Values as the admin shows them. Everything here escapes its text."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal
from urllib.parse import urlencode

from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from django.utils.text import Truncator

Tone = Literal["good", "info", "shared", "warning", "bad", "plain"]
NOTHING = "\N{EM DASH}"


def url(route: str, *arguments: object, **query: str) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return reverse(f"admin:{route}", args=arguments) + (f"?{given}" if given else "")


def link(text: object, target: str) -> SafeString:
    return format_html('<a class="tp-link" href="{}">{}</a>', target, text)


def badge(text: object, tone: Tone = "plain") -> SafeString:
    return format_html('<span class="tp-badge tp-{}">{}</span>', tone, text)


def validity(expires_at: datetime | None) -> SafeString:
    return badge("expired") if expires_at and expires_at <= datetime.now(UTC) else badge("active", "good")


def code(text: object) -> str:
    return format_html("<code>{}</code>", text) if text else NOTHING


def described(head: object, detail: str) -> SafeString:
    return format_html('{}<div class="tp-detail">{}</div>', head, Truncator(detail[:200]).chars(90))


def listed(items: Iterable[object], most: int = 8) -> str:
    every = list(items)
    shown = [*every[:most], f"and {len(every) - most:,} more"] if len(every) > most else every
    return format_html_join(", ", "{}", ((item,) for item in shown)) or NOTHING


def row_button(label: str, target: str) -> SafeString:
    """For a list's row, which stands inside the list's form."""
    return format_html('<button class="tp-button tp-small tp-danger" formaction="{}">{}</button>', target, label)


def meter(share: float) -> SafeString:
    return format_html(
        '<span class="tp-meter"><progress max="1" value="{}"></progress>{}</span>', f"{share:.3f}", f"{share:.0%}"
    )


def moment(at: datetime | None, absent: str = NOTHING) -> str:
    if at is None:
        return absent
    return format_html('<time datetime="{}">{}</time>', at.isoformat(), f"{at.astimezone(UTC):%Y-%m-%d %H:%M:%S}")


def duration(seconds: float) -> str:
    for unit, length in (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= length:
            return f"{_rounded(seconds / length)}\N{NO-BREAK SPACE}{unit}"
    return f"{_rounded(seconds * 1000)}\N{NO-BREAK SPACE}ms"


def _rounded(number: float) -> str:
    return f"{round(number, 2 if number < 1 else 1 if number < 100 else 0):,g}"

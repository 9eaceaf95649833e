"""Django system checks for settings that work, but unsafely. `serve` and `check` run them."""

import stat
from typing import Any

from django.conf import settings
from django.core.checks import CheckMessage, Warning

from tools.http.addresses import is_loopback


def check_settings(**_: Any) -> list[CheckMessage]:
    data_dir_is_open = settings.DATA_DIR.is_dir() and stat.S_IMODE(settings.DATA_DIR.stat().st_mode) & 0o077
    findings = [
        (
            len(settings.SECRET_KEY) < 32,
            "SECRET_KEY is short, and it protects every key and stored entry.",
            "Use 50 or more random characters.",
        ),
        (
            0 < len(settings.API_AUTH_TOKEN or "") < 24,
            "API_AUTH_TOKEN is short enough to guess.",
            "Use 32 or more random characters.",
        ),
        (data_dir_is_open, "Other users can read the data folder.", f"Run chmod 700 {settings.DATA_DIR}."),
        ("*" in settings.ALLOWED_HOSTS, "ALLOWED_HOSTS accepts any host.", "Set TOOLPLANE_PUBLIC_URL instead."),
        (
            settings.PUBLIC_URL.startswith("http:") and not is_loopback(settings.PUBLIC_URL),
            "TOOLPLANE_PUBLIC_URL is plain HTTP, so tokens and passwords travel unencrypted.",
            "Put a TLS proxy in front of the gateway.",
        ),
        (
            settings.INSECURE_AUTH_ALLOWED_HOSTS,
            "INSECURE_AUTH_ALLOWED_HOSTS lets credentials travel unencrypted.",
            "Keep it to hosts on a network that you trust.",
        ),
        (
            settings.CELERY_BROKER_URL and settings.CELERY_BROKER_URL == settings.REDIS_URL,
            "The broker and the cache share a Redis database, where eviction can drop tasks.",
            "Give the broker a Redis of its own.",
        ),
    ]
    return [
        Warning(message, hint, id=f"toolplane.W{number:03}")
        for number, (applies, message, hint) in enumerate(findings, start=1)
        if applies
    ]

"""Secrets derived from `SECRET_KEY`, one for each purpose."""

import hmac
from functools import cache

from django.conf import settings


@cache
def derive_key(purpose: str) -> bytes:
    return hmac.digest(settings.SECRET_KEY.encode(), f"toolplane:{purpose}".encode(), "sha256")


def keyed_digest(purpose: str, data: bytes) -> str:
    """128 bits that say whether two values are equal, and cannot be used to guess either."""
    return hmac.digest(derive_key(purpose), data, "sha256")[:16].hex()

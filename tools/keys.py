"""Secrets derived from `SECRET_KEY`, one for each purpose."""

import hmac
from functools import cache

from django.conf import settings


@cache
def derive_key(purpose: str) -> bytes:
    return hmac.digest(settings.SECRET_KEY.encode(), f"toolplane:{purpose}".encode(), "sha256")


@cache
def keyed_hash(purpose: str) -> hmac.HMAC:
    """To be copied, which costs a third of keying a new one."""
    return hmac.new(derive_key(purpose), digestmod="sha256")


def keyed_digest(purpose: str, data: bytes) -> str:
    """128 bits that say whether two values are equal, and cannot be used to guess either."""
    digest = keyed_hash(purpose).copy()
    digest.update(data)
    return digest.hexdigest()[:32]

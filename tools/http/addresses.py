"""What makes a URL acceptable, and when a secret may be sent to it."""

import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from django.conf import settings

from tools.errors import Misconfigured

_DEFAULT_PORTS = {"http": 80, "https": 443, "postgres": 5432, "postgresql": 5432}


def url_problem(url: str) -> str | None:
    """Why `url` cannot be an HTTP target, if it cannot."""
    try:
        parts = urlsplit(url)
        parts.port  # noqa: B018 - raises on a port that is not a number
    except ValueError:
        return "is not a valid URL."
    if parts.scheme not in ("http", "https") or not parts.hostname:
        return "must be an http:// or https:// URL."
    if "@" in parts.netloc:
        return "must not hold a user name or password; use a credentialRef."
    if "{" in parts.netloc or "%" in parts.netloc or not parts.netloc.isascii():
        return "must have a fixed host, written in ASCII."
    if any(character <= " " or character in "\\#\x7f" for character in url):
        return "must not hold spaces, control characters, a backslash or a fragment."
    return None


def is_absolute(endpoint: str) -> bool:
    return "://" in endpoint.partition("?")[0]


def join(base: str, endpoint: str) -> str:
    return f"{base.rstrip('/')}/{endpoint.lstrip('/')}"


def origin(url: str) -> str:
    return f"{urlsplit(url).scheme}://{host_and_port(url)}"


def host_and_port(url: str) -> str:
    parts = urlsplit(url)
    host = parts.hostname or ""
    return f"{f'[{host}]' if ':' in host else host}:{parts.port or _DEFAULT_PORTS.get(parts.scheme)}"


def is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def allows_plain_text(url: str) -> bool:
    return is_loopback(url) or host_and_port(url) in settings.INSECURE_AUTH_ALLOWED_HOSTS


@lru_cache(maxsize=4096)
def check_private_transport(url: str) -> None:
    if urlsplit(url).scheme != "https" and not allows_plain_text(url):
        raise Misconfigured(
            "Credentials travel only over TLS, and this address is plain HTTP.",
            "The operator must use https, or list the host and port in INSECURE_AUTH_ALLOWED_HOSTS.",
        )

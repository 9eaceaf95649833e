"""Reads environment variables. A malformed one stops start-up, named but never quoted."""

import os
import re
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dj_database_url


class BadSetting(Exception):
    """Not Django's `ImproperlyConfigured`, which its command runner swallows."""


def text(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def number(name: str, default: int, minimum: int = 0) -> int:
    value = text(name) or str(default)
    if not re.fullmatch(r"[0-9]{1,18}", value) or int(value) < minimum:
        raise BadSetting(f"{name} must be a whole number, {minimum} or more.")
    return int(value)


def path(name: str) -> Path | None:
    value = text(name)
    return Path(value).expanduser().absolute() if value else None


def url(name: str, *schemes: str) -> str | None:
    value = text(name)
    if value is None:
        return None
    try:
        parts = urlsplit(value)
        if parts.scheme in schemes and parts.port != 0 and (parts.hostname or parts.scheme in ("unix", "redis+socket")):
            return value
    except ValueError:
        pass
    raise BadSetting(f"{name} must be a URL that starts with {' or '.join(f'{scheme}://' for scheme in schemes)}.")


def items(name: str, pattern: str, described: str) -> list[str]:
    values = [item.strip().lower() for item in (text(name) or "").split(",") if item.strip()]
    if not all(re.fullmatch(pattern, value) for value in values):
        raise BadSetting(f"{name} must be a comma-separated list of {described}.")
    return values


def _show_libpq_the_system_certificates() -> None:
    """For `sslrootcert=system`, in any URL. The OpenSSL in psycopg's wheel looks where its build machine kept them."""
    paths = ssl.get_default_verify_paths()
    for name, found in {"SSL_CERT_FILE": paths.cafile, "SSL_CERT_DIR": paths.capath}.items():
        if found:
            os.environ.setdefault(name, found)


def database(name: str, default_file: Path) -> dict[str, Any]:
    _show_libpq_the_system_certificates()
    value = text(name)
    config: dict[str, Any] = {"ENGINE": "django.db.backends.sqlite3", "NAME": str(default_file)}
    if value:
        try:
            config = dict(dj_database_url.parse(value))
        except (ValueError, KeyError):
            config = {}
    if config.get("ENGINE") == "django.db.backends.sqlite3" and config["NAME"] != ":memory:":
        # IMMEDIATE: a transaction takes the write lock at its start, where it can wait for it.
        # The rest is for the audit indexes, whose pages are altered again and again: a batch keeps up to 32 MiB
        # of them until it commits, and checkpoints are rare.
        tuning = ("cache_size=-8192", "cache_spill=8193", "wal_autocheckpoint=16384", "journal_size_limit=134217728")
        pragmas = "; ".join(f"PRAGMA {each}" for each in ("journal_mode=WAL", "synchronous=FULL", *tuning))
        return config | {"OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 15, "init_command": pragmas}}
    if config.get("ENGINE") == "django.db.backends.postgresql" and config["NAME"]:
        pool = {"min_size": 1, "max_size": 24, "timeout": 2, "reconnect_timeout": 2}
        options = {"pool": pool, "connect_timeout": 3, "tcp_user_timeout": 15_000, "keepalives_idle": 10}
        return config | {"CONN_HEALTH_CHECKS": True, "OPTIONS": options | config.get("OPTIONS", {})}
    raise BadSetting(f"{name} must look like postgresql://user:password@host/database or sqlite:////path/to/file.")

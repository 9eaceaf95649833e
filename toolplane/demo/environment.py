"""Keeps the demo away from any real installation that the environment points to."""

import secrets
from collections.abc import MutableMapping
from pathlib import Path

ERP_TOKEN_VARIABLE = "SAMPLE_ERP_TOKEN"
_REAL = ("DATABASE_URL", "REDIS_URL", "CELERY_BROKER_URL", "SECRET_KEY", "API_AUTH_TOKEN", "TOOLPLANE_PUBLIC_URL")


def isolate(environ: MutableMapping[str, str]) -> None:
    """Runs before Django reads its settings."""
    for name in _REAL:
        environ.pop(name, None)
    environ["TOOLPLANE_DATA_DIR"] = str(Path(environ.get("TOOLPLANE_DATA_DIR") or "data").absolute() / "demo")
    environ[ERP_TOKEN_VARIABLE] = secrets.token_urlsafe(24)

"""Puts the sample inventory into a PostgreSQL database."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from tools.connectors.postgres.connection.urls import url_problem
from tools.connectors.postgres.freshness.tracking import run_as_admin
from tools.errors import ValidationFailed

PASSWORD_VARIABLE = "SAMPLE_INVENTORY_PASSWORD"


def install(fixture: Path, admin_url: str) -> dict[str, Any]:
    """Gives the source's `url` and `security`. A password moves to the environment, so that it is not stored."""
    try:
        password = urlsplit(admin_url).password
    except ValueError:
        password = None
    url = admin_url if password is None else admin_url.replace(f":{password}@", "@", 1)
    if problem := url_problem(url):
        raise ValidationFailed(f"--postgres {problem}")
    run_as_admin(admin_url, (fixture / "schema.sql").read_text(), url)
    if not (secret := unquote(password or "") or os.environ.get("PGPASSWORD")):
        return {"url": url}
    os.environ[PASSWORD_VARIABLE] = secret
    return {"url": url, "security": {"credentialRef": PASSWORD_VARIABLE}}
